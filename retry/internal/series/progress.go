package series

import (
	"time"

	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// Progress is retry.Progress, which is documented there.
type Progress struct {
	Attempts int
	Since    time.Time
	Due      time.Time
	Previous time.Duration
}

// Save returns the progress of an item that is to be parked for delay.
func (it *Item) Save(delay time.Duration) Progress {
	s, now := &it.series, time.Now().Round(0) // Only the wall clock means anything to another process.
	p := Progress{Attempts: int(s.charged), Due: now.Add(delay), Previous: s.previous}
	if it.HasFailed() {
		p.Since = now.Add(-s.elapsed())
	}
	return p
}

// Restore takes up the progress of an item that was parked, and returns the time until it is due.
func (it *Item) Restore(p Progress) time.Duration {
	s := &it.series
	s.attempts = count(min(max(p.Attempts, 0), 1<<30))
	s.charged, s.previous, s.delayed, s.since = s.attempts, max(p.Previous, 0), true, sched.Now()
	if !p.Since.IsZero() {
		s.past = guard.ExcusedFailure
		s.since -= min(max(time.Since(p.Since), 0), guard.Forever/2)
	}
	if s.attempts > 0 {
		s.past = guard.ChargedFailure
	}
	return time.Until(p.Due)
}
