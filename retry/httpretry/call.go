package httpretry

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/retry"
)

// call is one use of the base transport.
type call struct {
	conn    connectionWatch
	body    replyBody
	reply   *http.Response
	failure error        // of a reply whose status may pass
	drained *drainedBody // once a retry has been announced
}

// send gets a reply. Its body has to outlive the attempt, so the request has a
// context of its own, which the attempt can end only until the headers are in.
func (c *call) send(attempt context.Context, x *exchange, body io.ReadCloser) error {
	ctx, cancel, detach := outlive(attempt, x.req.Context())
	defer func() {
		if c.reply == nil {
			cancel(nil)
		}
	}()
	req := x.req.Clone(c.conn.attach(ctx, x.idempotent))
	req.Body, req.Trailer = body, x.req.Trailer // The body may fill in the trailer as it is read.
	reply, err := x.base.RoundTrip(req)
	inTime := detach()
	switch {
	case err != nil && attempt.Err() != nil && fault.Echoes(attempt, err):
		return fault.Cause(attempt) // HTTP/2 says "canceled", whatever the cause.
	case err != nil:
		return err
	case reply == nil:
		return retry.Permanent(fmt.Errorf("httpretry: %T returned neither a reply nor an error", x.base))
	}
	c.body.cancel = cancel
	reply.Body = c.body.wrap(reply.Body)
	if !inTime {
		_ = reply.Body.Close()
		return fault.Cause(attempt)
	}
	if reply.Request == nil || reply.Request == req {
		reply.Request = x.req
	}
	c.reply = reply
	return nil
}

// outlive returns a context with the attempt's values. It ends with the caller's,
// and also with the attempt's until detach is called, which reports whether that
// was in time.
func outlive(attempt, caller context.Context) (ctx context.Context, cancel context.CancelCauseFunc, detach func() bool) {
	if attempt.Done() == caller.Done() {
		ctx, cancel = context.WithCancelCause(attempt)
		return ctx, cancel, func() bool { return true }
	}
	own, cancelOwn := context.WithCancelCause(caller)
	detach = context.AfterFunc(attempt, func() { cancelOwn(context.Cause(attempt)) })
	return withValues{own, context.WithoutCancel(attempt)}, cancelOwn, detach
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
