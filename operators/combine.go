package operators

import (
	"slices"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/hub"
	"github.com/rebound-go/rebound/observable"
)

// Zip emits f of the first values of a and b, then of the second values, and so
// on. It reads up to 64 values ahead on the faster side, and completes when a
// source that has completed has none left.
//
//	a       -1-2|
//	b       --x---y-z|
//	result  --p---(q|)
func Zip[A, B, R any](a observable.Observable[A], b observable.Observable[B], f func(A, B) R) observable.Observable[R] {
	inA, inB := pair("operators.Zip", a, b, f)
	return define(func(s *engine.Scope, out engine.Sink[R]) {
		left, right := &zipSide[A]{scope: s.Gated()}, &zipSide[B]{scope: s.Gated()}
		step := func(err error) {
			if left.held.Len() > 0 && right.held.Len() > 0 {
				out.Next(f(left.pop(), right.pop()))
			}
			if err != nil || left.spent() || right.spent() {
				out.End(err)
			}
		}
		left.attach(inA, step)
		right.attach(inB, step)
	})
}

type zipSide[T any] struct {
	scope *engine.Scope
	held  fifo.Ring[T]
}

func (z *zipSide[T]) attach(in engine.Source[T], step func(error)) {
	in.Attach(z.scope, func(v T) {
		z.held.Push(v)
		z.scope.SetPaused(z.held.Len() >= readAhead)
		step(nil)
	}, step)
}

func (z *zipSide[T]) pop() T {
	z.scope.SetPaused(false)
	return z.held.Pop()
}

func (z *zipSide[T]) spent() bool { return z.scope.Stopped() && z.held.Len() == 0 }

// CombineLatest emits f of the latest values of a and b whenever either emits,
// once both have. It completes when both have.
//
//	a       -1---2---|
//	b       ---x---y|
//	result  ---p-q-r-|
func CombineLatest[A, B, R any](a observable.Observable[A], b observable.Observable[B], f func(A, B) R) observable.Observable[R] {
	inA, inB := pair("operators.CombineLatest", a, b, f)
	return define(func(s *engine.Scope, out engine.Sink[R]) {
		var left latest[A]
		var right latest[B]
		end := afterAll(2, out.End)
		inA.Attach(s.Child(), func(v A) {
			if left.set(v); right.ok {
				out.Next(f(v, right.value))
			}
		}, end)
		inB.Attach(s.Child(), func(v B) {
			if right.set(v); left.ok {
				out.Next(f(left.value, v))
			}
		}, end)
	})
}

// CombineLatestAll is [CombineLatest] for any number of sources of one type. It emits
// their latest values, in the order of the sources, in a slice that is the receiver's to
// keep. With no sources it completes.
func CombineLatestAll[T any](sources ...observable.Observable[T]) observable.Observable[[]T] {
	ins := each("operators.CombineLatestAll", sources)
	if len(ins) == 0 {
		return observable.Empty[[]T]()
	}
	return define(func(s *engine.Scope, out engine.Sink[[]T]) {
		values, silent := make([]T, len(ins)), len(ins)
		end := afterAll(len(ins), out.End)
		for i, in := range ins {
			heard := false
			in.Attach(s.Child(), func(v T) {
				values[i] = v
				if !heard {
					heard = true
					silent--
				}
				if silent == 0 {
					out.Next(slices.Clone(values))
				}
			}, end)
		}
	})
}

// WithLatestFrom emits f of each value of a and the latest value of b. It drops
// the values of a that come before b has one, but a value that b replays comes first.
// b is never paused or drained, and its completion changes nothing.
//
//	a       -1---2---3|
//	b       ---x--y|
//	result  -----p---q|
func WithLatestFrom[A, B, R any](a observable.Observable[A], b observable.Observable[B], f func(A, B) R) observable.Observable[R] {
	inA, inB := pair("operators.WithLatestFrom", a, b, f)
	return define(func(s *engine.Scope, out engine.Sink[R]) {
		var right latest[B]
		side := s.Decoupled().Shielded()
		inB.Attach(side, right.set, func(err error) {
			if err != nil {
				out.End(err)
			}
		})
		inA.Attach(hub.AfterReplay(s, side), func(v A) {
			if right.ok {
				out.Next(f(v, right.value))
			}
		}, out.End)
	})
}

func pair[A, B, R any](fn string, a observable.Observable[A], b observable.Observable[B], f func(A, B) R) (engine.Source[A], engine.Source[B]) {
	check.NotNil(fn, "f", f != nil)
	return source(fn, "a", a), source(fn, "b", b)
}
