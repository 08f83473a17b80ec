package engine

import (
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/fifo"
)

// maxGather is how many values a consumer takes from a buffer in one visit to the queue.
const maxGather = 64

// Gatherer is the part of a blocking consumer that takes several values at a time from
// a buffer just before it. That spares it the queue for most of them. They still count
// as the buffer's until the consumer gets to them, so the buffer's size stays exact.
type Gatherer[T any] struct {
	sub      *Subscription
	regulate job // the buffer's; nil if there is none
	active   bool
	values   fifo.Ring[T] // they belong to the consumer's goroutine

	waiting atomic.Int64 // the values that the consumer has not got to
	wanted  atomic.Bool  // the buffer is full, and must hear of room
}

// Gather offers the values of a buffer to the consumer, if that is what out is.
// regulate is then called whenever the buffer may have more room. The result may be nil.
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
		return room <= 0 || g.values.Len() > 0 // publish has the last word.
	case g.waiting.Load() < int64(room):
		return false
	}
	g.wanted.Store(true)
	return g.waiting.Load() >= int64(room)
}

// publish ends a visit to the queue, and reports whether it brought any values.
func (g *Gatherer[T]) publish() bool {
	g.active = false
	if g.values.Len() == 0 {
		return false
	}
	g.waiting.Store(int64(g.values.Len() - 1))
	g.regulate.run()
	return true
}

func (g *Gatherer[T]) take() T {
	if int64(g.values.Len()) == g.waiting.Load() {
		g.waiting.Add(-1)
		if g.wanted.Load() {
			g.wanted.Store(false)
			g.sub.deliver(g.regulate, guest)
		}
	}
	return g.values.Pop()
}
