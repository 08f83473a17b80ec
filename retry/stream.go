package retry

import (
	"cmp"
	"context"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
)

// Stream subscribes to src again when it fails, after the wait that p says.
//
//	src     -a-b-#
//	result  -a-b-----a-b-…
//
// Each attempt starts src from its beginning, so values may repeat; see
// [Resume]. An error from downstream is never retried. In a drain, the stream
// completes where it would have waited.
func Stream[T any](src observable.Observable[T], p Policy) observable.Observable[T] {
	in, rules := engine.Source[T](src).Must("retry.Stream", "src"), p.rules()
	return observable.Observable[T](engine.New(func(s *engine.Scope, out engine.Sink[T]) {
		r := &stream[T]{scope: s, in: in, out: out, next: out.Next, series: series{rules: rules, clock: s.Scheduler(), kind: forStream}}
		if rules.guarded || rules.onAttempt != nil || rules.attemptTimeout > 0 || rules.resetOnValue || rules.resetAfter > 0 || len(rules.onGiveUp) > 0 {
			r.next = r.observe
		}
		if rules.hedges > 0 {
			r.in = hedgedSource(&r.series, in)
		}
		if rules.guarded {
			r.series.join(s.Context(), r)
		}
		if rules.guarded || rules.onAttempt != nil {
			r.scope = s.Child()
			s.OnStop(func() { r.scope.Close(r.release) })
		}
		r.loop.Init(r.scope, r, r.end)
		r.Begin()
	}))
}

// Resume is [Stream] for a source that can start in the middle, so that nothing
// is repeated or skipped. open gets the last value delivered, and should return
// the stream of those after it. resumed is false until there has been a value.
//
//	open(_, false)  -a-b-#
//	open(b, true)           -c-d-|
//	result          -a-b-----c-d-|
func Resume[T any](p Policy, open func(last T, resumed bool) observable.Observable[T]) observable.Observable[T] {
	check.NotNil("retry.Resume", "open", open != nil)
	return observable.Defer(func() observable.Observable[T] {
		var last T
		resumed := false
		rest := observable.Defer(func() observable.Observable[T] {
			return observable.Observable[T](engine.Source[T](open(last, resumed)).Must("retry.Resume", "the result of open"))
		})
		return Stream(operators.Tap(rest, func(v T) { last, resumed = v, true }), p)
	})
}

// stream is the engine.Retrier of Stream.
type stream[T any] struct {
	loop   engine.Resubscriber[T]
	scope  *engine.Scope
	in     engine.Source[T]
	out    engine.Sink[T]
	next   func(T) // out.Next itself, unless the policy cares about values
	series series
	timer  *engine.Timer
	held   bool // the wait is one that a guard may end

	// The running attempt.
	ctx        context.Context // made on demand, unless a guard or OnAttempt needs it
	done       func(error)     // from OnAttempt
	watchdog   *engine.Watchdog
	flowing    bool // it has had a value
	flowingAt  time.Duration
	delivering bool // still true after a panic that came from downstream
}

func (r *stream[T]) Context() context.Context {
	if r.ctx != nil {
		return r.ctx
	}
	return r.series.next().in(r.scope.Context())
}

// Begin asks to start an attempt. A paused consumer puts that off, if it matters
// when the attempt really starts.
func (r *stream[T]) Begin() {
	s := &r.series
	if s.passes == nil && s.timeLeft() == forever {
		r.subscribe() // There is nobody to ask.
		return
	}
	if r.scope.Ready() {
		r.follow(s.admit(r.scope.Context()))
		return
	}
	s.passes.stepAside()
	s.delayed = true
	if r.loop.Wait() {
		pause := r.scope.Child()
		pause.WhenReady(func() {
			pause.Stop()
			r.loop.Again()
		})
	}
}

func (r *stream[T]) follow(st step) {
	switch {
	case st.do == attempt:
		r.subscribe()
	case st.do == announce:
		between, a := r.loop.Between(), r.series.announcement(st)
		between.Go(a.run, func(error) {
			between.Stop()
			r.follow(r.series.announced(r.scope.Context(), a, nil))
		})
	case st.do == end && r.series.attempts == 0 && st.err != nil:
		r.scope.Soon(func() { r.end(st.err) }) // This may be Subscribe's goroutine.
	case st.do == end:
		r.end(st.err)
	case st.delay <= 0:
		r.loop.Again()
	case r.loop.Wait():
		if r.timer == nil {
			r.timer = r.scope.NewTimer(r.resume)
		}
		r.held = st.do == hold
		r.timer.Set(st.delay)
	}
}

func (r *stream[T]) wake() {
	r.scope.Send(func() {
		if r.held {
			r.timer.Stop()
			r.resume()
		}
	})
}

func (r *stream[T]) resume() {
	r.held = false
	r.loop.Again()
}

func (r *stream[T]) subscribe() {
	s := &r.series
	r.flowing, r.watchdog, s.delayed = false, nil, false
	if s.passes != nil || s.rules.onAttempt != nil {
		r.ctx = s.begin(r.scope.Context())
	}
	if s.rules.onAttempt != nil {
		// Without fuel this is put off, but so is all of the source's own work.
		a := s.next()
		r.scope.Soon(func() { r.ctx, r.done = s.rules.onAttempt(r.ctx, a) })
	}
	attempt := r.loop.Subscribe(r.in, r.next)
	if limit := s.rules.attemptTimeout; limit > 0 && !r.flowing && !attempt.Stopped() {
		r.watchdog = attempt.NewWatchdog(limit, func() { r.loop.End(&timeoutError{limit: limit, where: attempt.Whereabouts()}) })
	}
}

func (r *stream[T]) observe(v T) {
	if !r.flowing {
		r.flowing = true
		if r.series.rules.resetAfter > 0 {
			r.flowingAt = r.scope.Clock()
		}
		if r.watchdog != nil {
			r.watchdog.Stop()
		}
		r.series.passes.report(outcome{ongoing: true})
	}
	r.delivering = true
	r.out.Next(v)
	r.delivering = false
}

// attemptOver gives OnAttempt the outcome, and forgets the failures before an attempt
// that has proved healthy.
func (r *stream[T]) attemptOver(err error) {
	rules := r.series.rules
	if r.flowing && (rules.resetOnValue || rules.resetAfter > 0 && r.scope.Clock()-r.flowingAt >= rules.resetAfter) {
		r.series.reset()
	}
	r.flowing = false
	if done := r.done; done != nil {
		r.done = nil
		done(err)
	}
}

func (r *stream[T]) Ended(err, late error) {
	drained := r.scope.Drains(engine.Live)
	//nolint:errorlint // Only the watchdog's own error is completed.
	if timeout, ok := err.(*timeoutError); ok && timeout.err == nil {
		timeout.err = late
	} else if err == nil && r.series.rules.retryOnComplete && !drained {
		err = ErrCompleted
	}
	if err == nil && !r.flowing && r.scope.Drains(engine.Finite) {
		r.attemptOver(context.Canceled)
	} else {
		r.attemptOver(err)
	}
	if err == nil && drained {
		r.end(nil) // That is no sign of the service's health.
	} else {
		r.follow(r.series.conclude(r.scope.Context(), err, false))
	}
}

func (r *stream[T]) end(err error) {
	r.series.passes.leave()
	r.delivering = true
	r.out.End(err)
}

func (r *stream[T]) Cancelled(cause, late error) error {
	r.attemptOver(cmp.Or(late, cause))
	st, last := r.series.cancelled(r.scope.Context(), cause, late)
	r.lastWord(st)
	return last
}

func (r *stream[T]) Panicked(err error) {
	r.attemptOver(err)
	if !r.delivering {
		r.lastWord(r.series.fail(err))
	}
}

// lastWord runs the OnGiveUp hooks of a subscription that has been stopped.
func (r *stream[T]) lastWord(st step) {
	if st.do == announce {
		r.scope.Go(r.series.announcement(st).run, nil)
	}
}

// release runs once the stream has stopped, for any reason, and its goroutines have returned.
func (r *stream[T]) release() {
	r.series.passes.leave()
	outcome := r.scope.Cause()
	if outcome == nil && !r.flowing {
		outcome = context.Canceled
	}
	r.attemptOver(outcome)
}
