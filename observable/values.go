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
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		var pump engine.Pump
		rest := values
		pump.Start(s, func() {
			for s.Step() {
				if len(rest) == 0 {
					out.End(nil)
					return
				}
				v := rest[0]
				rest = rest[1:]
				out.Next(v)
			}
			pump.Suspend()
		})
	})
}

// Range emits count integers, from start upwards, and completes.
func Range(start, count int) Observable[int] {
	check.AtLeast("observable.Range", "count", count, 0)
	check.That(count == 0 || start <= math.MaxInt-(count-1), "observable.Range", "start + count overflows an int")
	return define(func(s *engine.Scope, out engine.Sink[int]) {
		var pump engine.Pump
		sent := 0
		pump.Start(s, func() {
			i := sent // a local, so that the loop writes no memory of its own
			for ; s.Step(); i++ {
				if i == count {
					out.End(nil)
					return
				}
				out.Next(start + i)
			}
			sent = i
			pump.Suspend()
		})
	})
}

// Empty completes without a value.
func Empty[T any]() Observable[T] {
	return define(func(s *engine.Scope, out engine.Sink[T]) { engine.End(s, out, nil) })
}

// Never emits nothing and never ends.
func Never[T any]() Observable[T] {
	return define(func(*engine.Scope, engine.Sink[T]) {})
}

// Fail ends with err, without a value.
func Fail[T any](err error) Observable[T] {
	check.NotNil("observable.Fail", "err", err != nil)
	return define(func(s *engine.Scope, out engine.Sink[T]) { engine.End(s, out, err) })
}

// Defer calls build for each subscription, and is the stream that it returns.
// State that build declares therefore belongs to one subscription.
func Defer[T any](build func() Observable[T]) Observable[T] {
	check.NotNil("observable.Defer", "build", build != nil)
	start := func(s *engine.Scope, out engine.Sink[T]) {
		engine.Source[T](build()).Must("observable.Defer", "the result of build").Into(s, out)
	}
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		if s.Spend() {
			start(s, out)
		} else {
			s.Post(func() { start(s, out) })
		}
	})
}
