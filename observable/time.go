package observable

import (
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/sched"
)

// Timer emits the time once d has passed, and completes. Like [time.After], it
// fires at once if d is not positive.
func Timer(d time.Duration) Observable[time.Time] {
	return define(func(s *engine.Scope, out engine.Sink[time.Time]) {
		timer := s.NewTimer(func() { engine.Emit(s, out, engine.Accepted, []time.Time{time.Now()}) })
		timer.Set(d)
		s.OnDrain(func() {
			if s.Drains(engine.Finite) && timer.Pending() {
				out.End(nil)
			}
		})
	})
}

// Interval emits 0, 1, 2…, one every d, without drift. Like a [time.Ticker], it
// keeps one tick for a consumer that is paused and skips the rest; the numbers
// have no gaps.
func Interval(d time.Duration) Observable[int] {
	check.AtLeast("observable.Interval", "d", d, 1)
	return define(func(s *engine.Scope, out engine.Sink[int]) {
		var pump engine.Pump
		start, tick := sched.Now(), 0
		timer := s.NewTimer(pump.Wake)
		pump.Init(s, func() {
			if !s.Drains(engine.Live) && pump.Next() {
				out.Next(tick)
				tick++
				timer.Set(d - (sched.Now()-start)%d)
			}
		})
		timer.Set(d)
		s.OnDrain(func() { out.End(nil) })
	})
}
