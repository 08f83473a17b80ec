package engine

import (
	"sync"

	"github.com/rebound-go/rebound/internal/fifo"
)

// crew is the goroutines that run a subscription's tasks. A new goroutine costs
// more than a short task does, so one that has finished takes the next task that
// waits. None ever idles, and no task waits for another: while any is unclaimed,
// a new goroutine is on its way to it.
//
// Running the queue for their results is the last in that line, so short tasks share one visit.
type crew struct {
	sub       *Subscription
	newcomer  func() // work, bound once
	mu        sync.Mutex
	unclaimed fifo.Ring[*Task]
	hasQueue  bool // it holds the queue, and nobody has claimed the running of it
	onItsWay  bool
}

func (u *Subscription) giveToCrew(t *Task) {
	if u.crew == nil {
		u.crew = &crew{sub: u}
		u.crew.newcomer = u.crew.work
	}
	c := u.crew
	c.mu.Lock()
	c.unclaimed.Push(t)
	c.unlockAndCall()
}

// claim returns the oldest unclaimed task, or else whether the caller is to run the queue.
// acquired says that the caller has just come to hold that.
func (c *crew) claim(newcomer, acquired bool) (t *Task, queue bool) {
	c.mu.Lock()
	c.onItsWay, c.hasQueue = c.onItsWay && !newcomer, c.hasQueue || acquired
	if c.unclaimed.Len() > 0 {
		t = c.unclaimed.Pop()
	} else {
		queue, c.hasQueue = c.hasQueue, false
	}
	c.unlockAndCall()
	return t, queue
}

func (c *crew) unlockAndCall() {
	call := !c.onItsWay && (c.unclaimed.Len() > 0 || c.hasQueue)
	c.onItsWay = c.onItsWay || call
	c.mu.Unlock()
	if call {
		c.sub.sched.Go(c.newcomer)
	}
}

func (c *crew) work() {
	for t, queue := c.claim(true, false); t != nil || queue; {
		if queue {
			c.sub.work(owner)
		}
		t, queue = c.claim(false, t != nil && t.perform())
	}
}
