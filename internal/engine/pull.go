package engine

import (
	"context"

	"github.com/rebound-go/rebound/internal/fault"
)

// Pull subscribes to src and calls yield with each value, on the caller's
// goroutine and off the queue; src is paused meanwhile. It returns when the
// subscription is done, which is also awaited if yield panics.
func Pull[T any](ctx context.Context, src Source[T], yield func(T) bool) error {
	u := open(ctx)
	u.root.gate = &gate{}
	c := &cursor[T]{sub: u, gate: u.root.gate, handed: make(chan T, 1)}
	u.onEnd = func(error) { close(c.handed) }
	defer func() {
		if !c.ended {
			u.Leave()
		}
		<-u.done
	}()

	u.jobs.Push(jobFunc(func() { wire(u, src, c.put) }))
	u.work(puller)
	for {
		v, ok := c.take()
		if !ok {
			break
		}
		if ctx.Err() == nil && !yield(v) {
			return nil
		}
		if u.tryAcquire() {
			c.pullHere()
		} else {
			u.deliver(c, puller)
		}
	}
	<-u.done
	if u.err != nil {
		return u.err
	}
	return fault.Cause(ctx)
}

// cursor carries one value at a time from the queue to the consumer. When the
// consumer runs the queue itself, no other goroutine is involved.
type cursor[T any] struct {
	sub    *Subscription
	gate   *gate
	value  T
	full   bool
	ended  bool
	handed chan T
}

func (c *cursor[T]) run() { c.gate.open() }

// pullHere resumes the source on the consumer's goroutine, which holds the queue.
func (c *cursor[T]) pullHere() {
	u, returned := c.sub, false
	defer u.guard(&returned)
	u.role = puller
	u.beginJob()
	c.gate.open()
	returned = true
	if !u.release() {
		u.work(u.role)
	}
}

func (c *cursor[T]) put(v T) {
	c.gate.set(true)
	if c.sub.role == puller {
		c.value, c.full = v, true
		c.sub.role = guest
	} else {
		c.handed <- v
	}
}

func (c *cursor[T]) take() (v T, ok bool) {
	if c.full {
		v, c.value, c.full = c.value, v, false
		return v, true
	}
	v, ok = <-c.handed
	c.ended = !ok
	return v, ok
}
