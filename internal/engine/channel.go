package engine

import (
	"sync"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/fifo"
)

// Channel is a Go channel as a source. A receive cannot be undone, so a value that
// a subscriber received and could not pass on is kept here for the next.
type Channel[T any] struct {
	ch <-chan T
	// unsettled counts the values in kept, and the subscribers that have stopped and
	// may still add one. While it is 0, a subscriber needs no lock.
	unsettled atomic.Int32

	mu      sync.Mutex
	kept    fifo.Ring[T]
	waiters fifo.List[chan struct{}] // each gets a token when unsettled changes
}

// NewChannel returns the source for ch.
func NewChannel[T any](ch <-chan T) *Channel[T] { return &Channel[T]{ch: ch} }

// receipt is what came of looking at a channel.
type receipt[T any] struct {
	value     T
	got, open bool
}

// poll takes a value that is kept or, if fresh is set, one that is in the channel.
func (c *Channel[T]) poll(fresh bool) (r receipt[T]) {
	if c.unsettled.Load() > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.kept.Len() > 0 {
			r = receipt[T]{c.kept.Pop(), true, true}
			c.adjust(-1)
		}
		return r
	}
	if fresh {
		select {
		case r.value, r.open = <-c.ch:
			r.got = true
		default:
		}
	}
	return r
}

// await waits for a value, for a token in recall, or for done.
func (c *Channel[T]) await(recall, done <-chan struct{}) (r receipt[T]) {
	ch := c.ch
	if c.unsettled.Load() > 0 || len(recall) > 0 {
		ch = nil // An older value comes first, and so does a call to stop.
	}
	select {
	case r.value, r.open = <-ch:
		r.got = true
	case <-recall:
	case <-done:
	}
	return r
}

// join signs up a subscriber that is about to wait for the first time. It starts
// with a token, in case a value has just been kept.
func (c *Channel[T]) join(place *fifo.Link[chan struct{}]) {
	place.Value = make(chan struct{}, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiters.Push(place)
	if c.kept.Len() > 0 {
		nudge(place.Value)
	}
}

// leave signs a subscriber off, and keeps its value if it has one. change counts it
// in or out of those that may still add a value.
func (c *Channel[T]) leave(place *fifo.Link[chan struct{}], r receipt[T], change int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	place.Remove()
	if r.got && r.open {
		c.kept.Push(r.value)
		change++
	}
	c.adjust(change)
}

func (c *Channel[T]) adjust(change int32) {
	if c.unsettled.Add(change) == 0 && change == 0 {
		return
	}
	for recall := range c.waiters.All() {
		nudge(recall)
	}
}

func nudge(recall chan struct{}) {
	select {
	case recall <- struct{}{}:
	default:
	}
}
