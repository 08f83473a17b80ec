package engine

import "time"

// Watchdog calls a function once a given time has passed, on its scope's Clock,
// without a Reset. A scope has at most one.
type Watchdog struct {
	limit, since time.Duration
	expire       func()
	timer        *Timer
	pump         Pump
}

// NewWatchdog returns a Watchdog whose time starts now.
func (s *Scope) NewWatchdog(limit time.Duration, expire func()) *Watchdog {
	w := &Watchdog{limit: limit, expire: expire}
	s.stopwatch().watchdog = w
	w.timer = s.NewTimer(w.check)
	w.pump.Init(s, w.check)
	w.Reset()
	w.timer.Set(limit)
	return w
}

// Reset starts the time again. It leaves the timer alone, which keeps it cheap.
func (w *Watchdog) Reset() { w.since = w.pump.scope.Clock() }

// Stop ends the watch for good.
func (w *Watchdog) Stop() {
	w.timer.Stop()
	w.pump.Stop()
	w.pump.emit = func() {}
}

func (w *Watchdog) check() {
	s := w.pump.scope
	left := w.limit - (s.Clock() - w.since)
	if left <= 0 {
		w.expire()
	} else if g := s.watch.blocker(); g != nil {
		w.pump.await(g)
	} else {
		w.timer.Set(left)
	}
}
