package engine

import (
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/fifo"
)

// MaxGather is how many values a consumer takes from a buffer in one visit to the queue.
const MaxGather = 64

// Gatherer is the part of a blocking consumer that takes several values at a time from
// a buffer just before it. That spares it the queue for most of them. They still count
// as the buffer's until the consumer gets to them, so the buffer's size stays exact.
type Gatherer[T any] struct {
	sub      *Subscription
	regulate job // the buffer's; nil if there is none
	active   bool
	filling  fifo.Ring[T] // during a visit; the consumer takes them with the first value
	values   fifo.Ring[T] // they belong to the consumer's goroutine

	waiting atomic.Int64 // the values that the consumer has not got to
	wanted  atomic.Bool  // the buffer is full, and must hear of room
}

// Gather offers the values of a buffer to the consumer, if that is what out is.
// regulate is then called after each visit, and when Fills may no longer hold. The result may be nil.
func (out Sink[T]) Gather(regulate func()) *Gatherer[T] {
	if out.gatherer != nil {
		out.gatherer.regulate = jobFunc(regulate)
	}
	return out.gatherer
}

// Fills reports whether the values that the consumer has not got to take up the room.
func (g *Gatherer[T]) Fills(room int) bool {
	switch {
	case g == nil:
		return room <= 0
	case g.active:
		return room <= 0 || g.filling.Len() > 0 // publish has the last word.
	case g.waiting.Load() < int64(room):
		return false
	}
	g.wanted.Store(true)
	return g.waiting.Load() >= int64(room)
}

// Held counts the values that the consumer has not got to. Unlike Fills, it asks for no
// regulate before the consumer has had them all.
func (g *Gatherer[T]) Held() int {
	switch {
	case g == nil:
		return 0
	case g.active:
		return g.filling.Len()
	}
	return int(g.waiting.Load())
}

// Visiting reports whether the consumer is taking values now, so that regulate is about to be called.
func (g *Gatherer[T]) Visiting() bool { return g != nil && g.active }

// publish ends a visit to the queue, and reports whether it brought any values.
func (g *Gatherer[T]) publish() bool {
	g.active = false
	g.waiting.Store(int64(max(g.filling.Len()-1, 0)))
	g.regulate.run()
	return g.filling.Len() > 0
}

func (g *Gatherer[T]) take() T {
	g.waiting.Add(-1)
	if g.wanted.Load() {
		g.wanted.Store(false)
		g.sub.deliver(g.regulate, guest)
	}
	return g.values.Pop()
}
