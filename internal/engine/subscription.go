package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
)

// Subscription is one run of a pipeline. It is safe for concurrent use, and none
// of its methods runs user code on the caller's.
type Subscription struct {
	queue
	cancelled  atomic.Bool // Cancel was called, or the context has ended
	ctx        context.Context
	root       Scope
	sched      sched.Scheduler
	mayEnd     bool        // the context is one that can end
	unwatch    func() bool // set while the context is watched
	crew       *crew       // made with the first task
	offered    *Task       // to the consumer, until the end of the job
	solo       *Task       // what the consumer has taken; only its goroutine touches this
	latecomers []func(*Wave)
	names      atomic.Pointer[names] // made with the first named stage
	timed      bool                  // some scope's Clock has been read

	current    *Scope // the scope whose work is running
	culprit    *Scope // the scope whose work panicked
	cause      error  // the cancellation that stopped the root, if one did
	failure    error  // what a retry was recovering from at that moment
	unfinished error  // the work that a drain cut short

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
	u.watch()
	Wire(u, src, next)
	if !u.root.stopped {
		u.onEnd = logPanic
	}
	u.Start()
	return u
}

// logPanic is for an end that no caller may ever look at.
func logPanic(end error) {
	if p, ok := errors.AsType[*fault.PanicError](end); ok {
		slog.Error("observable: a stream panicked", "error", fault.Text(p), "stack", string(p.Stack))
	}
}

// Run is Subscribe that returns how the stream ended. It runs the queue on the
// caller's goroutine until that has to wait, so a stream that never waits costs
// no goroutine and no channel.
func Run[T any](ctx context.Context, src Source[T], next func(T)) (err error) {
	u := open(ctx)
	defer u.await(&err)
	runHere(u, src, next)
	return nil
}

// await runs the queue, which the caller holds, and waits for the end. It is
// deferred, so that it happens after a stage's runtime.Goexit too.
func (u *Subscription) await(err *error) {
	if u.root.stopped && u.root.busy == 0 && u.jobs.Len() == 0 && u.state.Load() == running {
		u.report()
		*err = u.err
		return
	}
	u.watch()
	defer func() {
		<-u.done
		*err = u.err
	}()
	u.work(owner)
}

// runHere starts src with a job's fuel, and keeps the queue.
func runHere[T any](u *Subscription, src Source[T], next func(T)) {
	returned := false
	defer func() {
		if !returned {
			u.panicked(fault.Recovered(recover()))
		}
	}()
	u.beginJob()
	Wire(u, src, next)
	returned = true
}

// Prepare returns a subscription on which Regulate works, for Wire and then Start.
// onEnd runs on the queue just before Done closes.
func Prepare(ctx context.Context, onEnd func(error)) *Subscription {
	u := open(ctx)
	u.watch()
	u.root.gate = &gate{}
	u.onEnd = onEnd
	return u
}

// open returns a subscription whose queue the caller holds.
func open(ctx context.Context) *Subscription {
	u := &Subscription{ctx: ctx, sched: sched.From(ctx), mayEnd: ctx.Done() != nil}
	u.state.Store(running)
	u.root = Scope{sub: u, origin: u}
	return u
}

// watch readies u for letting go of its queue: the context's end will wake it, and
// others can wait for it.
func (u *Subscription) watch() {
	u.done = make(chan struct{})
	if u.mayEnd {
		u.unwatch = u.sched.OnDone(u.ctx, func() {
			u.cancelled.Store(true)
			u.deliver(wakeUp, owner)
		})
	}
}

// Wire sets up the stages of src in a subscription that has not been started.
func Wire[T any](u *Subscription, src Source[T], next func(T)) { wire(u, src, next, nil) }

func wire[T any](u *Subscription, src Source[T], next func(T), gatherer *Gatherer[T]) {
	u.checkCancelled()
	if !u.root.stopped {
		src.start(&u.root, Sink[T]{Next: next, End: u.end, gatherer: gatherer})
	}
}

// Start lets the queue run. It calls nothing, not even onEnd, on the caller's goroutine.
func (u *Subscription) Start() {
	if u.root.stopped && u.onEnd != nil || !u.release() {
		u.handOn()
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

// Stopped reports whether all its stages have stopped. Call it only on the queue.
func (u *Subscription) Stopped() bool { return u.root.stopped }

// Cancel ends the subscription as if its context had been cancelled.
func (u *Subscription) Cancel() {
	if !u.cancelled.Swap(true) {
		u.send(wakeUp)
	}
}

// Leave ends the subscription as a consumer that wants no more values does.
func (u *Subscription) Leave() { u.interject(u.root.Stop) }

// Waker returns a function that queues f from any goroutine, whichever scopes have
// stopped by then.
func (u *Subscription) Waker(f func()) func() {
	return func() { u.send(jobFunc(f)) }
}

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

func (u *Subscription) outlived(error) {}

// blame offers a failure for the error of a cancelled subscription. The first counts.
func (u *Subscription) blame(failure error) {
	if u.failure == nil {
		u.failure = failure
	}
}

func (u *Subscription) checkCancelled() {
	if u.cancelled.Load() || u.mayEnd && u.ctx.Err() != nil {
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
	if u.err == nil {
		u.err = u.unfinished
	} else if u.unfinished != nil {
		u.err = errors.Join(u.err, u.unfinished)
	}
	if u.unwatch != nil {
		u.unwatch()
	}
	u.current = nil
	if u.onEnd != nil {
		u.onEnd(u.err)
	}
	if u.done != nil {
		close(u.done)
	}
}
