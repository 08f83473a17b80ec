package engine

import (
	"sync"
	"sync/atomic"
)

// Kind sorts sources by the drains that end them. It also says how far a drain has
// got in a scope: the sources up to that kind must complete.
type Kind uint8

const (
	// Nearby ends nothing. It is what a drain amounts to in a signal.
	Nearby Kind = iota + 1
	// Live sources have no end of their own, so a drain ends them even in an inner stream.
	Live
	// Finite sources end with a drain, except in an inner stream.
	Finite
	// Accepted values have been taken already, so no drain stops them.
	Accepted
)

// Drain is the graceful stop: the sources under s take nothing more and complete,
// and the stages deliver what they hold. It runs no user code.
func (s *Scope) Drain() {
	w := &Wave{pending: 1}
	s.spread(Finite, w)
	w.arrived()
}

// Drain carries a drain on into u, from any goroutine. If u does the work of an inner
// stream, began is when that began. w may be nil.
func (u *Subscription) Drain(kind Kind, began Moment, w *Wave) {
	w.extend()
	u.interject(func() {
		u.root.began = began
		u.root.spread(kind, w)
		w.arrived()
	})
}

// CatchWave is for a source that starts in a scope which a drain has already passed. It
// calls f in a later job, with one wave for all the sources that have started by then.
func (s *Scope) CatchWave(f func(*Wave)) {
	u := s.sub
	u.latecomers = append(u.latecomers, f)
	if len(u.latecomers) > 1 {
		return
	}
	u.jobs.Push(jobFunc(func() {
		w := &Wave{pending: 1}
		for _, f := range u.latecomers {
			f(w)
		}
		u.latecomers = nil
		w.arrived()
	}))
}

// Drains reports whether sources of that kind must complete.
func (s *Scope) Drains(kind Kind) bool { return s.drain >= kind }

// Drained returns how far a drain has got in s, or 0.
func (s *Scope) Drained() Kind { return s.drain }

// OnDrain has f called, in a job of its own, when a drain ends the Live sources of s or
// if one has. If a drain of the Finite ones follows, f is called again.
func (s *Scope) OnDrain(f func()) {
	hook := &drainHook{scoped: scoped{s, f}}
	s.Own(&hook.tie, hook)
	hook.DrainTo(s.drain, nil)
}

// Inner returns a Child for the work on an accepted value. A drain ends only the
// Live sources in it. Call it before the function that builds the work.
func (s *Scope) Inner() *Scope {
	inner := s.Child().limitDrain(Live)
	inner.began = Moment(moments.Load())
	return inner
}

// Moment orders the building of a source and the beginning of an inner stream.
type Moment uint64

var moments atomic.Uint64

// NewMoment returns, to any goroutine, a moment after that of every inner stream so far.
func NewMoment() Moment { return Moment(moments.Add(1)) }

// WorkBegan returns when the outermost inner stream began that a drain is letting finish
// around s. A drain must have got as far as Live in s, and no further.
func (s *Scope) WorkBegan() Moment {
	for s.parent != nil && s.parent.drain == Live {
		s = s.parent
	}
	return s.began
}

// AsInner returns s if it comes from Inner, and otherwise s.Inner(). So a stream
// that goes on with itself does not grow.
func (s *Scope) AsInner() *Scope {
	if s.reach == Live {
		return s
	}
	return s.Inner()
}

// Shielded has no drain of its parent end anything in s, which must be new.
func (s *Scope) Shielded() *Scope { return s.limitDrain(Nearby) }

func (s *Scope) limitDrain(reach Kind) *Scope {
	s.reach, s.drain = reach, min(s.drain, reach)
	return s
}

// Drainer is a Stopper that hears at once when a drain gets further in its scope. It
// must leave the scope's members as they are, and run no user code.
type Drainer interface{ DrainTo(Kind, *Wave) }

// DrainTo implements Drainer.
func (s *Scope) DrainTo(kind Kind, w *Wave) { s.spread(min(kind, s.reach), w) }

func (s *Scope) spread(kind Kind, w *Wave) {
	if s.drain >= kind {
		return
	}
	s.drain = kind
	s.sub.fuel = 0 // Every loop gives way, and looks at Drains as it goes on.
	for member := range s.owned.All() {
		if d, ok := member.(Drainer); ok {
			d.DrainTo(kind, w)
		}
	}
}

type drainHook struct {
	scoped
	tie Tie
}

func (h *drainHook) Stop() {}

func (h *drainHook) DrainTo(kind Kind, _ *Wave) {
	if kind >= Live {
		h.scope.sub.jobs.Push(&h.scoped)
	}
}

// Wave is one drain on its way through several subscriptions, as it passes shared
// sources. Any goroutine may use it. A nil Wave has arrived everywhere.
type Wave struct {
	mu      sync.Mutex
	pending int // the subscriptions that it has yet to reach
	waiting []func()
}

// Then calls f, on any goroutine, once the wave has arrived everywhere.
func (w *Wave) Then(f func()) {
	if w == nil {
		f()
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting = append(w.waiting, f)
}

func (w *Wave) extend() {
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.pending++
	}
}

func (w *Wave) arrived() {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending--
	if w.pending == 0 {
		for _, f := range w.waiting {
			f()
		}
	}
}
