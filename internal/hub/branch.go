package hub

import (
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
)

// branch is one subscriber of a hub. It belongs to its subscription's queue.
type branch[T any] struct {
	port   *port[T]
	scope  *engine.Scope
	out    engine.Sink[T]
	shared *user[T] // nil for a subject
	pump   engine.Pump
	tie    engine.Tie

	state  branchState
	order  int   // of joining
	next   int64 // the number of the value that it gets next
	replay []T   // the values from next on that came before it joined
	supply engine.Supply

	// Its places in the port.
	inStep, due fifo.Link[*branch[T]]
	index       int

	marks   []*mark[T] // of the cuts that are under way
	drainAt int64      // it completes there, unless the source drains too
	mayEnd  bool
}

// branchState only goes forward, except between inLine and aside.
type branchState uint8

const (
	joining   branchState = iota // it waits for its turn among the sources that were set up with it
	replaying                    // its own pump serves it
	inLine                       // the port serves it
	aside                        // it is paused with values to take, or has reached its limit
	stopped
)

// start is called once the branch has joined, outside every lock. The replay comes at once,
// as the values of any synchronous source do.
func (b *branch[T]) start() {
	b.scope.Own(&b.tie, b)
	if b.scope.Drains(engine.Live) {
		b.drainAt = b.port.drainPoint(nil)
		b.scope.CatchWave(func(w *engine.Wave) {
			w.Then(func() { b.scope.Send(b.allowEnd) })
			if b.shared != nil {
				b.shared.recheck(w)
			}
		})
	}
	switch {
	case b.state == stopped:
	case len(b.replay) == 0:
		b.enterLine()
	default:
		b.scope.Soon(func() { b.state = max(b.state, replaying) })
		b.pump.Wake()
	}
}

// resume is called when the branch may be able to go on.
func (b *branch[T]) resume() {
	p := b.port
	switch b.state {
	case joining, replaying:
		b.passReplay()
	case inLine:
		p.reviewLater(b)
		p.run()
	case aside:
		b.state = inLine
		p.line.add(b)
		if b.scope.OthersResume() {
			b.takeTurn()
		} else {
			b.resume()
		}
	}
}

// takeTurn takes one value, and then lets the branches that were paused with b get back in line.
func (b *branch[T]) takeTurn() {
	p, next := b.port, b.next
	for b.state == inLine && b.next == next && next < p.head && p.serve(p.line.first()) {
		continue
	}
	if b.state == inLine {
		b.pump.Suspend()
	}
}

func (b *branch[T]) passReplay() {
	p := b.port
	for len(b.replay) > 0 && b.next < b.cutLimit() && b.pump.Next() {
		var v T
		v, b.replay[0] = b.replay[0], v
		b.replay = b.replay[1:]
		outer := p.delivering
		p.delivering = b.next
		b.next++
		engine.Replay(b.scope, b.out.Next, v)
		p.delivering = outer
	}
	if b.state != stopped && len(b.replay) == 0 {
		b.enterLine()
	} else {
		b.review()
	}
}

// enterLine hands a new branch to the port. It may be called from within another branch's
// value, so it leaves the port's work to a later job.
func (b *branch[T]) enterLine() {
	p := b.port
	b.state, b.replay = inLine, nil
	p.line.add(b)
	if p.look() || p.heldUp || b.next < p.head {
		p.reviewLater(b)
		p.wake()
	}
	b.review()
}

func (b *branch[T]) leaveLine(to branchState) {
	if b.state == inLine {
		b.port.line.remove(b)
		b.due.Remove()
	}
	b.state = to
}

func (b *branch[T]) take() T {
	h := b.port.hub
	s := h.slot(b.next)
	b.next++
	v := s.value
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

// review does what is due in a branch that has taken all that it can for now.
func (b *branch[T]) review() {
	b.endIfDue()
	b.tellMarks()
	b.reportSupply()
}

func (b *branch[T]) awaitsReview() bool {
	return b.marks != nil || b.mayEnd || b.supply != b.currentSupply()
}

func (b *branch[T]) endIfDue() {
	p := b.port
	switch {
	case b.state == stopped || len(b.replay) > 0 || b.next >= b.cutLimit():
	case b.mayEnd && b.next >= b.drainLimit():
		b.out.End(nil)
	case !p.ended || b.next < p.head:
	case b.scope.Drained() == engine.Nearby && b.sourceDrains() && p.hub.err == nil:
		// A signal is not drained, so it does not see the end that a drain brought about.
	case b.pump.Next():
		if b.shared != nil {
			b.scope.CutShort(b.shared.cutShort)
		}
		b.out.End(p.hub.err)
	}
}

// DrainTo implements engine.Drainer.
func (b *branch[T]) DrainTo(kind engine.Kind, w *engine.Wave) {
	if kind >= engine.Live && b.drainAt == none {
		b.drainAt = b.port.drainPoint(w)
		w.Then(func() { b.scope.Send(b.awaitOthers) })
	}
	if b.shared != nil {
		b.shared.recount(w)
	}
}

// awaitOthers lets the other subscribers of a Share whose signals have fired too get as
// far, so that all of them get what its source holds.
func (b *branch[T]) awaitOthers() {
	if b.shared == nil || b.sourceDrains() {
		b.allowEnd()
		return
	}
	b.shared.canvass(nil, func() { b.scope.Send(b.allowEnd) })
}

func (b *branch[T]) allowEnd() {
	b.mayEnd = true
	b.resume()
}

func (b *branch[T]) currentSupply() engine.Supply {
	switch {
	case b.state == stopped || !b.scope.NeedsSupply():
	case b.next < b.port.head || len(b.replay) > 0:
		return engine.Lagging
	case b.port.heldUp:
		return engine.Starved
	}
	return engine.Flowing
}

func (b *branch[T]) reportSupply() {
	if supply := b.currentSupply(); supply != b.supply {
		b.scope.ReportSupply(b.supply, supply)
		b.supply = supply
	}
}

// Stop implements engine.Stopper.
func (b *branch[T]) Stop() {
	p, h := b.port, b.port.hub
	b.leaveLine(stopped)
	p.left++
	b.review()
	h.mu.Lock()
	for n := b.next + int64(len(b.replay)); n < h.head; n++ {
		h.slot(n).unread.Add(-1)
	}
	h.subscribers--
	h.makeRoom()
	h.mu.Unlock()
	if !p.closeIfUnused() {
		p.wake() // The job that was to serve the others may have been this branch's.
	}
	if b.shared != nil {
		b.shared.leave()
	}
}
