package engine

import (
	"context"

	"github.com/rebound-go/rebound/internal/fifo"
)

// Receive passes on what comes from the channel. It takes what is already there on
// the queue, and waits for one value at a time in a task.
func (c *Channel[T]) Receive(s *Scope, out Sink[T]) {
	r := &receiver[T]{scope: s, out: out, from: c}
	r.pump.Start(s, r.pass)
}

// receiver is one subscription to a Channel, and the Work that waits on it.
type receiver[T any] struct {
	scope *Scope
	out   Sink[T]
	from  *Channel[T]
	pump  Pump
	tie   Tie
	task  Task
	ctx   Context // of every task, none of which looks at it

	place   fifo.Link[chan struct{}] // its Value calls the task back
	waiting bool                     // a task is receiving, and owns held
	held    receipt[T]
	passed  int
	sealed  bool
	marks   []func() // to call when the task is back
}

func (r *receiver[T]) pass() {
	s := r.scope
	if !r.tie.Linked() && r.goDirect() {
		return
	}
	s.Own(&r.tie, r)
	for !r.waiting && !s.stopped {
		draining := s.Drains(Live)
		if !r.held.got {
			if r.sealed || !draining && !r.pump.Next() {
				return
			}
			r.held = r.from.poll(!draining)
		} else if !r.pump.Next() {
			return
		}
		switch next := r.held; {
		case next.got && next.open && !s.Ready():
		case next.got && next.open:
			r.held = receipt[T]{}
			r.passed++
			r.out.Next(next.value)
		case next.got || draining:
			r.out.End(nil)
			return
		default:
			r.wait()
		}
	}
}

func (r *receiver[T]) wait() {
	if r.place.Value == nil {
		r.from.join(&r.place)
	}
	r.waiting, r.task.Solo = true, true
	r.scope.StartIn(context.Background(), &r.task, &r.ctx, r)
}

// Do implements Work.
func (r *receiver[T]) Do(context.Context) error {
	r.held = r.from.await(r.place.Value, nil)
	return nil
}

// Done implements Work.
func (r *receiver[T]) Done(error, bool) {
	r.waiting = false
	for _, returned := range r.marks {
		returned()
	}
	r.marks = nil
	if r.scope.stopped {
		r.leave(-1)
	} else {
		r.pump.Wake()
	}
}

// Stop implements Stopper.
func (r *receiver[T]) Stop() {
	if r.waiting {
		r.from.leave(&r.place, receipt[T]{}, +1)
		nudge(r.place.Value)
	} else if r.place.Value != nil || r.held.got {
		r.leave(0)
	}
}

func (r *receiver[T]) leave(change int32) {
	r.from.leave(&r.place, r.held, change)
	r.held = receipt[T]{}
}

// DrainTo implements Drainer.
func (r *receiver[T]) DrainTo(kind Kind, _ *Wave) {
	if kind >= Live {
		nudge(r.place.Value)
	}
}

// Mark implements Inlet.
func (r *receiver[T]) Mark(seal bool, changed func()) Backlog {
	r.sealed = r.sealed || seal
	known, passed := !r.waiting, r.passed
	if !known {
		r.marks = append(r.marks, func() {
			known = true
			changed()
		})
		nudge(r.place.Value)
	}
	return func() (int64, bool) {
		if known && !r.waiting && r.held.got && r.passed == passed {
			return 1, true
		}
		return 0, known
	}
}

// goDirect does all the receiving on the consumer's goroutine, if it may.
func (r *receiver[T]) goDirect() bool {
	s, u := r.scope, r.scope.sub
	if !s.goDirect() {
		return false
	}
	u.bare = r.out.gatherer != nil
	r.from.join(&r.place)
	s.Own(&r.tie, r)
	for s.stayDirect() {
		r.held = r.from.poll(true)
		if !r.held.got {
			ticket := u.sched.Ticket()
			r.held = r.from.await(r.place.Value, u.ctx.Done())
			u.sched.Rejoin(ticket)
		}
		u.checkCancelled()
		next := r.held
		r.held = receipt[T]{}
		if next.open {
			r.out.Next(next.value)
		} else if next.got {
			r.out.End(nil)
		}
	}
	return true
}
