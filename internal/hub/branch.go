package hub

import "github.com/rebound-go/rebound/internal/engine"

// branch is one subscriber of a hub. It belongs to its subscription's queue.
type branch[T any] struct {
	port   *port[T]
	scope  *engine.Scope
	out    engine.Sink[T]
	shared *connection[T] // nil for a subject
	pump   engine.Pump
	tie    engine.Tie

	next    int64 // the number of the value that it gets next
	replay  []T   // the values from next on that came before it joined
	supply  engine.Supply
	stopped bool

	cutAt    int64    // it stands still there
	flushing []func() // those who wait to learn cutAt
	drainAt  int64    // it completes there
	mayEnd   bool
}

func (b *branch[T]) start() {
	b.scope.Own(&b.tie, b)
	b.scope.OnDrain(b.drain)
}

func (b *branch[T]) take() (v T) {
	h := b.port.hub
	b.next++
	if len(b.replay) > 0 {
		v, b.replay[0] = b.replay[0], v
		b.replay = b.replay[1:]
		return v
	}
	s := h.slot(b.next - 1)
	v = s.value
	if s.unread.Add(-1) == 0 && h.full.Load() {
		h.mu.Lock()
		h.makeRoom()
		h.mu.Unlock()
	}
	return v
}

// limit returns the number of the first value that the branch must not get.
func (b *branch[T]) limit() int64 { return min(b.cutAt, b.drainLimit()) }

// drainLimit is lifted once the source itself drains, and so has an end to come.
func (b *branch[T]) drainLimit() int64 {
	if b.drainAt != none && b.shared != nil && b.shared.draining.Load() {
		return none
	}
	return b.drainAt
}

func (b *branch[T]) endIfDue() {
	p := b.port
	switch {
	case b.stopped || b.next >= b.cutAt:
	case b.mayEnd && b.next >= b.drainLimit():
		b.out.End(nil)
	case p.ended && b.next == p.head && b.pump.Next():
		b.out.End(p.hub.err)
	}
}

// accepted returns the number of the hub's next value, or none if it has ended.
func (b *branch[T]) accepted() int64 {
	h := b.port.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended {
		return none
	}
	return h.head
}

func (b *branch[T]) drain() {
	if b.drainAt != none {
		return
	}
	b.drainAt = b.accepted()
	finish := func() {
		b.mayEnd = true
		b.port.run()
	}
	if b.shared == nil {
		finish()
	} else if b.drainAt != none {
		b.shared.subscriberDrains()
		// Others that stop at this instant go first, so that all get what the source holds.
		b.scope.NewTimer(finish).Set(0)
	}
}

// Seal implements engine.Inlet.
func (b *branch[T]) Seal(changed func()) {
	switch {
	case b.flushing != nil:
		b.flushing = append(b.flushing, changed)
	case b.port.delivering != none:
		// The signal comes from the value that is being delivered.
		b.cutAt = min(b.cutAt, b.port.delivering)
	case b.cutAt != none:
	case b.shared == nil:
		b.cutAtHead()
	default:
		// A cold source's values are cut, but not those that were published to it.
		b.cutAt, b.flushing = b.next, []func(){changed}
		b.shared.flush(func(hasInlets bool) {
			b.scope.Send(func() {
				if hasInlets {
					b.cutAtHead()
				}
				b.flushed()
				b.port.run()
			})
		})
	}
}

func (b *branch[T]) cutAtHead() {
	h := b.port.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	b.cutAt = h.head
}

func (b *branch[T]) flushed() {
	for _, changed := range b.flushing {
		changed()
	}
	b.flushing = nil
}

// Backlog implements engine.Inlet.
func (b *branch[T]) Backlog() (values int, known bool) {
	if b.stopped {
		return 0, true
	}
	return int(max(b.cutAt-b.next, 0)), b.flushing == nil
}

func (b *branch[T]) reportSupply() {
	supply := engine.Lagging
	if b.stopped || !b.port.starved {
		supply = engine.Flowing
	} else if b.next == b.port.head {
		supply = engine.Starved
	}
	if supply != b.supply {
		b.scope.ReportSupply(b.supply, supply)
		b.supply = supply
	}
}

// Stop implements engine.Stopper.
func (b *branch[T]) Stop() {
	p, h := b.port, b.port.hub
	b.stopped = true
	p.stopped++
	b.reportSupply()
	b.flushed()
	h.mu.Lock()
	for n := b.next + int64(len(b.replay)); n < h.head; n++ {
		h.slot(n).unread.Add(-1)
	}
	h.subscribers--
	if p.stopped == len(p.branches) {
		p.place.Remove()
		delete(h.ports, b.scope.Subscription())
	} else {
		p.wake() // The job that was to serve the others may have been this branch's.
	}
	h.makeRoom()
	h.mu.Unlock()
	if b.shared != nil {
		b.shared.leave(b.scope, b.drainAt != none)
	}
}
