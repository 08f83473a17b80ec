package observable

import (
	"context"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
)

// Using opens a resource for each subscription, is the stream that use makes from it,
// and then releases it. If open fails, the stream fails with its error.
//
// release is called exactly once after every successful open, however the stream ends,
// and even if it was cancelled while open was running. By then the goroutines of the
// stream from use have returned, so release cannot be what interrupts them: see the example
// of [Create]. The end is passed on only after release has returned.
//
// open and release run on a goroutine, and may block. use runs on the queue, and must
// not. The resource may keep the context of open, as an HTTP response does: it lasts until
// release returns, unless the stream is cancelled, or downstream leaves, before that.
// A drain ends the context only if open is still running, and then ignores its error.
func Using[R, T any](open func(context.Context) (R, error), use func(R) Observable[T], release func(R)) Observable[T] {
	check.NotNil("observable.Using", "open", open != nil)
	check.NotNil("observable.Using", "use", use != nil)
	check.NotNil("observable.Using", "release", release != nil)
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		l := &loan[R, T]{scope: s, out: out, use: use, release: release}
		engine.Open(s, out, engine.Finite, func() { l.open(open) })
	})
}

// loan is one run of Using.
type loan[R, T any] struct {
	scope   *engine.Scope
	out     engine.Sink[T]
	use     func(R) Observable[T]
	release func(R)

	ctx      engine.Context
	resource R
	user     *engine.Scope // of the stream from use; nil until the resource is open
	closing  bool
}

func (l *loan[R, T]) open(open func(context.Context) (R, error)) {
	s := l.scope
	l.ctx.Parent = s.Context()
	s.OnStop(l.ctx.Cancel)
	s.OnDrain(func() {
		if l.user == nil && s.Drains(engine.Finite) {
			l.ctx.Cancel()
		}
	})
	s.Go(func(context.Context) (err error) {
		l.resource, err = open(&l.ctx)
		return err
	}, l.opened).EvenIfStopped()
}

func (l *loan[R, T]) opened(err error) {
	s := l.scope
	if err != nil {
		if !s.Stopped() {
			engine.Finish(s, l.out, engine.Finite, err)
		}
		return
	}
	l.user = s.Child()
	s.OnStop(func() { l.close(nil) })
	if !s.Stopped() {
		engine.Source[T](l.use(l.resource)).Must("observable.Using", "the result of use").Attach(l.user, l.out.Next, l.close)
	}
}

// close releases the resource once nothing uses it, and then passes on the end.
func (l *loan[R, T]) close(end error) {
	if l.closing {
		return
	}
	l.closing = true
	l.user.Close(func() {
		l.scope.Go(func(context.Context) error {
			l.release(l.resource)
			return end
		}, l.out.End)
	})
}
