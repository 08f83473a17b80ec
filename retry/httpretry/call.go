package httpretry

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/retry"
)

// call is one use of the base transport.
type call struct {
	req     http.Request
	url     url.URL
	conn    connectionWatch
	reply   *http.Response
	failure error        // what is wrong with the reply, if there is one
	drained *drainedBody // once a retry has been announced
}

// send gets a reply whose body outlives the attempt.
func (c *call) send(attempt context.Context, x *exchange, body io.ReadCloser) (err error) {
	if attempt.Done() == x.Done() { // The attempt ends only when the caller's context does.
		c.reply, err = c.roundTrip(attempt, x, body) //nolint:bodyclose // The exchange closes it, or hands it on.
	} else {
		c.reply, err = c.roundTripDetached(attempt, x, body) //nolint:bodyclose // The exchange closes it, or hands it on.
	}
	if err != nil && attempt.Err() != nil && fault.Echoes(attempt, err) {
		return fault.Cause(attempt) // HTTP/2 says "canceled", whatever the cause.
	}
	return err
}

// roundTripDetached gives the request a context of its own, which has the
// attempt's values, and which the attempt can end only until the reply is judged.
func (c *call) roundTripDetached(attempt context.Context, x *exchange, body io.ReadCloser) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(x.req.Context())
	detach := context.AfterFunc(attempt, func() { cancel(context.Cause(attempt)) })
	reply, err := c.roundTrip(withValues{ctx, context.WithoutCancel(attempt)}, x, body)
	inTime := detach()
	if err != nil {
		cancel(nil)
		return nil, err
	}
	reply.Body = cancelOnClose(reply.Body, cancel)
	if !inTime {
		_ = reply.Body.Close()
		return nil, attempt.Err()
	}
	return reply, nil
}

func (c *call) roundTrip(ctx context.Context, x *exchange, body io.ReadCloser) (*http.Response, error) {
	trace := x.handshakes.trace(ctx)
	if x.effect == plainWrite || x.effect == keyedWrite {
		trace = c.conn.addTo(*trace)
	}
	req := c.copyRequest(httptrace.WithClientTrace(ctx, trace), x.req)
	req.Body = body
	reply, err := x.base.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if reply == nil {
		return nil, retry.Permanent(fmt.Errorf("httpretry: %T returned neither a reply nor an error", x.base))
	}
	if reply.Body == nil {
		reply.Body = http.NoBody
	}
	if reply.Request == nil || reply.Request == req {
		reply.Request = x.req
	}
	c.failure = x.judge(reply)
	return reply, nil
}

// copyRequest copies the header and the URL too, because many transports change
// them although they should not. It shares the trailer, which the body may fill in.
func (c *call) copyRequest(ctx context.Context, req *http.Request) *http.Request {
	c.req = *req.WithContext(ctx)
	c.req.Header = req.Header.Clone()
	if req.URL != nil {
		c.url = *req.URL
		c.req.URL = &c.url
	}
	return &c.req
}

// withValues is a context that looks in values first.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if v := c.values.Value(key); v != nil {
		return v
	}
	return c.Context.Value(key)
}
