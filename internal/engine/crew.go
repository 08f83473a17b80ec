package engine

import (
	"sync"

	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// crew is the goroutines that run a subscription's tasks. A new goroutine costs
// more than a short task does, so one that has finished takes the next task that
// waits. None ever idles, and no task waits for another: while any is unclaimed,
// a new goroutine is on its way to it.
type crew struct {
	sched     sched.Scheduler
	newcomer  func() // work, bound once
	mu        sync.Mutex
	unclaimed fifo.Ring[*Task]
	onItsWay  bool
}

func (c *crew) add(t *Task) {
	if c.newcomer == nil {
		c.sched, c.newcomer = t.scope.sub.sched, c.work
	}
	c.mu.Lock()
	c.unclaimed.Push(t)
	c.unlockAndCall()
}

// claim returns the oldest unclaimed task, or nil.
func (c *crew) claim(newcomer bool) (t *Task) {
	c.mu.Lock()
	c.onItsWay = c.onItsWay && !newcomer
	if c.unclaimed.Len() > 0 {
		t = c.unclaimed.Pop()
	}
	c.unlockAndCall()
	return t
}

func (c *crew) unlockAndCall() {
	call := c.unclaimed.Len() > 0 && !c.onItsWay
	c.onItsWay = c.onItsWay || call
	c.mu.Unlock()
	if call {
		c.sched.Go(c.newcomer)
	}
}

func (c *crew) work() {
	for t := c.claim(true); t != nil; t = c.claim(false) {
		t.perform()
	}
}
