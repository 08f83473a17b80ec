package engine

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/internal/sched"
)

// The contract suite tests the engine from outside. These are the orders of
// events that it cannot bring about.

// bench is a subscription whose queue the test holds.
type bench struct {
	sched.Real
	*Subscription
	fire func() // the last timer's function
}

func newBench(t *testing.T) *bench {
	b := new(bench)
	b.Subscription = open(sched.With(context.WithoutCancel(t.Context()), b))
	b.fuel = fuelPerJob
	return b
}

func (b *bench) Context() context.Context { return b.Real.Context() }

func (b *bench) AfterFunc(d time.Duration, f func()) sched.Timer {
	b.fire = f
	return time.AfterFunc(d, func() {})
}

// runJobs runs what is queued, and takes the queue back.
func (b *bench) runJobs() {
	b.work(owner)
	b.tryAcquire()
}

func TestPauseOvertakesAResumeThatIsQueued(t *testing.T) {
	b := newBench(t)
	s := b.root.Gated()
	s.SetPaused(true)
	s.WhenReady(func() {})
	s.SetPaused(false)
	assert.False(t, s.Ready())
	s.SetPaused(true)
	b.runJobs()
	assert.False(t, s.Ready())
}

func TestFiringOnItsWayIsIgnoredAfterASet(t *testing.T) {
	b := newBench(t)
	timer := b.root.NewTimer(func() { t.Error("it fired an hour early") })
	timer.Set(0)
	b.fire()
	timer.Set(time.Hour)
	b.runJobs()
	assert.True(t, timer.Pending())
	timer.Stop()
}

func TestNewValueDoesNotOvertakeAHeldOne(t *testing.T) {
	b := newBench(t)
	s := b.root.Gated()
	var got []int
	box := NewOutbox(s, Sink[int]{Next: func(v int) { got = append(got, v) }})
	s.SetPaused(true)
	s.WhenReady(func() { box.Next(2) }) // ahead of the outbox in the gate's line
	box.Next(1)
	s.SetPaused(false)
	b.runJobs()
	assert.Equal(t, []int{1, 2}, got)
}

func TestStoppedSourceLeavesTheLine(t *testing.T) {
	s := newBench(t).root.Gated()
	s.SetPaused(true)
	child := s.Child()
	child.WhenReady(func() {})
	assert.False(t, s.gate.line.Empty())
	child.Stop()
	assert.True(t, s.gate.line.Empty())
}
