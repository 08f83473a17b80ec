package retry

import (
	"context"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
)

// Stream subscribes to src again when it fails, after the wait that p says.
//
//	src     -a-b-#
//	result  -a-b-----a-b-…
//
// Each attempt starts src from its beginning, so values may repeat; see
// [Resume]. An error from downstream is never retried.
func Stream[T any](src observable.Observable[T], p Policy) observable.Observable[T] {
	in := engine.Source[T](src).Must("retry.Stream", "src")
	return observable.Observable[T](engine.New(func(s *engine.Scope, out engine.Sink[T]) {
		r := &stream[T]{scope: s, in: in, out: out, next: out.Next, series: series{rules: p.rules()}}
		if rules := r.series.rules; rules.attemptTimeout > 0 || rules.resetOnValue || rules.resetAfter > 0 || len(rules.onGiveUp) > 0 {
			r.next = r.observe
		}
		r.loop.Init(s, r, r.end)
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
	gaveUp bool

	attempt    Attempt
	watchdog   *engine.Watchdog
	flowing    bool // this attempt has had a value
	flowingAt  time.Duration
	delivering bool // still true after a panic that came from downstream
}

func (r *stream[T]) Context() context.Context { return r.attempt.in(r.scope.Context()) }

// Begin starts an attempt. A paused consumer puts that off, and so may push a
// retry past WithMaxElapsed.
func (r *stream[T]) Begin() {
	limit := r.series.rules.maxElapsed
	if limit == 0 || r.series.failures == 0 || r.scope.Ready() {
		r.subscribe()
		return
	}
	pause := r.scope.Child()
	pause.WhenReady(func() {
		if pause.Stop(); r.series.elapsed() > limit {
			r.announce(verdict{err: r.series.limit(ErrExhausted)})
		} else {
			r.subscribe()
		}
	})
}

func (r *stream[T]) subscribe() {
	r.attempt, r.flowing, r.watchdog = r.series.start(), false, nil
	attempt := r.loop.Subscribe(r.in, r.next)
	if limit := r.series.rules.attemptTimeout; limit > 0 && !r.flowing && !attempt.Stopped() {
		r.watchdog = attempt.NewWatchdog(limit, func() { r.loop.End(&timeoutError{limit: limit}) })
	}
}

func (r *stream[T]) observe(v T) {
	if !r.flowing {
		r.flowing, r.flowingAt = true, r.scope.Clock()
		if r.watchdog != nil {
			r.watchdog.Stop()
		}
	}
	r.delivering = true
	r.out.Next(v)
	r.delivering = false
}

// noteRecovery forgets the failures before an attempt that has proved healthy.
func (r *stream[T]) noteRecovery() {
	rules := r.series.rules
	if r.flowing && (rules.resetOnValue || rules.resetAfter > 0 && r.scope.Clock()-r.flowingAt >= rules.resetAfter) {
		r.series = series{rules: rules}
	}
	r.flowing = false
}

func (r *stream[T]) Ended(err error) {
	if err == nil && (!r.series.rules.retryOnComplete || r.scope.Drains(engine.Live)) {
		r.end(nil)
		return
	}
	if err == nil {
		err = ErrCompleted
	}
	r.noteRecovery()
	r.announce(r.series.decide(r.scope.Context(), r.scope.Scheduler(), err, forCaller))
}

// announce runs the hooks for v, and then carries it out.
func (r *stream[T]) announce(v verdict) {
	r.gaveUp = v.err != nil
	hooks := r.series.announce(v)
	if hooks == nil {
		r.carryOut(v)
		return
	}
	interlude, began := r.loop.Between(), sched.Now()
	interlude.Go(hooks, func(error) {
		interlude.Stop()
		if v, calledOff := r.series.confirm(r.scope.Context(), v, began, forCaller); calledOff {
			r.announce(v)
		} else {
			r.carryOut(v)
		}
	})
}

func (r *stream[T]) carryOut(v verdict) {
	switch {
	case v.err != nil:
		r.end(v.err)
	case v.delay <= 0:
		r.loop.Again()
	case r.loop.Wait():
		if r.timer == nil {
			r.timer = r.scope.NewTimer(r.loop.Again)
		}
		r.timer.Set(v.delay)
	}
}

func (r *stream[T]) end(err error) {
	r.delivering = true
	r.out.End(err)
}

func (r *stream[T]) Cancelled(cause, late error) error {
	r.noteRecovery()
	last := r.series.cancelled(r.scope.Context(), late)
	if last != nil {
		r.lastWord(fault.WithLast(cause, last))
	}
	return last
}

func (r *stream[T]) Panicked(err error) {
	if !r.delivering {
		r.noteRecovery()
		r.series.record(err)
		r.lastWord(err)
	}
}

// lastWord runs the OnGiveUp hooks of a subscription that has been stopped.
func (r *stream[T]) lastWord(err error) {
	if hooks := r.series.announce(verdict{err: err}); hooks != nil && !r.gaveUp {
		r.scope.Go(hooks, nil)
	}
}
