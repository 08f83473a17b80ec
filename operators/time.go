package operators

import (
	"errors"
	"fmt"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/observable"
)

// ErrTimeout is matched by the error of [Timeout].
var ErrTimeout = errors.New("operators: timeout")

// delayLimit is how many values Delay holds.
const delayLimit = 1024

// Delay emits each value d after it came. The end is not delayed, but it waits
// behind the values. Delay holds up to 1,024 values, and then pauses its source.
//
//	src     -a-b#
//	result  ----a-(b#)
func Delay[T any](src observable.Observable[T], d time.Duration) observable.Observable[T] {
	in := source("operators.Delay", "src", src)
	check.AtLeast("operators.Delay", "d", d, 0)
	type stamped struct {
		value T
		came  time.Duration
	}
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		var early fifo.Ring[stamped]
		var timer *engine.Timer
		var ending error
		up, due := s.Decoupled(), engine.NewOutbox(s, out)
		due.Sent = func() { up.SetPaused(early.Len()+due.Len() >= delayLimit) }
		timer = s.NewTimer(func() {
			for now := sched.Now(); early.Len() > 0; due.Next(early.Pop().value) {
				if left := d - (now - early.Front().came); left > 0 {
					timer.Set(left)
					return
				}
			}
			if up.Stopped() {
				due.End(ending)
			}
		})
		in.Attach(up, func(v T) {
			if early.Push(stamped{v, sched.Now()}); early.Len() == 1 {
				timer.Set(d)
			}
			due.Sent()
		}, func(err error) {
			if ending = err; early.Len() == 0 {
				due.End(err)
			}
		})
	})
}

// Debounce emits a value once d has passed without a newer one. Completion
// releases the value that is waiting; an error discards it.
//
//	src     -a-b-----c|
//	result  ------b---(c|)
func Debounce[T any](src observable.Observable[T], d time.Duration) observable.Observable[T] {
	in := source("operators.Debounce", "src", src)
	check.AtLeast("operators.Debounce", "d", d, 0)
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		var waiting latest[T]
		up, settled := s.Child(), engine.NewOutbox(s, out)
		timer := up.NewTimer(func() { waiting.flush(settled.Next) })
		in.Attach(up, func(v T) {
			waiting.set(v)
			timer.Set(d)
		}, func(err error) {
			if err == nil {
				waiting.flush(settled.Next)
			}
			settled.End(err)
		})
	})
}

// Throttle emits a value, and then drops those that come within d of it.
//
//	src     -a-b-c-d-e|
//	result  -a---c---e|
func Throttle[T any](src observable.Observable[T], d time.Duration) observable.Observable[T] {
	check.AtLeast("operators.Throttle", "d", d, 0)
	return inline("operators.Throttle", src, func(out engine.Sink[T]) func(T) {
		var emitted latest[time.Duration]
		return func(v T) {
			if now := sched.Now(); !emitted.ok || now-emitted.value >= d {
				emitted.set(now)
				out.Next(v)
			}
		}
	})
}

// Sample emits the newest value every d, if one has come since the last time.
// The end discards a value that has not been sampled.
//
//	src     -ab------c---d|
//	result  ----b-------c-|
func Sample[T any](src observable.Observable[T], d time.Duration) observable.Observable[T] {
	in := source("operators.Sample", "src", src)
	check.AtLeast("operators.Sample", "d", d, 1)
	ticks := engine.Source[int](observable.Interval(d))
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		var newest latest[T]
		in.Attach(s.Child(), newest.set, out.End)
		ticks.Attach(s.Child().Shielded(), func(int) { newest.flush(out.Next) }, out.End)
	})
}

// Timeout fails with an error that matches [ErrTimeout] if d passes before the
// first value, or after any value, with no other event. Time does not count while
// a slow consumer has the stream paused, or while another subscriber or group holds
// up the [Share], Subject or [GroupBy] that the values come from.
//
//	src     -a-b------c|
//	result  -a-b---#
func Timeout[T any](src observable.Observable[T], d time.Duration) observable.Observable[T] {
	return watch("operators.Timeout", src, d, func(up *engine.Scope, end func(error)) {
		end(fmt.Errorf("%w: no value within %v%s", ErrTimeout, d, up.Whereabouts()))
	})
}

// UntilIdle is [Timeout] that completes instead of failing. Like [TakeUntil], it
// discards what the stages before it hold.
//
//	src     -a-b------c|
//	result  -a-b---|
//
// Put it first on a group of [GroupBy], to close the groups whose keys have gone quiet.
// That loses nothing: the key's next value opens a new group.
func UntilIdle[T any](src observable.Observable[T], d time.Duration) observable.Observable[T] {
	return watch("operators.UntilIdle", src, d, func(up *engine.Scope, end func(error)) {
		up.Cut(func() { end(nil) })
	})
}

// watch passes src on, and calls expire with its scope when it has been silent for d.
func watch[T any](fn string, src observable.Observable[T], d time.Duration, expire func(up *engine.Scope, end func(error))) observable.Observable[T] {
	in := source(fn, "src", src)
	check.AtLeast(fn, "d", d, 1)
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		var watchdog *engine.Watchdog
		up := s.Child()
		in.Attach(up, func(v T) {
			out.Next(v)
			if watchdog != nil {
				watchdog.Reset()
			}
		}, out.End)
		// Set after the source's timers, so that a value on the dot is in time.
		watchdog = up.NewWatchdog(d, func() { expire(up, out.End) })
	})
}
