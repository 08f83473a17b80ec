package operators

import (
	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/hub"
	"github.com/rebound-go/rebound/observable"
)

// Skip drops the first n values.
func Skip[T any](src observable.Observable[T], n int) observable.Observable[T] {
	check.AtLeast("operators.Skip", "n", n, 0)
	return inline("operators.Skip", src, func(out engine.Sink[T]) func(T) {
		left := n
		return func(v T) {
			if left > 0 {
				left--
			} else {
				out.Next(v)
			}
		}
	})
}

// SkipLast drops the last n values, so it emits each value when the nth after it arrives.
func SkipLast[T any](src observable.Observable[T], n int) observable.Observable[T] {
	check.AtLeast("operators.SkipLast", "n", n, 0)
	return inline("operators.SkipLast", src, func(out engine.Sink[T]) func(T) {
		var held fifo.Ring[T]
		return func(v T) {
			if held.Push(v); held.Len() > n {
				out.Next(held.Pop())
			}
		}
	})
}

// SkipWhile drops values until f rejects one, and emits that one and all the rest.
func SkipWhile[T any](src observable.Observable[T], f func(T) bool) observable.Observable[T] {
	check.NotNil("operators.SkipWhile", "f", f != nil)
	return inline("operators.SkipWhile", src, func(out engine.Sink[T]) func(T) {
		skipping := true
		return func(v T) {
			if skipping = skipping && f(v); !skipping {
				out.Next(v)
			}
		}
	})
}

// SkipUntil drops values until signal emits or completes, and fails if signal
// does. The signal is never paused.
//
//	src     -a--b--c--d|
//	signal  ------x
//	result  -------c--d|
func SkipUntil[T, U any](src observable.Observable[T], signal observable.Observable[U]) observable.Observable[T] {
	in, start := source("operators.SkipUntil", "src", src), source("operators.SkipUntil", "signal", signal)
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		open := false
		side := start.Signal(s, func(err error) {
			if open = true; err != nil {
				out.End(err)
			}
		})
		in.Attach(hub.AfterReplay(s, side), func(v T) {
			if open {
				out.Next(v)
			}
		}, out.End)
	})
}
