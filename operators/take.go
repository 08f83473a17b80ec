package operators

import (
	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// Take emits the first n values, then stops src and completes. With n of 0 it
// never subscribes to src.
func Take[T any](src observable.Observable[T], n int) observable.Observable[T] {
	check.AtLeast("operators.Take", "n", n, 0)
	source("operators.Take", "src", src)
	if n == 0 {
		return observable.Empty[T]()
	}
	return inline("operators.Take", src, func(out engine.Sink[T]) func(T) {
		left := n
		return func(v T) {
			out.Next(v)
			if left--; left == 0 {
				out.End(nil)
			}
		}
	})
}

// TakeUntil completes when signal emits or completes, and fails if signal does.
// The signal is never paused.
//
//	src     -a--b--c--d-
//	signal  ------x
//	result  -a--b-|
//
// What the stages before it hold is discarded. For a graceful stop, use [DrainOn]. But
// the signal does not overtake a value that was published to a Subject, or received from
// a channel, before it: those values still go into the stages, however slow the consumer
// is. TakeUntil does not wait for a stage before it that is busy with an inner stream or
// a call, or for another subscriber of a [Share]. A signal that fires as it is subscribed
// to comes before the values that src would replay.
//
// If the signal comes from the same Subject or Share as src, the stream completes just
// before the value that caused it.
func TakeUntil[T, U any](src observable.Observable[T], signal observable.Observable[U]) observable.Observable[T] {
	in, stop := source("operators.TakeUntil", "src", src), source("operators.TakeUntil", "signal", signal)
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		up, attached := s.Child(), false
		attach := func() {
			if !attached {
				attached = true
				in.Attach(up, out.Next, out.End)
			}
		}
		stop.Signal(s, func(err error) {
			if isPanic(err) {
				out.End(err)
				return
			}
			up.WireIfReplaying(attach) // src may replay the same values.
			up.Cut(func() { out.End(err) })
		})
		attach()
	})
}

// TakeWhile emits values until f rejects one, and then completes without it.
func TakeWhile[T any](src observable.Observable[T], f func(T) bool) observable.Observable[T] {
	check.NotNil("operators.TakeWhile", "f", f != nil)
	return inline("operators.TakeWhile", src, func(out engine.Sink[T]) func(T) {
		return func(v T) {
			if f(v) {
				out.Next(v)
			} else {
				out.End(nil)
			}
		}
	})
}

// TakeThrough emits values up to and including the first that last accepts, and then completes.
func TakeThrough[T any](src observable.Observable[T], last func(T) bool) observable.Observable[T] {
	check.NotNil("operators.TakeThrough", "last", last != nil)
	return inline("operators.TakeThrough", src, func(out engine.Sink[T]) func(T) {
		return func(v T) {
			isLast := last(v)
			out.Next(v)
			if isLast {
				out.End(nil)
			}
		}
	})
}

// TakeLast emits the last n values when src completes. An error discards them.
// With n of 0 it never subscribes to src.
func TakeLast[T any](src observable.Observable[T], n int) observable.Observable[T] {
	in := source("operators.TakeLast", "src", src)
	check.AtLeast("operators.TakeLast", "n", n, 0)
	if n == 0 {
		return observable.Empty[T]()
	}
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		var last []T
		in.Attach(s.Child(), func(v T) {
			if len(last) == n {
				last = last[1:]
			}
			last = append(last, v)
		}, func(err error) { conclude(s, out, err, last...) })
	})
}
