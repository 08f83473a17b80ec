package guard

import (
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/sched"
)

// DefaultCooldown is the time between tries at a service that may be down.
var DefaultCooldown = backoff.Jitter(backoff.Exponential(time.Second, 30*time.Second), 0.2)

// Alarm is the one timer of a guard, which uses it under its lock.
type Alarm struct{ timer sched.Timer }

// Set has ring called after d, in place of any earlier setting.
func (a *Alarm) Set(clock sched.Scheduler, d time.Duration, ring func()) {
	a.Stop()
	a.timer = clock.AfterFunc(d, ring)
}

// Stop unsets the alarm.
func (a *Alarm) Stop() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}

// Timeline reads the time for a guard, under its lock.
type Timeline struct {
	used    bool
	seen    time.Duration
	virtual sched.Scheduler // the latest that was not the real one
}

// Read also reports whether the time has begun anew, as it does when the guard passes
// from one test's virtual clock to another's. The guard's earlier readings then mean nothing.
func (l *Timeline) Read(clock sched.Scheduler) (now time.Duration, anew bool) {
	now = sched.Now()
	anew = !l.used || now < l.seen
	if _, isReal := clock.(sched.Real); !isReal && clock != l.virtual {
		anew, l.virtual = anew || l.virtual != nil, clock
	}
	l.used, l.seen = true, now
	return now, anew
}
