// Package monitor counts items, for retry.Monitor, and keeps a subscription's troubles.
package monitor

import (
	"sync"
	"time"

	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// Snapshot is retry.Snapshot, which is documented there.
type Snapshot struct {
	Queued, Running, Waiting           int
	Succeeded, GaveUp, Retries, Parked int64
	Oldest                             time.Duration
	SourceErr                          error
	CommitLag                          int64
}

// Counts is what a retry.Monitor embeds. It has no exported method, so that users see none.
type Counts struct {
	mu        sync.Mutex
	in        [phases]int64 // the items that are in each phase now, or that have ended in it
	retries   int64
	commitLag int64
	pending   fifo.List[time.Duration] // when each was accepted, the oldest first
	troubles  fifo.List[error]
	failure   error // of a subscription, since the latest began
}

func (c *Counts) counts() *Counts { return c }

// Of returns the counts of a *retry.Monitor, or nil for a nil one.
func Of[M any, P interface {
	*M
	counts() *Counts
}](m P) *Counts {
	if m == nil {
		return nil
	}
	return m.counts()
}

// Read returns the counts as they are now.
func Read(c *Counts) Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := Snapshot{
		Queued: int(c.in[Queued]), Running: int(c.in[Running]), Waiting: int(c.in[Waiting]),
		Succeeded: c.in[Succeeded], GaveUp: c.in[GaveUp], Parked: c.in[Parked],
		Retries: c.retries, SourceErr: c.failure, CommitLag: c.commitLag,
	}
	if !c.pending.Empty() {
		s.Oldest = sched.Now() - c.pending.Front()
	}
	if !c.troubles.Empty() {
		s.SourceErr = c.troubles.Front()
	}
	return s
}

// Phase is an item's state, as a Snapshot has it.
type Phase uint8

// The phases. Those from Succeeded on are final.
const (
	Queued Phase = iota
	Running
	Waiting
	Succeeded
	GaveUp
	Parked
	Gone // in any other way
	phases
)

// Entry is one item in the counts.
type Entry struct {
	phase Phase
	place fifo.Link[time.Duration]
}

// Add counts a new item, which was accepted at that time, in a phase. There must be Counts.
func (w *Watch) Add(e *Entry, in Phase, at time.Duration) {
	c := w.counts
	e.phase, e.place.Value = in, at
	c.mu.Lock()
	c.in[in]++
	c.pending.Push(&e.place)
	c.mu.Unlock()
}

// Move counts an item in another phase. retry says that it starts an attempt after a failure.
func (w *Watch) Move(e *Entry, to Phase, retry bool) {
	c := w.counts
	if c == nil || e.phase == to || e.phase >= Succeeded {
		return
	}
	c.mu.Lock()
	c.in[e.phase]--
	c.in[to]++
	e.phase = to
	if to >= Succeeded {
		e.place.Remove()
	}
	if retry {
		c.retries++
	}
	c.mu.Unlock()
}
