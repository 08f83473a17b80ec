// Package hub carries one stream to many subscriptions. They run on different
// queues, so this is where hot streams keep their lock.
package hub

import (
	"sync"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
)

// Backlog is how far a subscriber may fall behind before it holds up the rest.
const Backlog = 64

// Hub gives each value to the subscribers that it has at that moment. The zero
// Hub is ready, and all its methods but Join suit any goroutine.
type Hub[T any] struct {
	mu      sync.Mutex
	members fifo.List[*member[T]]
	full    int           // members whose backlog is at the limit
	onRoom  func()        // to call when full drops to 0
	room    chan struct{} // what onRoom closes, for callers of Offer
	ended   bool
	err     error
}

type member[T any] struct {
	backlog fifo.Ring[T]
	asleep  bool // it has seen all there is, and must be woken for more
	wake    func()
	place   fifo.Link[*member[T]]
}

// Join subscribes out. If the hub has ended, that end is all it gets.
func (h *Hub[T]) Join(s *engine.Scope, out engine.Sink[T]) {
	var pump engine.Pump
	m := &member[T]{wake: func() { s.Send(pump.Wake) }}
	m.place.Value = m
	pump.Init(s, func() {
		for pump.Next() {
			v, ok, ended := h.take(m)
			if !ok {
				if ended {
					out.End(h.err)
				}
				return
			}
			out.Next(v)
		}
	})
	h.mu.Lock()
	h.members.Push(&m.place)
	m.asleep = true
	if h.ended {
		m.nudge()
	}
	h.mu.Unlock()
	s.OnStop(func() { h.leave(m) })
}

// Offer gives v to every subscriber, unless the hub has ended or one of them is
// full. In that last case it returns a channel that closes when it is worth
// trying again.
func (h *Hub[T]) Offer(v T) (retry <-chan struct{}, ended bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.ended:
		return nil, true
	case h.full > 0:
		return h.roomSignal(), false
	}
	h.add(v)
	return nil, false
}

// Push gives v to every subscriber. If that fills one up, it returns true, and
// the caller must push no more until it hears from onRoom, which is called once,
// under the hub's lock.
func (h *Hub[T]) Push(v T, onRoom func()) (full bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.add(v); h.full > 0 {
		h.onRoom = onRoom
	}
	return h.full > 0
}

// End ends each subscriber's stream behind its backlog. The first call counts.
func (h *Hub[T]) End(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended {
		return
	}
	h.ended, h.err = true, err
	for m := range h.members.All() {
		m.nudge()
	}
	h.announceRoom()
}

func (h *Hub[T]) add(v T) {
	for m := range h.members.All() {
		if m.backlog.Push(v); m.backlog.Len() == Backlog {
			h.full++
		}
		m.nudge()
	}
}

func (m *member[T]) nudge() {
	if m.asleep {
		m.asleep = false
		m.wake()
	}
}

func (h *Hub[T]) take(m *member[T]) (v T, ok, ended bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if m.backlog.Len() == 0 {
		m.asleep = true
		return v, false, h.ended
	}
	h.unfill(m)
	return m.backlog.Pop(), true, false
}

func (h *Hub[T]) leave(m *member[T]) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m.place.Remove()
	h.unfill(m)
	m.backlog = fifo.Ring[T]{}
}

// unfill is called just before m's backlog shrinks.
func (h *Hub[T]) unfill(m *member[T]) {
	if m.backlog.Len() == Backlog {
		if h.full--; h.full == 0 {
			h.announceRoom()
		}
	}
}

func (h *Hub[T]) roomSignal() <-chan struct{} {
	if h.room == nil {
		room := make(chan struct{})
		h.room, h.onRoom = room, func() { close(room) }
	}
	return h.room
}

func (h *Hub[T]) announceRoom() {
	if h.onRoom != nil {
		h.onRoom()
	}
	h.room, h.onRoom = nil, nil
}
