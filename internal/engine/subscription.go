package engine

import (
	"context"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// Subscription is one run of a pipeline. Its methods suit any goroutine, and
// none of them runs user code on the caller's.
type Subscription struct {
	queue
	cancelled atomic.Bool // Cancel was called, or the context has ended
	ctx       context.Context
	root      Scope
	sched     sched.Scheduler
	unwatch   func() bool // nil if the context can never end
	crew      crew
	spares    fifo.Ring[*task]
	kept      *task // for the worker that is running the queue

	current *Scope // the scope whose work is running
	culprit *Scope // the scope whose work panicked
	cause   error  // the cancellation that stopped the root, if one did
	failure error  // what a retry was recovering from at that moment

	reported bool
	err      error
	onEnd    func(error)
	done     chan struct{}
}

// Subscribe starts src. The stages are wired up before it returns, so a hot
// source has its subscriber by then; but they get no fuel, so whatever would
// run user code is put off to the queue.
func Subscribe[T any](ctx context.Context, src Source[T], next func(T)) *Subscription {
	u := open(ctx)
	start(u, src, next)
	return u
}

// Prepare returns a subscription on which Regulate works, and a function that
// starts it. onEnd runs on the queue just before Done closes.
func Prepare[T any](ctx context.Context, src Source[T], next func(T), onEnd func(error)) (*Subscription, func()) {
	u := open(ctx)
	u.root.gate = &gate{}
	u.onEnd = onEnd
	return u, func() { start(u, src, next) }
}

// open returns a subscription whose queue the caller holds.
func open(ctx context.Context) *Subscription {
	u := &Subscription{ctx: ctx, sched: sched.From(ctx), done: make(chan struct{})}
	u.state.Store(running)
	u.root = Scope{sub: u, origin: u}
	if ctx.Done() != nil {
		u.unwatch = u.sched.OnDone(ctx, func() {
			u.cancelled.Store(true)
			u.deliver(wakeUp, owner)
		})
	}
	return u
}

func start[T any](u *Subscription, src Source[T], next func(T)) {
	u.checkCancelled()
	wire(u, src, next)
	if !u.release() {
		u.handOn()
	}
}

func wire[T any](u *Subscription, src Source[T], next func(T)) {
	if !u.root.stopped {
		src.start(&u.root, Sink[T]{Next: next, End: u.end})
	}
}

// wakeUp does nothing, but cancellation is noticed before every job.
var wakeUp job = jobFunc(func() {})

// Context returns the context that the subscription was given.
func (u *Subscription) Context() context.Context { return u.ctx }

// Done closes when the subscription has ended and its goroutines have returned.
func (u *Subscription) Done() <-chan struct{} { return u.done }

// Err returns how the subscription ended, or nil if it has not.
func (u *Subscription) Err() error {
	select {
	case <-u.done:
		return u.err
	default:
		return nil
	}
}

// Cancel ends the subscription as if its context had been cancelled.
func (u *Subscription) Cancel() {
	if !u.cancelled.Swap(true) {
		u.send(wakeUp)
	}
}

// Leave ends the subscription as a consumer that wants no more values does.
func (u *Subscription) Leave() { u.interject(u.root.Stop) }

// Regulate asks paused, on the queue, whether the source should be paused. Call
// it whenever the answer may have changed.
func (u *Subscription) Regulate(paused func() bool) {
	u.interject(func() { u.root.SetPaused(paused()) })
}

func (u *Subscription) interject(f func()) {
	if u.drop(&u.urgent, jobFunc(f)) {
		u.handOn()
	}
}

// interrupted has no use for a failure outside any retry.
func (u *Subscription) interrupted(error) {}

// blame offers a failure for the error of a cancelled subscription. The first counts.
func (u *Subscription) blame(failure error) {
	if u.failure == nil {
		u.failure = failure
	}
}

func (u *Subscription) checkCancelled() {
	if u.cancelled.Load() || u.unwatch != nil && u.ctx.Err() != nil {
		u.abort()
	}
}

func (u *Subscription) abort() {
	if u.root.stopped {
		return
	}
	if u.cause = fault.Cause(u.ctx); u.cause == nil {
		u.cause = context.Canceled
	}
	u.root.Stop()
}

// end takes the pipeline's own end. A producer may have seen the cancellation
// before the queue did, and that is no completion.
func (u *Subscription) end(err error) {
	u.checkCancelled()
	if !u.root.stopped {
		u.err = err
		u.root.Stop()
	}
}

// panicked ends the subscription with the first panic, even during teardown.
func (u *Subscription) panicked(err error) {
	if u.culprit != nil || u.reported {
		return
	}
	u.culprit = &u.root
	if u.current != nil {
		u.culprit = u.current
	}
	u.err = fault.WithLast(err, u.err)
	u.root.Stop()
}

func (u *Subscription) report() {
	u.reported = true
	if u.cause != nil {
		if u.err == nil {
			u.err = fault.WithLast(u.cause, u.failure)
		} else {
			u.err = fault.WithLast(u.cause, u.err)
		}
	}
	if u.unwatch != nil {
		u.unwatch()
	}
	u.current = nil
	if u.onEnd != nil {
		u.onEnd(u.err)
	}
	close(u.done)
}
