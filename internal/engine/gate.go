package engine

import (
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// gate pauses the sources behind it. They are not told: each looks at its chain
// of gates before a value, and lines up at a closed one. So a pause costs the
// same however many sources there are, and they resume in turn.
type gate struct {
	closed  bool
	opening bool // a job is queued that will open it
	parent  *gate
	line    fifo.List[*Pump]

	// The gate's clock stands still while it or a parent is closed. A gate keeps
	// one only from the first time that it is read.
	timed bool
	mark  time.Duration // closed: the reading; open: the lag behind the parent
	// closedAt tells other goroutines when a gate with a clock closed. It is 0 while open.
	closedAt atomic.Int64
}

// SetPaused pauses s at once, or resumes it: in a later job, if sources are lined
// up. s must come from Gated or Decoupled.
func (s *Scope) SetPaused(paused bool) {
	if !s.stopped && (paused || s.gate.closed) {
		s.gate.request(s.sub, paused)
	}
}

// ResumeNow is SetPaused(false) that serves the sources before it returns. Call it only
// where a source could be started.
func (s *Scope) ResumeNow() { s.gate.open() }

// Ready reports whether a value may be sent downstream now.
func (s *Scope) Ready() bool { return s.gate.blocker() == nil && !s.Stopped() }

// OthersResume reports whether s has been resumed along with sources that have yet to hear of it.
func (s *Scope) OthersResume() bool {
	for g := s.gate; g != nil; g = g.parent {
		if !g.closed && !g.line.Empty() {
			return true
		}
	}
	return false
}

// step is Ready for a source that emits in a loop: it also spends fuel.
func (s *Scope) step() bool {
	u := s.sub
	u.fuel--
	return u.fuel >= 0 && s.gate.blocker() == nil && !s.stopped && !u.cancelled.Load()
}

func (g *gate) request(u *Subscription, closed bool) {
	switch {
	case closed || g.line.Empty():
		g.opening = false
		g.set(closed)
	case g.closed && !g.opening:
		g.opening = true
		u.jobs.Push(g)
	}
}

func (g *gate) blocker() *gate {
	for g != nil && !g.closed {
		g = g.parent
	}
	return g
}

func (g *gate) run() {
	if g.opening {
		g.open()
	}
}

func (g *gate) open() {
	g.opening = false
	g.set(false)
	for !g.closed && !g.line.Empty() {
		g.line.Pop().run()
	}
}

func (g *gate) set(closed bool) {
	if g.timed && g.closed != closed {
		g.turnClock(closed)
	}
	g.closed = closed
}

func (g *gate) turnClock(closed bool) {
	now := sched.Now()
	g.mark = g.parent.clock(now) - g.mark
	if !closed {
		now = 0
	}
	g.closedAt.Store(int64(now))
}

// closedSince tells any goroutine whether g or a parent is closed, and since when.
func (g *gate) closedSince() (at int64, closed bool) {
	for ; g != nil; g = g.parent {
		if t := g.closedAt.Load(); t != 0 && (!closed || t < at) {
			at, closed = t, true
		}
	}
	return at, closed
}

func (g *gate) clock(now time.Duration) time.Duration {
	if g == nil {
		return now
	}
	if !g.timed {
		g.timed = true
		g.parent.clock(now)
		if g.closed {
			g.closedAt.Store(int64(now))
		}
	}
	if g.closed {
		return g.mark
	}
	return g.parent.clock(now) - g.mark
}
