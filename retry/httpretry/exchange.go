package httpretry

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/subject"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
)

// exchange is one request and its attempts, which a hedge runs concurrently. It is
// also their context, so that a hook which all requests share can find it.
type exchange struct {
	context.Context
	*route
	req    *http.Request
	upload upload
	effect effect

	mu       sync.Mutex
	replies  []*call   // those whose replies are open, in the order of their arrival
	inFlight int       // the writes that are inside the base transport
	landed   sync.Cond // one of them has come back
	doubt    error     // the latest failure of a call on which the server may have acted

	// Most exchanges make one call, which so needs no allocation of its own.
	first      call
	firstTaken atomic.Bool
	firstReply [1]*call
}

func newExchange(r *route, req *http.Request) *exchange {
	x := &exchange{Context: req.Context(), route: r, req: req, effect: effectOf(req), upload: newUpload(req)}
	x.replies, x.landed.L = x.firstReply[:0], &x.mu
	return x
}

type exchangeKey struct{}

func (x *exchange) Value(key any) any {
	switch key.(type) {
	case exchangeKey, subject.Key:
		return x
	}
	return x.Context.Value(key)
}

// LogAttrs leaves out the rest of the URL, which may hold a secret.
func (x *exchange) LogAttrs() []slog.Attr {
	var host string
	if x.req.URL != nil {
		host = x.req.URL.Host
	}
	return []slog.Attr{slog.String("method", cmp.Or(x.req.Method, http.MethodGet)), slog.String("host", host)}
}

func (x *exchange) attempt(ctx context.Context) (*http.Response, error) {
	body, err := x.upload.next()
	if errors.Is(err, errBodyRead) { // The last attempt read it after its reply, which stands.
		err = fault.WithLast(err, retry.AttemptFrom(ctx).LastErr)
	}
	if err != nil {
		return nil, retry.Permanent(err)
	}
	c := &x.first
	if x.firstTaken.Swap(true) {
		c = new(call)
		x.closeReplies(func(c *call) bool { return c.drained != nil })
	}
	if err := x.launch(ctx, c, body); err != nil {
		return nil, x.markError(err, &c.conn)
	}
	// A check's error may be final, and would then cancel the copy that is doing the work.
	if x.effect != read && isRefusal(c.reply) && (c.failure == nil || x.check != nil) {
		return x.settle(ctx, c)
	}
	return x.outcomeOf(c)
}

// outcomeOf tells the policy what may follow a reply. The reply goes with a failure too, which may be a skip.
func (x *exchange) outcomeOf(c *call) (*http.Response, error) {
	if c.failure != nil && !x.canRepeatAfterReply() {
		return c.reply, fault.Unrepeatable(c.failure)
	}
	return c.reply, c.failure
}

// markError tells the policy what may follow a request that got no reply.
func (x *exchange) markError(err error, conn *connectionWatch) error {
	switch {
	case isHopeless(err) || x.handshakes.isRefusal(err) || x.upload.isBroken():
		return retry.Permanent(err)
	case !x.upload.canResend() || x.effect == plainWrite && mayHaveArrived(err, conn):
		return fault.Unrepeatable(err)
	}
	return err
}

func (x *exchange) canRepeatAfterReply() bool {
	// A stream that is unread now is about to be read, unless it waits for "100 Continue".
	if lent, ok := x.upload.(*lentUpload); ok && lent.seeker == nil && x.req.Header.Get("Expect") == "" {
		return false
	}
	return x.effect != plainWrite && x.upload.canResend()
}

// canHedge reports whether copies of the request can be under way together. They
// would share a lent body, or a trailer that the body fills in.
func (x *exchange) canHedge() bool {
	_, lent := x.upload.(*lentUpload)
	return x.effect != plainWrite && !lent && len(x.req.Trailer) == 0
}

// drainReplies runs before each wait, when no attempt is running.
func drainReplies(ctx context.Context, _ retry.Event) {
	x := ctx.Value(exchangeKey{}).(*exchange)
	for _, c := range x.replies {
		if c.drained == nil {
			c.drained = drain(ctx, c.reply.Body)
			c.reply.Body = c.drained
		}
	}
}

// replyBehind returns the reply that the policy gave up on with err, or nil if
// the caller is to get the error.
func (x *exchange) replyBehind(err error) *http.Response {
	if _, panicked := errors.AsType[*observable.PanicError](err); panicked || x.Err() != nil {
		return nil
	}
	for _, c := range x.replies {
		if errors.Is(err, c.failure) && (c.drained == nil || c.drained.keep()) {
			return c.reply
		}
	}
	return nil
}

func (x *exchange) closeReplies(unwanted func(*call) bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.replies = slices.DeleteFunc(x.replies, func(c *call) bool {
		if !unwanted(c) {
			return false
		}
		_ = c.reply.Body.Close()
		return true
	})
}
