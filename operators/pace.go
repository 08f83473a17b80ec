package operators

import (
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// Pace keeps values at least gap apart, by pausing src for that long after each. It
// holds nothing and drops nothing, and a quiet spell saves up no burst.
//
//	src     -ab--------cd-----|    gap 3
//	result  -a--b------c--d---|
//
// Most sources do not end while they are paused, so the end can come up to gap after
// the last value. A drain does not wait for that.
func Pace[T any](src observable.Observable[T], gap time.Duration) observable.Observable[T] {
	source("operators.Pace", "src", src)
	check.AtLeast("operators.Pace", "gap", gap, 0)
	if gap == 0 {
		return src
	}
	return Process(src, func(s *Stage[T]) Handlers[T] {
		resume := func() { s.SetPaused(false) }
		return Handlers[T]{End: s.End, Next: func(v T) {
			s.Emit(v)
			s.SetPaused(true)
			s.After(gap, resume)
		}}
	})
}

// ThrottleLatest is [Throttle] that also emits the last value of each period, when the
// period is over. That value begins another period. It is RxJS's throttleTime with
// leading and trailing set.
//
//	src     -abc-------de|        d 4
//	result  -a---c-----d---(e|)
//
// Completion waits for the value that is held back; an error discards it.
func ThrottleLatest[T any](src observable.Observable[T], d time.Duration) observable.Observable[T] {
	source("operators.ThrottleLatest", "src", src)
	check.AtLeast("operators.ThrottleLatest", "d", d, 0)
	if d == 0 {
		return src
	}
	return Process(src, func(s *Stage[T]) Handlers[T] {
		var held latest[T]
		var periodOver func()
		throttling, completed := false, false
		emit := func(v T) {
			throttling = true
			s.Emit(v)
			s.After(d, periodOver)
		}
		periodOver = func() {
			throttling = false
			held.flush(emit)
			if completed {
				s.End(nil)
			}
		}
		return Handlers[T]{
			Next: func(v T) {
				if throttling {
					held.set(v)
				} else {
					emit(v)
				}
			},
			End: func(err error) {
				completed = true
				if err != nil || !held.ok {
					s.End(err)
				}
			},
		}
	})
}

// RepeatEvery subscribes to src again, pause after each completion, for ever. An error
// ends it. A drain starts no new round, and does not wait for the pause.
//
//	src     -a-b|
//	result  -a-b----a-b----a-…    pause 3
func RepeatEvery[T any](src observable.Observable[T], pause time.Duration) observable.Observable[T] {
	in := source("operators.RepeatEvery", "src", src)
	check.AtLeast("operators.RepeatEvery", "pause", pause, 0)
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		var timer *engine.Timer
		roundEnded := func(err error) {
			if err != nil || s.Drains(engine.Live) {
				out.End(err)
			} else {
				timer.Set(pause)
			}
		}
		timer = s.NewTimer(func() {
			if s.Drains(engine.Live) {
				out.End(nil)
			} else {
				in.Attach(s.Child(), out.Next, roundEnded)
			}
		})
		s.OnDrain(func() {
			if timer.Pending() {
				out.End(nil)
			}
		})
		in.Attach(s.Child(), out.Next, roundEnded)
	})
}
