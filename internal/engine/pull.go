package engine

import (
	"cmp"
	"context"

	"github.com/rebound-go/rebound/internal/fault"
)

// Pull subscribes to src and calls yield with each value, on the caller's
// goroutine; src is paused meanwhile. It returns when the subscription is done,
// which is also awaited if yield panics.
func Pull[T any](ctx context.Context, src Source[T], yield func(T) bool) error {
	u := open(ctx)
	u.watch()
	u.root.gate = &gate{}
	c := &cursor[T]{sub: u, gate: u.root.gate, yield: yield, handed: make(chan T, 1)}
	u.onEnd = func(error) { close(c.handed) }
	defer func() {
		if !c.ended {
			u.Leave()
		}
		<-u.done
		if !c.ended {
			logPanic(u.err)
		}
	}()

	c.gatherer.sub = u
	u.jobs.Push(jobFunc(func() { wire(u, src, c.put, &c.gatherer) }))
	u.work(consumer)
	for !c.left {
		v, ok := c.value, c.full
		if ok && c.gatherer.filling.Len() == 0 {
			c.value, c.full = *new(T), false
		} else {
			v, ok = c.take()
		}
		switch {
		case !ok:
			<-u.done
			return cmp.Or(u.err, fault.Cause(ctx))
		case ctx.Err() == nil && !yield(v):
			c.left = true
		case c.gatherer.values.Len() > 0:
		case u.tryAcquire():
			c.pullHere()
		default:
			u.deliver(c, consumer)
		}
	}
	return nil
}

// cursor carries one value at a time from the queue to the consumer. When the
// consumer runs the queue itself, no other goroutine is involved.
type cursor[T any] struct {
	sub    *Subscription
	gate   *gate
	yield  func(T) bool
	value  T
	full   bool
	ended  bool
	left   bool // yield wants no more
	handed chan T

	gatherer Gatherer[T]
}

// run resumes the source.
func (c *cursor[T]) run() {
	g := &c.gatherer
	g.active = g.regulate != nil
	c.gate.open()
	if g.active && g.publish() {
		c.put(g.filling.Pop())
	}
}

// pullHere resumes the source on the consumer's goroutine, which holds the queue.
func (c *cursor[T]) pullHere() {
	u, returned := c.sub, false
	defer u.guard(&returned)
	u.role = consumer
	u.beginJob()
	c.run()
	returned = true
	if !u.release() {
		u.work(u.role)
	}
}

func (c *cursor[T]) put(v T) {
	u := c.sub
	switch {
	case u.direct:
		c.yieldHere(v)
	case c.gatherer.active:
		c.gatherer.filling.Push(v)
		if c.gatherer.filling.Len() == MaxGather {
			c.gate.set(true)
		}
	case u.role == consumer:
		c.gate.set(true)
		c.value, c.full = v, true
		u.role = guest
	default:
		c.gate.set(true)
		c.handed <- v
	}
}

func (c *cursor[T]) yieldHere(v T) {
	u := c.sub
	if !u.bare { // A channel has just looked, while it could still keep the value.
		u.checkCancelled()
	}
	if u.root.stopped {
		return
	}
	u.inBody = true
	c.left = !c.yield(v)
	u.inBody = false
	if c.left {
		u.root.Stop()
	}
	u.checkCancelled()
}

func (c *cursor[T]) take() (v T, ok bool) {
	for u := c.sub; u.solo != nil; {
		t := u.solo
		if u.solo = nil; t.perform() {
			u.work(consumer)
		}
	}
	g := &c.gatherer
	switch {
	case g.values.Len() > 0:
		return g.take(), true
	case c.full:
		v, ok, c.value, c.full = c.value, true, v, false
	default:
		v, ok = <-c.handed
		c.ended = !ok
	}
	if g.filling.Len() > 0 {
		g.values, g.filling = g.filling, g.values
	}
	return v, ok
}

// goDirect reports whether a source that blocks may do so on the queue, and keep it
// to the end. It may if the goroutine is the consumer's, and nothing else could need
// the queue: the stages in between only pass values on. The consumer then gets each
// value by a plain call.
func (s *Scope) goDirect() bool {
	u := s.sub
	u.direct = s == &u.root && u.role == consumer && s.Ready() && s.owned.Empty() && s.busy == 0 && u.jobs.Len() == 0
	return u.direct
}

// stayDirect reports whether a direct source should take another value.
func (s *Scope) stayDirect() bool {
	u := s.sub
	u.fuel--
	if u.fuel < 0 {
		u.gaveWay = true
		u.beginJob()
	}
	return !s.Stopped()
}
