package hub

import (
	"math"
	"slices"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
)

// port is all the subscribers of a hub within one subscription. It keeps them in
// step: each gets a value before any gets the next, unless one is paused.
// Only place is guarded by the hub's lock; the rest belongs to the queue.
type port[T any] struct {
	hub      *Hub[T]
	place    fifo.Link[*port[T]]
	wake     func()
	branches []*branch[T]
	stopped  int // how many of branches are waiting to be swept away

	// What it last saw of the hub.
	head   int64
	ended  bool
	heldUp bool // it has seen every value, and no more can come for now

	wave       *engine.Wave // the latest drain
	drainAt    int64
	delivering int64 // the number of the value that is on its way down, or none
}

const none = math.MaxInt64

// Join subscribes out. If the hub has ended, it gets the replay and that end.
func (h *Hub[T]) Join(s *engine.Scope, out engine.Sink[T]) { h.join(s, out, nil).start() }

func (h *Hub[T]) join(s *engine.Scope, out engine.Sink[T], shared *connection[T]) *branch[T] {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ring == nil {
		h.ring, h.ports = new([Backlog]slot[T]), map[*engine.Subscription]*port[T]{}
	}
	p := h.ports[s.Subscription()]
	if p == nil {
		p = &port[T]{hub: h, delivering: none}
		p.place.Value, p.wake = p, s.Subscription().Waker(p.run)
		h.ports[s.Subscription()] = p
	}
	h.subscribers++
	b := &branch[T]{port: p, scope: s, out: out, shared: shared, replay: h.history.Slice(), drain: s.Drained(), drainAt: none}
	b.next = h.head - int64(len(b.replay))
	b.pump.Init(s, p.run)
	p.branches = append(p.branches, b)
	switch {
	case h.ended || len(b.replay) > 0 || h.full.Load() || h.starved:
		b.pump.Suspend() // There is something to see at once.
	case len(p.branches) == 1:
		h.asleep.Push(&p.place)
	case !p.place.Linked():
		b.pump.Suspend() // The other branches may be paused, so that nothing would wake the port.
	}
	return b
}

func (p *port[T]) run() {
	if p.stopped > len(p.branches)/2 {
		p.branches = slices.DeleteFunc(p.branches, func(b *branch[T]) bool { return b.stopped })
		p.stopped = 0
	}
	for {
		oldest, hungry := p.survey()
		if oldest < p.head {
			if !p.deliver(oldest) {
				return
			}
		} else if !hungry || !p.look() {
			break
		}
	}
	for i := 0; i < len(p.branches); i++ {
		b := p.branches[i]
		b.endIfDue()
		b.tellMarks()
		if b.scope.NeedsSupply() {
			b.reportSupply()
		}
	}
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

// survey returns the oldest value that a ready branch lacks, or else head, and
// whether some branch has had all that the port has seen.
func (p *port[T]) survey() (oldest int64, hungry bool) {
	oldest = p.head
	for _, b := range p.branches {
		switch {
		case b.stopped || b.next >= b.limit():
		case b.next >= p.head:
			hungry = true
		case b.scope.Ready():
			oldest = min(oldest, b.next)
		default:
			b.pump.Suspend()
		}
	}
	return oldest, hungry
}

// deliver gives value n to each ready branch that is due for it. It returns false
// if there was none, because the job's fuel ran out.
func (p *port[T]) deliver(n int64) (some bool) {
	p.delivering = n
	for i := 0; i < len(p.branches); i++ {
		if b := p.branches[i]; !b.stopped && b.next == n && n < b.limit() && b.pump.Next() {
			some = true
			engine.Pass(b.scope, b.out.Next, b.take())
		}
	}
	p.delivering = none
	return some
}

// look reports whether the hub has new values. If not, it has the port woken when
// something changes.
func (p *port[T]) look() (news bool) {
	h := p.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	h.makeRoom()
	news = h.head > p.head
	p.head, p.ended = h.head, h.ended
	p.heldUp = !news && !h.ended && (h.full.Load() || h.starved)
	if !news && !p.place.Linked() {
		h.asleep.Push(&p.place)
	}
	return news
}
