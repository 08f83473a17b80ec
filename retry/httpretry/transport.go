package httpretry

import (
	"context"
	"errors"
	"net/http"

	"github.com/rebound-go/rebound/retry"
)

// NewTransport returns a RoundTripper that sends through base, or through
// [http.DefaultTransport] if base is nil, and retries as p says.
//
// It retries the statuses that [Check] does, and network errors that may be temporary,
// for a request that is safe to repeat. Such a request is idempotent: GET, HEAD, OPTIONS,
// TRACE, PUT, DELETE, or with an Idempotency-Key or X-Idempotency-Key that is not blank.
// Its body, if any, has a GetBody or can seek, as a file can. Any other request is
// retried only when the server cannot have acted on it. A malformed request, a refused
// certificate and refused credentials never are. [WithCheck] changes which replies are retried.
//
// A file is sent again from where it began, and is closed at the end. A body that
// "Expect: 100-continue" kept unread can be sent again too. A server cannot have acted if no
// connection was made, or if it sent HTTP/2's GOAWAY or REFUSED_STREAM. Under TLS 1.3, a
// refused client certificate often shows only as a reset connection, which is retried.
//
// Retry-After may be seconds, with or without a fraction, or a date, which is measured from
// the reply's own Date.
//
// A write can be refused because of its own copy. So a 4xx to a hedged write waits for the
// other copies, and loses to a success; a 409 also loses to any other refusal. After a copy
// that got no reply or a 5xx, a 409 is retried if the request has a key, and a 412 becomes an
// error if it has none.
//
// When p gives up after a reply, the caller gets that reply, body and all. If the context
// has ended, or the last attempt got no reply, the caller gets an error. A reply that is
// discarded is read before the wait, for up to 64 KiB and 100 ms, so that its connection
// can be used again. If it was too long for that and p gives up after the wait, the
// caller gets an error in its place.
//
// A retryable failure counts for p's breaker and limiter even if the request cannot be
// repeated. A request is hedged only if it is safe to repeat, has no trailer, and has no
// body or a GetBody.
//
// base gets a copy of the request, whose context has the attempt's values. So it can call
// [retry.AttemptFrom], and its spans nest under one that [retry.Policy.OnAttempt] started.
//
// The attempt timeout's error matches [context.DeadlineExceeded] on HTTP/1 and HTTP/2 alike.
// That timeout ends with the reply's headers. What happens while the
// caller reads the body is not retried; for that, read it inside [retry.Do].
func NewTransport(base http.RoundTripper, p retry.Policy, opts ...Option) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	r := route{base: base, handshakes: newHandshakeWatch()}
	for _, opt := range opts {
		if opt.check != nil {
			r.check = opt.check
		}
	}
	p = p.OnRetry(drainReplies)
	return &transport{route: r, policy: p, unhedged: p.WithHedge(0, 0)}
}

type transport struct {
	route
	policy   retry.Policy
	unhedged retry.Policy
}

// route is what all of a transport's exchanges share.
type route struct {
	base       http.RoundTripper
	handshakes *handshakeWatch
	check      func(*http.Response) error // nil for the table of statuses
}

// CloseIdleConnections is found by http.Client's method of that name.
func (t *transport) CloseIdleConnections() {
	if base, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

func (t *transport) RoundTrip(req *http.Request) (reply *http.Response, err error) {
	x := newExchange(&t.route, req)
	defer func() {
		x.closeReplies(func(c *call) bool { return c.reply != reply })
		x.upload.finish()
	}()
	policy := t.unhedged
	if x.canHedge() {
		policy = t.policy
	}
	reply, err = retry.Do(x, policy, x.attempt)
	if err != nil {
		reply = x.replyBehind(err)
	}
	if reply != nil {
		return reply, nil
	}
	// A url.Error asks only the outermost error whether it is a timeout.
	if _, ok := err.(interface{ Timeout() bool }); !ok && errors.Is(err, context.DeadlineExceeded) {
		err = timeoutError{err}
	}
	return nil, err
}

type timeoutError struct{ error }

func (e timeoutError) Unwrap() error { return e.error }

func (timeoutError) Timeout() bool { return true }
