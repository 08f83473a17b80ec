package operators

import (
	"slices"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// Concat subscribes to each source when the one before has completed.
//
//	first   -a-b|
//	second      --c|
//	result  -a-b--c|
func Concat[T any](sources ...observable.Observable[T]) observable.Observable[T] {
	ins := each("operators.Concat", sources)
	return sequence(len(ins), engine.Finite, func(i int) engine.Source[T] { return ins[i] })
}

// StartWith emits values, and then those of src. Unlike [Concat], it subscribes to src
// at once and pauses it meanwhile, so it misses nothing of a hot source. A drain does
// not cut the values short.
func StartWith[T any](src observable.Observable[T], values ...T) observable.Observable[T] {
	in := source("operators.StartWith", "src", src)
	values = slices.Clone(values)
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		var end latest[error]
		up, started := s.Gated(), false
		up.SetPaused(true)
		in.Attach(up, out.Next, func(err error) {
			end.set(err)
			if started {
				end.flush(out.End)
			}
		})
		engine.Emit(s, engine.Sink[T]{Next: out.Next, End: func(error) {
			started = true
			end.flush(out.End)
			up.ResumeNow()
		}}, engine.Accepted, values)
	})
}

// Repeat subscribes to src again each time it completes, for times
// subscriptions in all. An error ends it.
func Repeat[T any](src observable.Observable[T], times int) observable.Observable[T] {
	in := source("operators.Repeat", "src", src)
	check.AtLeast("operators.Repeat", "times", times, 0)
	return sequence(times, engine.Live, func(int) engine.Source[T] { return in })
}

// sequence runs n sources in turn. A drain that ends the given kind starts no later one.
func sequence[T any](n int, kind engine.Kind, nth func(int) engine.Source[T]) observable.Observable[T] {
	if n == 0 {
		return observable.Empty[T]()
	}
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		started, ended, looping := 0, 0, false
		var advance func()
		onEnd := func(err error) {
			if err != nil || s.Drains(kind) {
				out.End(err)
			} else if ended++; !looping {
				advance()
			}
		}
		// A source that ends at once returns to this loop, so the stack stays flat.
		advance = func() {
			for looping = true; started == ended && !s.Stopped(); {
				if started++; started == n {
					// The last one takes over the scope, so a stream that
					// ends by concatenating itself does not grow.
					nth(n-1).Into(s, out)
				} else {
					nth(started-1).Attach(s.Child(), out.Next, onEnd)
				}
			}
			looping = false
		}
		advance()
	})
}

// Merge emits the values of all sources as they come. It completes when all
// have, and fails when one does.
//
//	first   -a---b|
//	second  ---c---d|
//	result  -a-c-b-d|
func Merge[T any](sources ...observable.Observable[T]) observable.Observable[T] {
	ins := each("operators.Merge", sources)
	if len(ins) == 0 {
		return observable.Empty[T]()
	}
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		end := afterAll(len(ins), out.End)
		for _, in := range ins {
			in.Attach(s.Child(), out.Next, end)
		}
	})
}

// Race follows the first source to emit or to end, and cancels the others. With
// no sources it completes.
//
//	first   ---a-b|
//	second  -c---d-|
//	result  -c---d-|
func Race[T any](sources ...observable.Observable[T]) observable.Observable[T] {
	ins := each("operators.Race", sources)
	if len(ins) == 0 {
		return observable.Empty[T]()
	}
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		rivals := make([]*engine.Scope, len(ins))
		for i := range rivals {
			rivals[i] = s.Child()
		}
		// A drain ends idle sources at once, and that must not cut off one that holds values.
		running := len(ins)
		end := func(err error) {
			running--
			if err != nil || rivals == nil || running == 0 || !s.Drains(engine.Live) {
				out.End(err)
			}
		}
		for i, mine := range rivals {
			next := func(v T) {
				for _, rival := range rivals {
					if rival != mine {
						rival.Stop()
					}
				}
				rivals = nil
				out.Next(v)
			}
			ins[i].Attach(mine, next, end)
		}
	})
}

func each[T any](fn string, sources []observable.Observable[T]) []engine.Source[T] {
	ins := make([]engine.Source[T], len(sources))
	for i, src := range sources {
		ins[i] = source(fn, "one of sources", src)
	}
	return ins
}

// afterAll returns an end for n sources: it passes on the first error, or the last completion.
func afterAll(n int, end func(error)) func(error) {
	return func(err error) {
		if n--; err != nil || n == 0 {
			end(err)
		}
	}
}
