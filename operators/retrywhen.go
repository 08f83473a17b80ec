package operators

import (
	"cmp"
	"context"
	"errors"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/observable"
)

// RetryWhen lets another stream say when to subscribe to src again. After each
// error it subscribes to signal(err, 1), signal(err, 2)…, usually a Timer. A
// value from the signal resubscribes, an error ends the stream with that error,
// and completing empty ends it with the source's error.
//
//	src     -a-#
//	signal     ---x
//	result  -a-----a-…
//
// The signal is asked for only when the failed attempt's goroutines have
// returned. It does not see panics, cancellation or errors from downstream. For
// limits, backoff and budgets, use retry.Stream.
func RetryWhen[T, U any](src observable.Observable[T], signal func(err error, retry int) observable.Observable[U]) observable.Observable[T] {
	in := source("operators.RetryWhen", "src", src)
	check.NotNil("operators.RetryWhen", "signal", signal != nil)
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		r := &signalled[T, U]{scope: s, in: in, out: out, signal: signal}
		r.loop.Init(s, r, out.End)
		r.Begin()
	})
}

// signalled is the engine.Retrier of RetryWhen.
type signalled[T, U any] struct {
	loop    engine.Resubscriber[T]
	scope   *engine.Scope
	in      engine.Source[T]
	out     engine.Sink[T]
	signal  func(error, int) observable.Observable[U]
	retries int
	last    error
}

func (r *signalled[T, U]) Context() context.Context { return r.scope.Context() }

func (r *signalled[T, U]) Begin() { r.loop.Subscribe(r.in, r.out.Next) }

func (r *signalled[T, U]) Ended(err, _ error) {
	if err == nil || isPanic(err) {
		r.out.End(err)
		return
	}
	if _, misuse := errors.AsType[fault.Misuse](err); misuse {
		r.out.End(fault.WithLast(err, r.last))
		return
	}
	if !r.loop.Wait() {
		return
	}
	r.retries++
	r.last = err
	wait := r.loop.Between()
	source("operators.RetryWhen", "the result of signal", r.signal(err, r.retries)).Attach(wait, func(U) {
		wait.Stop()
		r.loop.Again()
	}, func(refusal error) {
		if refusal == nil {
			refusal = err
		}
		r.out.End(refusal)
	})
}

func (r *signalled[T, U]) Cancelled(_, late error) error { return cmp.Or(late, r.last) }

func (r *signalled[T, U]) Panicked(error) {}
