package observable

import (
	"math"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
)

// Just emits the given values and completes.
func Just[T any](values ...T) Observable[T] { return FromSlice(values) }

// FromSlice emits the elements of values and completes. The slice is not
// copied, so leave it unchanged while the stream is in use.
func FromSlice[T any](values []T) Observable[T] {
	return define(func(s *engine.Scope, out engine.Sink[T]) { engine.Emit(s, out, engine.Finite, values) })
}

// Range emits count integers, from start upwards, and completes.
func Range(start, count int) Observable[int] {
	check.AtLeast("observable.Range", "count", count, 0)
	check.That(count == 0 || start <= math.MaxInt-(count-1), "observable.Range", "start + count overflows an int")
	return define(func(s *engine.Scope, out engine.Sink[int]) { engine.Count(s, out, start, count) })
}

// Empty completes without a value.
func Empty[T any]() Observable[T] {
	return define(func(s *engine.Scope, out engine.Sink[T]) { engine.End(s, out, nil) })
}

// Never emits nothing and never ends, except that a drain completes it.
func Never[T any]() Observable[T] {
	return define(func(s *engine.Scope, out engine.Sink[T]) { s.OnDrain(func() { out.End(nil) }) })
}

// Fail ends with err, without a value.
func Fail[T any](err error) Observable[T] {
	check.NotNil("observable.Fail", "err", err != nil)
	return define(func(s *engine.Scope, out engine.Sink[T]) { engine.End(s, out, err) })
}

// Defer calls build for each subscription, and is the stream that it returns.
// State that build declares therefore belongs to one subscription. build runs after
// Subscribe has returned, so a hot source is joined late; to keep state in an operator,
// use operators.Process.
func Defer[T any](build func() Observable[T]) Observable[T] {
	check.NotNil("observable.Defer", "build", build != nil)
	return Observable[T](engine.Deferred(func(s *engine.Scope, out engine.Sink[T]) {
		engine.Source[T](build()).Must("observable.Defer", "the result of build").Into(s, out)
	}))
}
