package httpretry

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
)

// NewTransport returns a RoundTripper that sends through base, or through
// [http.DefaultTransport] if base is nil, and retries as p says.
//
// It retries the statuses that [Check] does, and network errors that may pass,
// for a request that is safe to repeat: one that is idempotent (GET, HEAD,
// OPTIONS, TRACE, PUT, DELETE, or with an Idempotency-Key or X-Idempotency-Key
// header) and has no body or a GetBody. Any other request is retried only when
// no connection was made. A refused certificate or a malformed request never is.
//
// When p gives up after a reply, the caller gets that reply, body and all. If the
// context has ended, or the last attempt got no reply, the caller gets an error.
// A reply that is discarded is drained before the wait, for up to 64 KiB and
// 100 ms, so that its connection can be used again.
//
// The attempt timeout ends with the reply's headers. What happens while the
// caller reads the body is not retried; for that, read it inside [retry.Do].
func NewTransport(base http.RoundTripper, p retry.Policy) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	return &transport{base, p}
}

type transport struct {
	base   http.RoundTripper
	policy retry.Policy
}

// CloseIdleConnections is found by http.Client's method of that name.
func (t *transport) CloseIdleConnections() {
	if base, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	x := &exchange{base: t.base, req: req, upload: upload{req: req}}
	defer x.upload.finish()
	err := retry.Run(req.Context(), t.policy.OnRetry(x.discardReply), x.attempt)
	_, panicked := errors.AsType[*observable.PanicError](err)
	if err == nil || x.reply != nil && !panicked && req.Context().Err() == nil {
		return x.reply, nil
	}
	x.dropReply()
	// A url.Error asks only the outermost error whether it is a timeout.
	if _, ok := err.(interface{ Timeout() bool }); !ok && errors.Is(err, context.DeadlineExceeded) {
		err = timeoutError{err}
	}
	return nil, err
}

// exchange is one request and its attempts.
type exchange struct {
	base   http.RoundTripper
	req    *http.Request
	upload upload
	reply  *http.Response // of the last attempt
}

func (x *exchange) attempt(attempt context.Context) error {
	x.dropReply()
	body, err := x.upload.next()
	if err != nil {
		return retry.Permanent(err)
	}
	var conn connectionWatch
	if err := x.send(attempt, body, &conn); err != nil {
		if isHopeless(err) || !isRepeatable(x.req) && (conn.mayHaveSent(err) || !x.upload.reclaim()) {
			return retry.Permanent(err)
		}
		return err
	}
	if isPassingStatus(x.reply.StatusCode) && isRepeatable(x.req) {
		return Check(x.reply)
	}
	return nil
}

// send gets a reply. Its body has to outlive the attempt, so the request has a
// context of its own, which the attempt can end only until the headers are in.
func (x *exchange) send(attempt context.Context, body io.ReadCloser, conn *connectionWatch) error {
	ctx, cancel := context.WithCancelCause(x.req.Context())
	detach := context.AfterFunc(attempt, func() { cancel(context.Cause(attempt)) })
	req := x.req.Clone(httptrace.WithClientTrace(withAttempt{ctx, attempt}, conn.trace()))
	req.Body, req.Trailer = body, x.req.Trailer // The body may fill in the trailer as it is read.
	reply, err := x.base.RoundTrip(req)         //nolint:bodyclose // The exchange closes it, or hands it on.
	inTime := detach()
	if err != nil {
		cancel(nil)
		return err
	}
	reply.Request, reply.Body = x.req, releasing(reply.Body, func() { cancel(nil) })
	if x.reply = reply; !inTime {
		x.dropReply()
		return attempt.Err()
	}
	return nil
}

// discardReply runs before each wait. It keeps what it read, since the policy may
// yet find that the time for a retry has run out.
func (x *exchange) discardReply(ctx context.Context, _ retry.Event) {
	if x.reply != nil {
		x.reply.Body = drain(ctx, x.reply.Body)
	}
}

func (x *exchange) dropReply() {
	if x.reply != nil {
		_ = x.reply.Body.Close()
		x.reply = nil
	}
}

// withAttempt lets the base transport call retry.AttemptFrom.
type withAttempt struct {
	context.Context
	attempt context.Context
}

func (c withAttempt) Value(key any) any {
	if a, ok := c.attempt.Value(key).(*retry.Attempt); ok {
		return a
	}
	return c.Context.Value(key)
}

type timeoutError struct{ error }

func (e timeoutError) Unwrap() error { return e.error }

func (timeoutError) Timeout() bool { return true }
