package engine

import (
	"slices"
	"time"

	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// Clock reads a clock that runs only while values could reach s. It stands still
// while s is paused, and while others hold up a source that s shares with them.
// Only differences mean anything.
func (s *Scope) Clock() time.Duration {
	s.sub.timed = true
	return s.stopwatch().read(sched.Now())
}

// OnStarved has f told whenever others begin or cease to hold up the sources of s. It
// must not run user code.
func (s *Scope) OnStarved(f func(starved bool)) {
	s.sub.timed = true
	s.stopwatch().onStarved = f
}

// NeedsSupply reports whether anything in the subscription depends on ReportSupply.
func (s *Scope) NeedsSupply() bool { return s.sub.timed }

// stopwatch is the clock of one scope.
type stopwatch struct {
	gate             gate // below the scope's own, and closed while the scope is starved
	starved, lagging int  // the sources under the scope that report each Supply
	feed             *Feed
	offset           time.Duration
	watchdog         *Watchdog
	stage            *stage           // set in the scope of a named one
	wait             fifo.Link[int64] // in the waits of the next named stage
	onStarved        func(bool)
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
	// Flowing means that it gets the values as they come.
	Flowing Supply = iota
	// Starved means that it has had every value, and others hold up the source.
	Starved
	// Lagging means that it has values to take, and is paused.
	Lagging
)

// ReportSupply tells the clocks downstream of s that its source has gone from one
// state to another. A clock with a lagging source behind it runs on, since the
// fault is in its own pipeline.
func (s *Scope) ReportSupply(from, to Supply) {
	for ; s != nil; s = s.parent {
		w := s.stopwatch()
		was := w.isStarved()
		w.count(from, -1)
		w.count(to, +1)
		if now := w.isStarved(); now != was {
			w.gate.request(s.sub, now)
			if w.onStarved != nil {
				w.onStarved(now)
			}
		}
		if s.reach == Nearby {
			return
		}
	}
}

func (w *stopwatch) isStarved() bool { return w.starved > 0 && w.lagging == 0 }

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
	followers []*Scope
}

// NewFeed returns a Feed for the source that runs in the given scope.
func NewFeed(source *Scope) Feed { return Feed{source: source} }

// Link has the scopes from reader up to top follow the feed.
func (f *Feed) Link(reader, top *Scope) {
	was := f.waiting
	f.SetWaiting(false)
	f.followers = slices.DeleteFunc(f.followers, func(s *Scope) bool { return s.stopped })
	for s := reader; s != nil && s != top.parent && s.stopwatch().feed == nil; s = s.parent {
		s.watch.feed = f
		f.followers = append(f.followers, s)
	}
	f.SetWaiting(was)
}

// SetWaiting says whether the group's reader is ready and has nothing to read.
func (f *Feed) SetWaiting(waiting bool) {
	if f.waiting == waiting {
		return
	}
	for _, s := range f.followers {
		w := s.watch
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
