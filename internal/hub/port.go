package hub

import (
	"math"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
)

// port is all the subscribers of a hub within one subscription. It keeps them in
// step: each gets a value before any gets the next, unless one is paused.
// Only place is guarded by the hub's lock; the rest belongs to the queue.
type port[T any] struct {
	hub   *Hub[T]
	sub   *engine.Subscription
	place fifo.Link[*port[T]]
	wake  func()

	line         line[T]
	due          fifo.List[*branch[T]] // to be reviewed once the line has had every value
	joined, left int                   // counts of branches

	view      // what it last saw of the hub
	told view // what the branches in the line know

	wave       *engine.Wave // the latest drain
	drainAt    int64
	delivering int64 // the number of the value that is on its way down, or none
}

type view struct {
	head   int64
	ended  bool
	heldUp bool // the port has seen every value, and no more can come for now
}

const none = math.MaxInt64

// Join subscribes out. If the hub has ended, it gets the replay and that end.
func (h *Hub[T]) Join(s *engine.Scope, out engine.Sink[T]) { h.join(s, out).start() }

func (h *Hub[T]) join(s *engine.Scope, out engine.Sink[T]) *branch[T] {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ring == nil {
		h.ring, h.ports = new([Backlog]slot[T]), map[*engine.Subscription]*port[T]{}
	}
	p := h.ports[s.Subscription()]
	if p == nil {
		p = &port[T]{hub: h, sub: s.Subscription(), view: view{head: h.head}, delivering: none}
		p.place.Value, p.wake = p, p.sub.Waker(p.run)
		h.ports[p.sub] = p
	}
	h.subscribers++
	p.joined++
	b := &branch[T]{port: p, scope: s, out: out, order: p.joined, replay: h.history.Slice(), drainAt: none}
	b.next = h.head - int64(len(b.replay))
	b.inStep.Value, b.due.Value = b, b
	b.pump.Init(s, b.resume)
	return b
}

// run delivers what it can, and tells the branches that have had everything what has changed.
func (p *port[T]) run() {
	if p.closeIfUnused() {
		return
	}
	for b := p.line.first(); b != nil; b = p.line.first() {
		if b.next < p.head {
			if !p.serve(b) {
				return
			}
		} else if !p.look() {
			break
		}
	}
	if p.told != p.view {
		p.told = p.view
		p.line.putInStep()
		for b := range p.line.inStep.All() {
			if p.ended || b.awaitsReview() {
				p.reviewLater(b)
			}
		}
	}
	for !p.due.Empty() {
		p.due.Pop().review()
	}
}

func (p *port[T]) reviewLater(b *branch[T]) {
	b.due.Remove()
	p.due.Push(&b.due)
}

// closeIfUnused takes the port out of the hub once its branches have left, and no value of
// theirs is on its way that could bring another.
func (p *port[T]) closeIfUnused() bool {
	if p.left < p.joined || p.delivering != none && !p.sub.Stopped() {
		return false
	}
	h := p.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	p.place.Remove()
	if h.ports[p.sub] == p {
		delete(h.ports, p.sub)
	}
	return true
}

// serve gives b, which is first in line and lacks a value, that value. If b cannot take
// it, b steps aside. It returns false if the job's fuel has run out.
func (p *port[T]) serve(b *branch[T]) bool {
	switch {
	case b.next >= b.limit():
	case b.pump.Next():
		p.delivering = b.next
		v := b.take()
		p.line.moveBack(b)
		engine.Pass(b.scope, b.out.Next, v)
		p.delivering = none
		return true
	case b.scope.Ready():
		return false
	}
	b.leaveLine(aside)
	b.review()
	return true
}

// drainPoint returns the number of the first value that comes too late for a drain.
// It is the same for all the branches that one wave reaches.
func (p *port[T]) drainPoint(w *engine.Wave) int64 {
	if w == nil || w != p.wave {
		h := p.hub
		h.mu.Lock()
		defer h.mu.Unlock()
		p.wave, p.drainAt = w, h.head
		if h.ended {
			p.drainAt = none
		}
	}
	return p.drainAt
}

// look reports whether the hub has new values. If not, it has the port woken when
// something changes.
func (p *port[T]) look() (news bool) {
	h := p.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	h.makeRoom()
	news = h.head > p.head
	p.view = view{h.head, h.ended, !news && !h.ended && (h.full.Load() || h.starved)}
	if !news && !p.place.Linked() {
		h.asleep.Push(&p.place)
	}
	return news
}
