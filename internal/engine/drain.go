package engine

// Kind sorts sources by the drains that end them.
type Kind uint8

const (
	// Live sources have no end of their own, so every drain ends them.
	Live Kind = iota + 1
	// Finite sources end with a drain, except in an inner stream.
	Finite
	// Accepted values have been taken already, so no drain stops them.
	Accepted
)

// Drain is the graceful stop: the sources under s take nothing more and complete,
// and the stages deliver what they hold. It runs no user code.
func (s *Scope) Drain() {
	s.sub.fuel = 0 // Every loop gives way, and looks at Drains as it goes on.
	s.spread(Finite)
}

// Drains reports whether sources of that kind must complete.
func (s *Scope) Drains(kind Kind) bool { return s.drain >= kind }

// OnDrain has f called, in a job of its own, when a drain reaches s or if one has.
// An inner stream's drain may be followed by a full one, and f is then called again.
func (s *Scope) OnDrain(f func()) {
	hook := &drainHook{scoped: scoped{s, f}}
	s.Own(&hook.tie, hook)
	if s.Drains(Live) {
		hook.drained(s.drain)
	}
}

// Inner returns a Child for the work on an accepted value. A drain ends only the
// Live sources in it.
func (s *Scope) Inner() *Scope { return s.Child().behind(Live) }

// AsInner returns s if it comes from Inner, and otherwise s.Inner(). So a stream
// that goes on with itself does not grow.
func (s *Scope) AsInner() *Scope {
	if s.shield == Live {
		return s
	}
	return s.Inner()
}

// Shielded keeps every drain of its parent away from s, which must be new.
func (s *Scope) Shielded() *Scope { return s.behind(Finite) }

func (s *Scope) behind(shield Kind) *Scope {
	s.shield, s.drain = shield, min(s.drain, Finite-shield)
	return s
}

// drainer is a Stopper that hears of a drain. It must leave its scope's members as
// they are, and run no user code.
type drainer interface{ drained(Kind) }

func (s *Scope) drained(kind Kind) { s.spread(min(kind, Finite-s.shield)) }

func (s *Scope) spread(kind Kind) {
	if s.drain >= kind {
		return
	}
	s.drain = kind
	for member := range s.owned.All() {
		if d, ok := member.(drainer); ok {
			d.drained(kind)
		}
	}
}

type drainHook struct {
	scoped
	tie Tie
}

func (h *drainHook) Stop() {}

func (h *drainHook) drained(Kind) { h.scope.sub.jobs.Push(&h.scoped) }
