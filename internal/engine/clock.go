package engine

import (
	"time"

	"github.com/rebound-go/rebound/internal/sched"
)

// Clock reads a clock that runs only while values could reach s. It stands still
// while s is paused, and while others hold up a source that s shares with them.
// Only differences mean anything.
func (s *Scope) Clock() time.Duration { return s.stopwatch().read(sched.Now()) }

// stopwatch is the clock of one scope.
type stopwatch struct {
	gate             gate // below the scope's own, and closed while the scope is starved
	starved, lagging int  // the sources under the scope that report each Supply
	feed             *Feed
	offset           time.Duration
	watchdog         *Watchdog
}

func (s *Scope) stopwatch() *stopwatch {
	if s.watch == nil {
		s.watch = &stopwatch{gate: gate{parent: s.gate}}
	}
	return s.watch
}

func (w *stopwatch) followsFeed() bool { return w.feed != nil && w.feed.waiting }

func (w *stopwatch) read(now time.Duration) time.Duration {
	own := w.gate.clock(now)
	if w.followsFeed() {
		return w.feed.source.stopwatch().read(now) - w.offset
	}
	return own - w.offset
}

// blocker returns the gate that has stopped the clock, or nil.
func (w *stopwatch) blocker() *gate {
	if w.followsFeed() {
		return w.feed.source.stopwatch().blocker()
	}
	return w.gate.blocker()
}

// Supply is the state of one subscriber of a source that has several.
type Supply uint8

const (
	// Flowing means that nobody holds up the source.
	Flowing Supply = iota
	// Starved means that it has had every value, and others hold up the source.
	Starved
	// Lagging means that it is among those who hold up the source.
	Lagging
)

// ReportSupply tells the clocks downstream of s that its source has gone from one
// state to another. A clock with a lagging source behind it runs on, since the
// fault is in its own pipeline.
func (s *Scope) ReportSupply(from, to Supply) {
	for ; s != nil; s = s.parent {
		w := s.stopwatch()
		w.count(from, -1)
		w.count(to, +1)
		w.gate.request(s.sub, w.starved > 0 && w.lagging == 0)
		if s.shield == Finite {
			return
		}
	}
}

func (w *stopwatch) count(state Supply, change int) {
	switch state {
	case Starved:
		w.starved += change
	case Lagging:
		w.lagging += change
	}
}

// Feed links the clocks of one group to the source that all groups share. While
// the group waits for a value, they follow the source's clock. So a pause of the
// source costs the same for any number of groups.
type Feed struct {
	source    *Scope
	waiting   bool
	followers []*stopwatch
}

// Link has the scopes from reader up to top follow the clock of source. The feed
// must not be waiting.
func (f *Feed) Link(source, reader, top *Scope) {
	for _, w := range f.followers {
		w.feed = nil
	}
	f.source, f.followers = source, f.followers[:0]
	for s := reader; s != nil && s != top.parent; s = s.parent {
		w := s.stopwatch()
		w.feed = f
		f.followers = append(f.followers, w)
	}
}

// SetWaiting says whether the group's reader is ready and has nothing to read.
func (f *Feed) SetWaiting(waiting bool) {
	if f.waiting == waiting {
		return
	}
	for _, w := range f.followers {
		if !w.gate.timed {
			continue
		}
		now := sched.Now()
		jump := f.source.stopwatch().read(now) - w.gate.clock(now)
		if !waiting {
			jump = -jump
		}
		w.offset += jump
		if w.watchdog != nil {
			w.watchdog.pump.recall()
		}
	}
	f.waiting = waiting
}
