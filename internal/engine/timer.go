package engine

import (
	"time"

	"github.com/rebound-go/rebound/internal/sched"
)

// Timer calls a function on the queue after a delay. It stops with its scope.
type Timer struct {
	scope        *Scope
	fire         func()
	inner        sched.Timer
	since, delay time.Duration
	tie          Tie // linked while the timer is set
}

// JobTime is sched.Now, read once in a job. It suits a note on each of many values.
func (s *Scope) JobTime() time.Duration {
	u := s.sub
	if !u.hasNow {
		u.now, u.hasNow = sched.Now(), true
	}
	return u.now
}

// NewTimer returns a Timer that is not yet set.
func (s *Scope) NewTimer(fire func()) *Timer { return &Timer{scope: s, fire: fire} }

// Set has the timer fire after d, in place of any earlier setting.
func (t *Timer) Set(d time.Duration) {
	s := t.scope
	if s.stopped {
		return
	}
	s.Own(&t.tie, t)
	t.since, t.delay = sched.Now(), d
	if t.inner == nil {
		t.inner = s.sub.sched.AfterFunc(d, func() { s.sub.deliver(t, owner) })
	} else {
		t.inner.Reset(d)
	}
}

// Pending reports whether the timer is set and has yet to fire.
func (t *Timer) Pending() bool { return t.tie.Linked() }

// Stop unsets the timer.
func (t *Timer) Stop() {
	t.tie.Remove()
	if t.inner != nil {
		t.inner.Stop()
	}
}

// run ignores a firing that was on its way when the timer was stopped or set anew.
func (t *Timer) run() {
	if t.Pending() && sched.Now()-t.since >= t.delay {
		t.tie.Remove()
		t.scope.sub.current = t.scope
		t.fire()
	}
}
