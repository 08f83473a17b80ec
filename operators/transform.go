package operators

import (
	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/deep"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// Map emits f of each value.
func Map[T, R any](src observable.Observable[T], f func(T) R) observable.Observable[R] {
	check.NotNil("operators.Map", "f", f != nil)
	return inline("operators.Map", src, func(out engine.Sink[R]) func(T) {
		return func(v T) { out.Next(f(v)) }
	})
}

// TryMap is [Map] for a function that can fail. Its error ends the stream.
func TryMap[T, R any](src observable.Observable[T], f func(T) (R, error)) observable.Observable[R] {
	check.NotNil("operators.TryMap", "f", f != nil)
	return inline("operators.TryMap", src, func(out engine.Sink[R]) func(T) {
		return func(v T) {
			if r, err := f(v); err != nil {
				out.End(err)
			} else {
				out.Next(r)
			}
		}
	})
}

// Tap calls f with each value, and then passes the value on.
func Tap[T any](src observable.Observable[T], f func(T)) observable.Observable[T] {
	check.NotNil("operators.Tap", "f", f != nil)
	return inline("operators.Tap", src, func(out engine.Sink[T]) func(T) {
		return func(v T) {
			f(v)
			out.Next(v)
		}
	})
}

// Scan folds each value into an accumulator, and emits every step. Each subscription
// starts from its own copy of seed, and of the maps and slices in it. What a pointer
// refers to is not copied, so make such state in [Process].
func Scan[T, A any](src observable.Observable[T], seed A, f func(A, T) A) observable.Observable[A] {
	check.NotNil("operators.Scan", "f", f != nil)
	ownSeed := deep.Seeder(seed)
	return inline("operators.Scan", src, func(out engine.Sink[A]) func(T) {
		acc := ownSeed()
		return func(v T) {
			acc = f(acc, v)
			out.Next(acc)
		}
	})
}

// Reduce is [Scan] that emits only the result, when src completes. For an empty
// source that is seed.
func Reduce[T, A any](src observable.Observable[T], seed A, f func(A, T) A) observable.Observable[A] {
	in := source("operators.Reduce", "src", src)
	check.NotNil("operators.Reduce", "f", f != nil)
	ownSeed := deep.Seeder(seed)
	return define(func(s *engine.Scope, out engine.Sink[A]) {
		acc := ownSeed()
		in.Attach(s.Child(), func(v T) { acc = f(acc, v) }, func(err error) { conclude(s, out, err, acc) })
	})
}

// DefaultIfEmpty emits value if src completes without one.
func DefaultIfEmpty[T any](src observable.Observable[T], value T) observable.Observable[T] {
	in := source("operators.DefaultIfEmpty", "src", src)
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		fallback := []T{value}
		in.Attach(s.Child(), func(v T) {
			fallback = nil
			out.Next(v)
		}, func(err error) { conclude(s, out, err, fallback...) })
	})
}
