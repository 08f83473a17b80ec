package operators

import (
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// SwitchMap subscribes to f of each value, and cancels the inner stream before
// it. It completes when src and the last inner stream have.
//
//	src     -a---b---|
//	f(a)     --1---2|
//	f(b)         --3--4|
//	result  ---1---3--4|
//
// A source that is paused, or that gives way after a few hundred values, counts
// as asynchronous. So what is cut off can depend on the consumer's speed.
func SwitchMap[T, R any](src observable.Observable[T], f func(T) observable.Observable[R]) observable.Observable[R] {
	return oneInner("operators.SwitchMap", src, f, true)
}

// ExhaustMap subscribes to f of a value only if no inner stream is running, and
// drops the value otherwise. As with [SwitchMap], what it drops can depend on the
// consumer's speed.
//
//	src     -a--b---c|
//	f(a)     --1--2|
//	f(c)            -3|
//	result  ---1--2--3|
func ExhaustMap[T, R any](src observable.Observable[T], f func(T) observable.Observable[R]) observable.Observable[R] {
	return oneInner("operators.ExhaustMap", src, f, false)
}

func oneInner[T, R any](fn string, src observable.Observable[T], f func(T) observable.Observable[R], newestWins bool) observable.Observable[R] {
	in, project := source(fn, "src", src), projection(fn, f)
	return define(func(s *engine.Scope, out engine.Sink[R]) {
		outer, work := s.Child(), s
		if newestWins {
			work = s.Expendable()
		}
		var inner *engine.Scope
		running := func() bool { return inner != nil && !inner.Stopped() }
		end := func(err error) {
			if err != nil || outer.Stopped() && !running() {
				out.End(err)
			}
		}
		in.Attach(outer, func(v T) {
			if running() {
				if !newestWins {
					return
				}
				inner.Stop()
			}
			inner = work.Inner()
			project(v).Attach(inner, out.Next, end)
		}, end)
	})
}
