package consumer

import (
	"context"
	"slices"
	"time"

	"github.com/rebound-go/rebound/internal/after"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// Member is one subscription's place in the group of a [Log]. It is safe for
// concurrent use, and only AwaitRoom and Revoke block.
type Member[M any] struct {
	log     Log[M]
	s       *session[M]
	inspect func(M) (size int, unfit error)
	sweeper *engine.Timer // touched only on the subscription's queue
	window  int           // the most that a partition of fresh messages has in the stage

	mu         after.Mutex
	partitions []*Partition[M]
	ready      fifo.List[*Partition[M]] // those with a backlog and room in the stage, in turn
	backlog    int                      // messages that the stage has not seen
	bytes      int                      // of all that is held
	early      int                      // those of them that wait in a partition whose front is not due
	full       int                      // partitions that are at a limit
	awoken     bool                     // the feed will look at ready
	waiters    []chan struct{}          // calls of AwaitRoom, for a token when a partition gets room
	sweeps     sweeps
}

// Assign gives the member a partition. A partition that is revoked and comes back needs a
// new call, so that work from before the revocation cannot move its position. name tells
// it from the member's other partitions, and appears in logs.
//
// setPaused stops and resumes fetching from the partition. It must be quick, and must
// not call the Member or the Partition. Messages that come in spite of it are kept.
func (m *Member[M]) Assign(name string, setPaused func(paused bool)) *Partition[M] {
	p := &Partition[M]{member: m, name: name, setPaused: setPaused, idle: make(chan struct{})}
	p.window = m.window
	p.turn.Value = p
	m.mu.Lock()
	defer m.mu.Unlock()
	m.partitions = append(m.partitions, p)
	return p
}

// Revoke takes partitions away from the member. It cancels their attempts and waits, and
// resumes those that were paused. It returns nil when their handlers have returned, so
// that [Partition.Finished] is final, or an error when ctx ends before that.
func (m *Member[M]) Revoke(ctx context.Context, partitions ...*Partition[M]) error {
	m.remove(partitions)
	clock := m.s.scope.Scheduler()
	defer clock.Rejoin(clock.Ticket())
	for _, p := range partitions {
		select {
		case <-p.idle:
		case <-m.s.idle:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (m *Member[M]) remove(partitions []*Partition[M]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range partitions {
		p.revoke()
	}
	m.partitions = slices.DeleteFunc(m.partitions, func(p *Partition[M]) bool { return p.revoked })
	m.reviewAll()
	m.wake()
}

// graceStep is how long full partitions have for each tenth of the way to having room.
const graceStep = 20 * time.Millisecond

// AwaitRoom keeps the partitions to their limits. Call it between fetches. It
// returns when each partition has room or is paused, which takes a fifth of a second
// at most. A pause throws away what a client has fetched ahead, so it first waits
// for partitions that are quickly making room. A paused one resumes by itself.
func (m *Member[M]) AwaitRoom(ctx context.Context) {
	excess := m.excess()
	if excess == 0 {
		return
	}
	woken := make(chan struct{}, 1)
	defer m.watch(woken)()
	clock := m.s.scope.Scheduler()
	timer := clock.AfterFunc(graceStep, func() { signal(woken) })
	defer timer.Stop()

	stride := excess/10 + 1
	goal, deadline := excess-stride, sched.Now()+graceStep
	for excess = m.excess(); excess > 0 && ctx.Err() == nil; excess = m.excess() {
		if now := sched.Now(); now >= deadline {
			if excess > goal {
				m.pauseFull()
				return
			}
			goal, deadline = goal-stride, now+graceStep
		}
		timer.Reset(deadline - sched.Now())
		ticket := clock.Ticket()
		select {
		case <-woken:
		case <-ctx.Done():
		}
		clock.Rejoin(ticket)
	}
}

// watch has woken signalled whenever a full partition gets room, until stop is called.
func (m *Member[M]) watch(woken chan struct{}) (stop func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiters = append(m.waiters, woken)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.waiters = slices.DeleteFunc(m.waiters, func(other chan struct{}) bool { return other == woken })
	}
}

// excess counts the messages that must finish before no partition that is still
// being fetched is full.
func (m *Member[M]) excess() (messages int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.partitions {
		if !p.paused {
			messages += p.excess()
		}
	}
	return messages
}

func (m *Member[M]) pauseFull() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.partitions {
		if p.excess() > 0 {
			p.pause(true)
		}
	}
}

func (m *Member[M]) reviewAll() {
	for _, p := range m.partitions {
		p.review()
	}
}

// wake has the feed look at the partitions. The caller holds the lock.
func (m *Member[M]) wake() {
	if !m.awoken {
		m.awoken = true
		m.s.feed.Send(m.s.feed.pump.Wake)
	}
}

// signal leaves a token in ch, unless it has one.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
