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

	marks   []*mark[T]  // of the cuts that are under way
	drain   engine.Kind // as its connection has counted it
	drainAt int64       // it completes there
	mayEnd  bool
}

// start is called once the branch has joined, outside every lock.
func (b *branch[T]) start() {
	b.scope.Own(&b.tie, b)
	if b.drain >= engine.Live {
		b.drainAt = b.port.drainPoint(nil)
		b.scope.CatchWave(func(w *engine.Wave) {
			w.Then(func() { b.scope.Send(b.allowEnd) })
			if b.shared != nil {
				b.shared.recheck(w)
			}
		})
	}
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
func (b *branch[T]) limit() int64 {
	if b.marks == nil && b.drainAt == none {
		return none
	}
	return min(b.cutLimit(), b.drainLimit())
}

// drainLimit is lifted once the source itself drains, and so has an end to come.
func (b *branch[T]) drainLimit() int64 {
	if b.sourceDrains() {
		return none
	}
	return b.drainAt
}

func (b *branch[T]) sourceDrains() bool { return b.shared != nil && b.shared.draining.Load() }

func (b *branch[T]) endIfDue() {
	p := b.port
	switch {
	case b.stopped || b.next >= b.cutLimit():
	case b.mayEnd && b.next >= b.drainLimit():
		b.out.End(nil)
	case !p.ended || b.next < p.head:
	case b.drain == engine.Nearby && b.sourceDrains() && p.hub.err == nil:
		// A signal is not drained, so it does not see the end that a drain brought about.
	case b.pump.Next():
		b.out.End(p.hub.err)
	}
}

// DrainTo implements engine.Drainer.
func (b *branch[T]) DrainTo(kind engine.Kind, w *engine.Wave) {
	was := b.drain
	b.drain = kind
	if was < engine.Live && kind >= engine.Live {
		b.drainAt = b.port.drainPoint(w)
		w.Then(func() { b.scope.Send(b.awaitOthers) })
	}
	if b.shared != nil {
		b.shared.recount(was, kind, w)
	}
}

// awaitOthers lets the other subscribers of a Share that are being stopped at this
// instant get as far, so that all of them get what its source holds.
func (b *branch[T]) awaitOthers() {
	if b.shared == nil || b.sourceDrains() {
		b.allowEnd()
		return
	}
	timer := b.scope.Scheduler().AfterInstant(func() { b.scope.Send(b.allowEnd) })
	b.scope.OnStop(func() { timer.Stop() })
}

func (b *branch[T]) allowEnd() {
	b.mayEnd = true
	b.port.run()
}

func (b *branch[T]) reportSupply() {
	supply := engine.Flowing
	switch {
	case b.stopped:
	case b.next < b.port.head:
		supply = engine.Lagging
	case b.port.heldUp:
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
	b.tellMarks()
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
		b.shared.leave(b.scope, b.drain)
	}
}
