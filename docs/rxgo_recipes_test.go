package docs_test

// These are the recipes of rxgo.md, for the RxGo operators that Rebound does not have.

import (
	"time"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
)

// contains stops the source at the first match.
func contains[T any](src observable.Observable[T], match func(T) bool) observable.Observable[bool] {
	found := operators.Map(operators.Take(operators.Filter(src, match), 1), func(T) bool { return true })
	return operators.DefaultIfEmpty(found, false)
}

func average(src observable.Observable[float64]) observable.Observable[float64] {
	type total struct{ sum, count float64 }
	totals := operators.Scan(src, total{}, func(t total, v float64) total { return total{t.sum + v, t.count + 1} })
	return operators.Map(operators.TakeLast(totals, 1), func(t total) float64 { return t.sum / t.count })
}

// toMap keeps its map inside Process, so that each subscription has its own.
func toMap[T any, K comparable](src observable.Observable[T], key func(T) K) observable.Observable[map[K]T] {
	return operators.Process(src, func(s *operators.Stage[map[K]T]) operators.Handlers[T] {
		all := map[K]T{}
		return operators.Handlers[T]{
			Next: func(v T) { all[key(v)] = v },
			End: func(err error) {
				if err == nil {
					s.Emit(all)
				}
				s.End(err)
			},
		}
	})
}

// gaps gives the time between values.
func gaps[T any](src observable.Observable[T]) observable.Observable[time.Duration] {
	return operators.Process(src, func(s *operators.Stage[time.Duration]) operators.Handlers[T] {
		last := time.Now()
		return operators.Handlers[T]{Next: func(T) {
			gap := time.Since(last)
			last = last.Add(gap)
			s.Emit(gap)
		}}
	})
}

// poll subscribes to src, and again a pause after each completion.
func poll[T any](src observable.Observable[T], pause time.Duration, times int) observable.Observable[T] {
	later := operators.ConcatMap(observable.Timer(pause), func(time.Time) observable.Observable[T] { return src })
	return operators.Concat(src, operators.Repeat(later, times-1))
}

// sampleOn gives the latest value of src whenever trigger emits, if a new one has
// come. It ends when either stream does.
func sampleOn[T, U any](src observable.Observable[T], trigger observable.Observable[U]) observable.Observable[T] {
	type event struct {
		value      T
		fresh, end bool
	}
	end := observable.Just(event{end: true})
	values := operators.Map(src, func(v T) event { return event{value: v, fresh: true} })
	ticks := operators.Map(trigger, func(U) event { return event{} })
	events := operators.Merge(operators.Concat(values, end), operators.Concat(ticks, end))
	return operators.Process(events, func(s *operators.Stage[T]) operators.Handlers[event] {
		var latest event
		return operators.Handlers[event]{Next: func(e event) {
			if e.end {
				s.End(nil)
			} else if !e.fresh && latest.fresh {
				s.Emit(latest.value)
			}
			latest = e
		}}
	})
}

// inSequence puts values that are numbered from first back in order.
func inSequence[T any](src observable.Observable[T], first int, number func(T) int) observable.Observable[T] {
	return operators.Process(src, func(s *operators.Stage[T]) operators.Handlers[T] {
		early, next := map[int]T{}, first
		return operators.Handlers[T]{Next: func(v T) {
			early[number(v)] = v
			for v, ok := early[next]; ok; v, ok = early[next] {
				delete(early, next)
				next++
				s.Emit(v)
			}
		}}
	})
}
