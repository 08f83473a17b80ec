// Package virtual is the scheduler under testutil. It lives in a synctest
// bubble, and takes one step at a time, letting the bubble settle after each.
package virtual

import (
	"container/heap"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rebound-go/rebound/internal/sched"
)

// Scheduler is a sched.Scheduler whose steps are taken by Drive.
type Scheduler struct {
	ctx    context.Context
	cancel context.CancelFunc
	start  time.Time
	seed   uint64
	kick   chan struct{} // wakes Drive when a step is added

	mu      sync.Mutex
	steps   agenda
	tickets uint64
	rand    *rand.Rand
	stopped bool
	watched []func() string
}

// New returns a scheduler at time zero. With seed 0, steps that are due at one
// instant go in order of creation; any other seed shuffles them.
func New(seed uint64) *Scheduler {
	s := &Scheduler{
		start: time.Now(),
		seed:  seed,
		kick:  make(chan struct{}, 1),
		rand:  rand.New(rand.NewPCG(seed, 1)),
	}
	s.ctx, s.cancel = context.WithCancel(sched.With(context.Background(), s))
	return s
}

// Context implements sched.Scheduler.
func (s *Scheduler) Context() context.Context { return s.ctx }

// Cancel ends that context.
func (s *Scheduler) Cancel() { s.cancel() }

// Elapsed returns the virtual time since New.
func (s *Scheduler) Elapsed() time.Duration { return time.Since(s.start) }

// Go implements sched.Scheduler.
func (s *Scheduler) Go(f func()) { s.add(&step{f: f, cost: stepCost}, 0, s.rank(s.Ticket())) }

// AfterFunc implements sched.Scheduler.
func (s *Scheduler) AfterFunc(d time.Duration, f func()) sched.Timer {
	t := &timer{s, step{f: f, cost: timerCost}}
	t.Reset(d)
	return t
}

// OnDone implements sched.Scheduler. Functions that wait for one context run in
// the order in which they were registered.
func (s *Scheduler) OnDone(ctx context.Context, f func()) func() bool {
	rank := s.rank(s.Ticket())
	return context.AfterFunc(ctx, func() { s.add(&step{f: f, cost: stepCost}, 0, rank) })
}

// Rand implements sched.Scheduler.
func (s *Scheduler) Rand() float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rand.Float64()
}

// Ticket implements sched.Scheduler.
func (s *Scheduler) Ticket() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tickets++
	return s.tickets
}

// Rejoin implements sched.Scheduler.
func (s *Scheduler) Rejoin(ticket uint64) { <-s.turn(0, s.rank(ticket), stepCost) }

// Yield implements sched.Scheduler.
func (s *Scheduler) Yield() { <-s.turn(0, s.rank(s.Ticket()), yieldCost) }

// Watch implements sched.Scheduler.
func (s *Scheduler) Watch(describe func() string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watched = append(s.watched, describe)
}

// Stages returns the lines that the watched subscriptions have to say, each once.
func (s *Scheduler) Stages() (lines []string) {
	s.mu.Lock()
	watched := s.watched
	s.mu.Unlock()
	for _, describe := range slices.Backward(watched) {
		said := slices.Collect(strings.Lines(describe()))
		lines = append(slices.DeleteFunc(said, func(line string) bool { return slices.Contains(lines, line) }), lines...)
	}
	return lines
}

// After returns a channel that closes when all that is due within d has been done.
func (s *Scheduler) After(d time.Duration) <-chan struct{} {
	return s.turn(d, math.MaxUint64, stepCost)
}

// Timers returns when each timer that is still set is due.
func (s *Scheduler) Timers() []time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	var due []time.Duration
	for _, st := range s.steps {
		if st.f != nil {
			due = append(due, st.due)
		}
	}
	return due
}

// rank orders the steps of one instant.
func (s *Scheduler) rank(ticket uint64) uint64 {
	if s.seed == 0 {
		return ticket
	}
	var mixer rand.PCG
	mixer.Seed(s.seed, ticket)
	return mixer.Uint64() >> 1
}

func (s *Scheduler) turn(d time.Duration, rank uint64, cost int) <-chan struct{} {
	st := &step{release: make(chan struct{}), cost: cost}
	s.add(st, d, rank)
	return st.release
}

func (s *Scheduler) add(st *step, d time.Duration, rank uint64) {
	now := s.Elapsed()
	st.due, st.rank = now+min(max(d, 0), math.MaxInt64-now), rank
	s.mu.Lock()
	heap.Push(&s.steps, st)
	s.mu.Unlock()
	s.wake()
}

func (s *Scheduler) wake() {
	select {
	case s.kick <- struct{}{}:
	default:
	}
}

type timer struct {
	owner *Scheduler
	step
}

func (t *timer) Stop() bool {
	t.owner.mu.Lock()
	defer t.owner.mu.Unlock()
	if t.place == 0 {
		return false
	}
	heap.Remove(&t.owner.steps, t.place-1)
	return true
}

func (t *timer) Reset(d time.Duration) bool {
	wasSet := t.Stop()
	t.owner.add(&t.step, d, t.owner.rank(t.owner.Ticket()))
	return wasSet
}
