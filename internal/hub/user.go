package hub

import (
	"slices"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
)

// user is a subscriber as its Share's connection sees it. This file decides when the
// users' drains become that of the source.
type user[T any] struct {
	*connection[T]
	scope    *engine.Scope
	mayDrain bool // it has a signal downstream, or feeds another Share

	// Guarded by the lock of the Share.
	asks  engine.Kind         // the drain that it asks of the source
	place fifo.Link[*user[T]] // in undrained, while it asks for none
}

// request returns the drain that a user in s asks of the source. A Share that an inner
// stream has built is part of its work, which runs to its end. Any other is a live source,
// and must end.
func (sh *shared[T]) request(s *engine.Scope) engine.Kind {
	if s.Drained() == engine.Live && s.WorkBegan() >= sh.built {
		return engine.Finite
	}
	return s.Drained()
}

// enrol counts u, with the drain that it asks for now. The caller has the lock.
func (u *user[T]) enrol() {
	u.asks = u.owner.request(u.scope)
	u.requests[u.asks]++
	u.place.Value = u
	switch {
	case u.asks == engine.Live:
		u.workBegan = u.scope.WorkBegan()
	case u.asks != 0:
	case u.mayDrain:
		u.undrained.Push(&u.place)
	default:
		u.undrained.PushFront(&u.place) // It settles a canvass with no question.
	}
}

func (u *user[T]) withdraw() {
	u.requests[u.asks]--
	u.place.Remove()
}

// recount notes that a drain has got further in u.
func (u *user[T]) recount(w *engine.Wave) {
	u.owner.mu.Lock()
	defer u.owner.mu.Unlock()
	u.withdraw()
	u.enrol()
	u.drainIfAllDo(w)
}

// recheck is for users that joined during a drain, once the other branches of their
// pipeline have joined too.
func (c *connection[T]) recheck(w *engine.Wave) {
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	c.drainIfAllDo(w)
}

// drainIfAllDo passes a drain on to the source once every user drains, or is a signal for
// one that does. A connection that has yet to start is waited for only if it is work.
func (c *connection[T]) drainIfAllDo(w *engine.Wave) {
	kind := engine.Finite
	if c.requests[engine.Live] > 0 {
		kind = engine.Live
	}
	switch {
	case !c.undrained.Empty() || c.requests[engine.Nearby] == c.users || c.drained >= kind || c.abandoned:
	case c.started || kind == engine.Live:
		if !c.started {
			w = nil // It could hold up the users that the connection waits for.
		}
		c.drained = kind
		c.draining.Store(true)
		c.sub.Drain(kind, c.workBegan, w)
	case c.wired:
		c.abandoned = true
	}
}

// canvass has the users that do not drain look at their signals, one after another. It calls
// done, on any goroutine, once all of them drain or one is known to go on. asking has the
// connections upstream that wait for this one.
func (c *connection[T]) canvass(asking []downstream, done func()) {
	u := c.firstUndrained()
	if u == nil || !u.mayDrain || slices.Contains(asking, downstream(c)) {
		done()
		return
	}
	next := downstreamOf(u.scope)
	if next != nil && !next.hasStarted() {
		done() // It may be waiting for the very connection that asks.
		return
	}
	answer := u.scope.Subscription().Waker(func() {
		if c.firstUndrained() == u {
			done()
		} else {
			c.canvass(asking, done)
		}
	})
	u.scope.CheckSignals(func() {
		if next != nil {
			next.canvass(append(slices.Clip(asking), c), answer)
		} else {
			answer()
		}
	})
}

func (c *connection[T]) firstUndrained() *user[T] {
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	if c.undrained.Empty() {
		return nil
	}
	return c.undrained.Front()
}

func (u *user[T]) leave() {
	c, sh := u.connection, u.owner
	sh.mu.Lock()
	defer sh.mu.Unlock()
	c.users--
	u.withdraw()
	switch {
	case c.users > 0:
		c.drainIfAllDo(nil)
	case !slices.Contains(sh.connections, c):
	case !c.wired:
		sh.remove(c)
	default:
		c.closed = u.scope.Dismiss(c.sub)
		c.start() // If it had not, all that it does is to end.
	}
}
