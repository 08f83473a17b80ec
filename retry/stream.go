package retry

import (
	"cmp"
	"context"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry/internal/guard"
	"github.com/rebound-go/rebound/retry/internal/series"
)

// Stream subscribes to src again when it fails, after the wait that p says.
//
//	src     -a-b-#
//	result  -a-b-----a-b-…
//
// Each attempt starts src from its beginning, so values may repeat; see
// [Resume]. A channel or a Subject cannot start over, so the value that failed is gone,
// and so are those that the stages of src held. To retry each value, use [Each].
//
// An error from downstream is never retried. In a drain, the stream completes where it
// would have waited. The retries add up over the stream's whole life, unless p has
// [Policy.WithResetAfter] or [Policy.WithResetOnValue].
func Stream[T any](src observable.Observable[T], p Policy) observable.Observable[T] {
	in, rules := engine.Source[T](src).Must("retry.Stream", "src"), p.rules()
	return observable.Observable[T](engine.New(func(s *engine.Scope, out engine.Sink[T]) {
		r := &stream[T]{scope: s, in: in, out: out, series: series.New(rules, s.Scheduler(), guard.Stream)}
		next := out.Next
		if len(rules.OnGiveUp) > 0 {
			next = r.deliver
		}
		r.next = func(v T) {
			if !r.flowing {
				r.flow()
			}
			next(v)
		}
		if rules.Hedge.Copies > 0 {
			r.in = hedgedSource(&r.series, in)
		}
		r.series.Join(s.Context(), r)
		if rules.Guarded() || rules.OnAttempt != nil {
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
	next   func(T)
	series series.Series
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
	return r.series.Next().In(r.scope.Context())
}

// Begin asks to start an attempt. A paused consumer puts that off, if it matters
// when the attempt really starts.
func (r *stream[T]) Begin() {
	s := &r.series
	if s.Permits() == nil && s.TimeLeft() == guard.Forever {
		r.subscribe() // There is nobody to ask.
		return
	}
	if r.scope.Ready() {
		r.follow(s.Admit(r.scope.Context()))
		return
	}
	s.PutOff()
	if r.loop.Wait() {
		pause := r.scope.Child()
		pause.WhenReady(func() {
			pause.Stop()
			r.loop.Again()
		})
	}
}

func (r *stream[T]) follow(st series.Step) {
	switch {
	case st.Do == series.Start:
		r.subscribe()
	case st.Do == series.RunHooks:
		between, hooks := r.loop.Between(), r.series.Hooks(st)
		between.Go(hooks.Run, func(error) {
			between.Stop()
			r.follow(r.series.AfterHooks(r.scope.Context(), hooks, nil))
		})
	case st.Do == series.End && r.series.Next().Number == 1 && st.Err != nil:
		r.scope.Soon(func() { r.end(st.Err) }) // This may be Subscribe's goroutine.
	case st.Do == series.End:
		r.end(st.Err)
	case st.Delay <= 0:
		r.loop.Again()
	case r.loop.Wait():
		if r.timer == nil {
			r.timer = r.scope.NewTimer(r.resume)
		}
		r.held = st.Do == series.Hold
		r.timer.Set(st.Delay)
	}
}

func (r *stream[T]) Wake() {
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
	r.flowing, r.watchdog = false, nil
	s.BeginLazily()
	if s.Permits() != nil || s.Rules().OnAttempt != nil {
		r.ctx = s.Begin(r.scope.Context())
	}
	if s.Rules().OnAttempt != nil {
		// Without fuel this is put off, but so is all of the source's own work.
		a := s.Next()
		r.scope.Soon(func() { r.ctx, r.done = s.Rules().OnAttempt(r.ctx, a) })
	}
	attempt := r.loop.Subscribe(r.in, r.next)
	if limit := s.Rules().AttemptTimeout; limit > 0 && !r.flowing && !attempt.Stopped() {
		r.watchdog = attempt.NewWatchdog(limit, func() { r.loop.End(&series.TimeoutError{Limit: limit, Where: attempt.Whereabouts()}) })
	}
}

func (r *stream[T]) deliver(v T) {
	r.delivering = true
	r.out.Next(v)
	r.delivering = false
}

// flow notes an attempt's first value.
func (r *stream[T]) flow() {
	r.flowing = true
	if r.series.Rules().Recovery.ResetAfter > 0 {
		r.flowingAt = r.scope.Clock()
	}
	if r.watchdog != nil {
		r.watchdog.Stop()
	}
	r.series.Permits().Flowing()
}

// attemptOver gives OnAttempt the outcome, and forgets the failures before an attempt
// that has proved healthy.
func (r *stream[T]) attemptOver(err error) {
	rules := r.series.Rules()
	if r.flowing && (rules.Recovery.ResetOnValue || rules.Recovery.ResetAfter > 0 && r.scope.Clock()-r.flowingAt >= rules.Recovery.ResetAfter) {
		r.series.Reset()
	}
	r.flowing = false
	if done := r.done; done != nil {
		r.done = nil
		done(err)
	}
}

func (r *stream[T]) Ended(err, late error) {
	drained, skipped := r.scope.Drains(engine.Live), false
	if !r.flowing { // After a value, a skip would cut the stream short in silence.
		err = r.series.Unskip(err)
		skipped = r.series.Skipped()
	}
	//nolint:errorlint // Only the watchdog's own error is completed.
	if timeout, ok := err.(*series.TimeoutError); ok && timeout.Err == nil {
		timeout.Err = late
	} else if err == nil && r.series.Rules().Recovery.RetryOnComplete && !drained && !skipped {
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
		r.follow(r.series.Conclude(r.scope.Context(), err))
	}
}

func (r *stream[T]) end(err error) {
	r.series.Permits().Leave()
	r.delivering = true
	r.out.End(err)
}

func (r *stream[T]) Cancelled(cause, late error) error {
	r.attemptOver(cmp.Or(late, cause))
	st, last := r.series.Cancelled(r.scope.Context(), cause, late)
	r.lastWord(st)
	return last
}

func (r *stream[T]) Panicked(err error) {
	r.attemptOver(err)
	if !r.delivering {
		r.lastWord(r.series.Fail(err))
	}
}

// lastWord runs the OnGiveUp hooks of a subscription that has been stopped.
func (r *stream[T]) lastWord(st series.Step) {
	if st.Do == series.RunHooks {
		r.scope.Go(r.series.Hooks(st).Run, nil)
	}
}

// release runs once the stream has stopped, for any reason, and its goroutines have returned.
func (r *stream[T]) release() {
	r.series.Permits().Leave()
	outcome := r.scope.Cause()
	if outcome == nil && !r.flowing {
		outcome = context.Canceled
	}
	r.attemptOver(outcome)
}
