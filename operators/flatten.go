package operators

import (
	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// MergeMap subscribes to f of each value, at most n at once, and emits what they
// emit as it comes. It takes a value only when it can start on it, and pauses
// src meanwhile; put a [Buffer] before it to let src run ahead.
//
//	src     -a---b------|
//	f(a)     --1---2|
//	f(b)         -3---4|
//	result  ---1--32--4-|
//
// An inner stream's error ends everything at once. The source's error waits
// until the inner streams have ended.
func MergeMap[T, R any](src observable.Observable[T], n int, f func(T) observable.Observable[R]) observable.Observable[R] {
	check.AtLeast("operators.MergeMap", "n", n, 1)
	return mergeMap("operators.MergeMap", src, n, f)
}

// ConcatMap is [MergeMap] with one inner stream at a time, so it keeps the order.
//
//	src     -a-b----|
//	f(a)     --1-2|
//	f(b)          --3|
//	result  ---1-2--3|
func ConcatMap[T, R any](src observable.Observable[T], f func(T) observable.Observable[R]) observable.Observable[R] {
	return mergeMap("operators.ConcatMap", src, 1, f)
}

// Flatten emits the elements of each slice in turn. It undoes [Batch].
func Flatten[T any](src observable.Observable[[]T]) observable.Observable[T] {
	return mergeMap("operators.Flatten", src, 1, observable.FromSlice[T])
}

func mergeMap[T, R any](fn string, src observable.Observable[T], n int, f func(T) observable.Observable[R]) observable.Observable[R] {
	in, inner := source(fn, "src", src), projection(fn, f)
	return define(func(s *engine.Scope, out engine.Sink[R]) {
		outer, running := s.Gated(), 0
		var sourceErr error
		regulate := func() {
			outer.SetPaused(running >= n)
			if running == 0 && outer.Stopped() {
				out.End(sourceErr)
			}
		}
		innerEnded := func(err error) {
			if err != nil {
				out.End(err)
				return
			}
			running--
			regulate()
		}
		in.Attach(outer, func(v T) {
			running++
			work := s.Inner()
			inner(v).Attach(work, out.Next, innerEnded)
			outer.SetPaused(running >= n)
		}, func(err error) {
			sourceErr = err
			if isPanic(err) {
				out.End(err)
			} else {
				regulate()
			}
		})
	})
}

// projection checks f, and returns it with a check on what it returns.
func projection[T, R any](fn string, f func(T) observable.Observable[R]) func(T) engine.Source[R] {
	check.NotNil(fn, "f", f != nil)
	return func(v T) engine.Source[R] { return source(fn, "the result of f", f(v)) }
}
