// Package hub carries one stream to many subscriptions. They run on different
// queues, so this is where hot streams keep their lock.
package hub

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
)

// Backlog is how far a subscriber may fall behind before it holds up the rest.
const Backlog = 64

// Hub gives each value to the subscribers that it has at that moment. The values
// are numbered, and stay in one ring until the last subscriber has read them.
// The zero Hub is ready, and any goroutine may call all its methods but Join.
type Hub[T any] struct {
	// Replay is how many of the latest values a new subscriber gets first.
	Replay int

	full atomic.Bool // the ring has no room; written under mu

	mu          sync.Mutex
	ring        *[Backlog]slot[T]
	tail, head  int64 // the numbers of the oldest value in the ring, and of the next to come
	history     fifo.Ring[T]
	latest      T // the last value of history
	subscribers int32
	ports       map[*engine.Subscription]*port[T]
	asleep      fifo.List[*port[T]] // they have seen all there is, and must be woken for more
	publishers  fifo.List[*publisher[T]]
	onRoom      func()
	starved     bool // others hold up the source that feeds it
	ended       bool
	err         error
}

// slot is a value in the ring. Those who have yet to read it need no lock to do so.
type slot[T any] struct {
	value  T
	unread atomic.Int32
}

// publisher is a call of Publish that waits for room.
type publisher[T any] struct {
	value    T
	accepted bool
	answered chan struct{}
	place    fifo.Link[*publisher[T]]
}

// Publish gives v to every subscriber, and reports whether it did so before ctx or
// the hub ended. Those who have to wait for room get it in order of arrival.
func (h *Hub[T]) Publish(ctx context.Context, v T) (accepted bool) {
	h.mu.Lock()
	if h.ended || !h.full.Load() {
		accepted = !h.ended
		if accepted {
			h.add(v)
		}
		h.mu.Unlock()
		return accepted
	}
	p := &publisher[T]{value: v, answered: make(chan struct{})}
	p.place.Value = p
	h.publishers.Push(&p.place)
	h.mu.Unlock()
	select {
	case <-p.answered:
	case <-ctx.Done():
		h.mu.Lock()
		defer h.mu.Unlock()
		p.place.Remove()
	}
	return p.accepted
}

// Push gives v to every subscriber. If that fills the ring, it returns true, and
// the caller must push no more until it hears from onRoom, which is called once,
// under the hub's lock.
func (h *Hub[T]) Push(v T, onRoom func()) (full bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.add(v)
	if h.full.Load() {
		h.onRoom = onRoom
	}
	return h.full.Load()
}

// End ends each subscriber's stream behind its backlog. The first call counts.
func (h *Hub[T]) End(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended {
		return
	}
	h.ended, h.err = true, err
	for !h.publishers.Empty() {
		close(h.publishers.Pop().answered)
	}
	h.wake()
}

// Latest returns the newest of the values that a new subscriber would get first.
func (h *Hub[T]) Latest() (T, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.latest, h.history.Len() > 0
}

func (h *Hub[T]) setStarved(starved bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.starved = starved
	h.wake()
}

// size returns the number of values that the hub has had for its subscribers.
func (h *Hub[T]) size() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.head
}

func (h *Hub[T]) slot(n int64) *slot[T] { return &h.ring[uint64(n)%Backlog] }

func (h *Hub[T]) add(v T) {
	if h.Replay > 0 {
		if h.history.Len() == h.Replay {
			h.history.Pop()
		}
		h.history.Push(v)
		h.latest = v
	}
	if h.subscribers == 0 {
		return
	}
	s := h.slot(h.head)
	s.value = v
	s.unread.Store(h.subscribers)
	h.head++
	if h.head-h.tail == Backlog {
		// The flag goes up first, so a reader that sweep misses will see it.
		h.full.Store(true)
		h.sweep()
	}
	h.wake()
}

// sweep frees the slots that everybody has read.
func (h *Hub[T]) sweep() {
	for h.tail < h.head && h.slot(h.tail).unread.Load() == 0 {
		var zero T
		h.slot(h.tail).value = zero
		h.tail++
	}
	if h.full.Load() && h.head-h.tail < Backlog {
		h.full.Store(false)
	}
}

// makeRoom sweeps, and gives the room to those who wait for it.
func (h *Hub[T]) makeRoom() {
	wasFull := h.full.Load()
	h.sweep()
	if !wasFull || h.full.Load() {
		return
	}
	for !h.full.Load() && !h.publishers.Empty() {
		p := h.publishers.Pop()
		h.add(p.value)
		p.accepted = true
		close(p.answered)
	}
	if h.onRoom != nil {
		h.onRoom()
		h.onRoom = nil
	}
	h.wake() // Their clocks have stood still.
}

func (h *Hub[T]) wake() {
	for !h.asleep.Empty() {
		h.asleep.Pop().wake()
	}
}
