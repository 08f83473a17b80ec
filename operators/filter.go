package operators

import (
	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// Filter emits the values that keep accepts.
func Filter[T any](src observable.Observable[T], keep func(T) bool) observable.Observable[T] {
	check.NotNil("operators.Filter", "keep", keep != nil)
	return inline("operators.Filter", src, func(out engine.Sink[T]) func(T) {
		return func(v T) {
			if keep(v) {
				out.Next(v)
			}
		}
	})
}
