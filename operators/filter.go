package operators

import (
	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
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

// FilterMap is [Map] and [Filter] in one step. It emits the result of f, and drops the
// values for which f returns false.
func FilterMap[T, R any](src observable.Observable[T], f func(T) (R, bool)) observable.Observable[R] {
	check.NotNil("operators.FilterMap", "f", f != nil)
	return inline("operators.FilterMap", src, func(out engine.Sink[R]) func(T) {
		return func(v T) {
			if r, keep := f(v); keep {
				out.Next(r)
			}
		}
	})
}

// Distinct drops a value whose key is among the last capacity keys seen. A
// duplicate counts as seeing its key again.
func Distinct[T any, K comparable](src observable.Observable[T], capacity int, key func(T) K) observable.Observable[T] {
	check.AtLeast("operators.Distinct", "capacity", capacity, 1)
	check.NotNil("operators.Distinct", "key", key != nil)
	return inline("operators.Distinct", src, func(out engine.Sink[T]) func(T) {
		seen := recent[K]{capacity: capacity, places: map[K]*fifo.Link[K]{}}
		return func(v T) {
			if seen.add(key(v)) {
				out.Next(v)
			}
		}
	})
}

// DistinctUntilChanged drops a value whose key equals that of the value before it.
func DistinctUntilChanged[T any, K comparable](src observable.Observable[T], key func(T) K) observable.Observable[T] {
	check.NotNil("operators.DistinctUntilChanged", "key", key != nil)
	return inline("operators.DistinctUntilChanged", src, func(out engine.Sink[T]) func(T) {
		var last K
		started := false
		return func(v T) {
			if k := key(v); !started || k != last {
				last, started = k, true
				out.Next(v)
			}
		}
	})
}

// recent is a set that forgets its least recently added key.
type recent[K comparable] struct {
	capacity int
	places   map[K]*fifo.Link[K]
	order    fifo.List[K]
}

func (r *recent[K]) add(k K) (isNew bool) {
	if !findable(k) {
		return true
	}
	place, seen := r.places[k]
	if !seen {
		if len(r.places) == r.capacity {
			delete(r.places, r.order.Pop())
		}
		place = &fifo.Link[K]{Value: k}
		r.places[k] = place
	}
	place.Remove()
	r.order.Push(place)
	return !seen
}
