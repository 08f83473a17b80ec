package operators

import (
	"github.com/rebound-go/rebound/internal/check"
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
