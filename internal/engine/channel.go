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
	waiters fifo.List[chan struct{}] // each gets a token when a value is kept
	parked  []chan struct{}          // the waiters that stay off the channel, until unsettled is 0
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
func (c *Channel[T]) await(recall chan struct{}, done <-chan struct{}) (r receipt[T]) {
	ch := c.ch
	if len(recall) > 0 || c.unsettled.Load() > 0 && c.park(recall) {
		ch = nil // An older value comes first, and so does a call to stop.
	}
	select {
	case r.value, r.open = <-ch:
		r.got = true
	case <-recall:
	case <-done:
	}
	if !r.open && c.unsettled.Load() > 0 {
		r.got = false // The close must not overtake a value, and will still be there.
	}
	return r
}

// park reports whether the channel is unsettled. If so, recall gets a token once it no longer
// is, or there is a value to take.
func (c *Channel[T]) park(recall chan struct{}) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unsettled.Load() == 0 {
		return false
	}
	if c.kept.Len() > 0 {
		nudge(recall)
	} else {
		c.parked = append(c.parked, recall)
	}
	return true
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
		for recall := range c.waiters.All() {
			nudge(recall)
		}
	}
	c.adjust(change)
}

func (c *Channel[T]) adjust(change int32) {
	if c.unsettled.Add(change) > 0 {
		return
	}
	for _, recall := range c.parked {
		nudge(recall)
	}
	c.parked = nil
}

func nudge(recall chan struct{}) {
	select {
	case recall <- struct{}{}:
	default:
	}
}
