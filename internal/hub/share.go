package hub

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/engine"
)

// Share returns a source whose subscribers use one subscription to src. That opens
// when there are quorum of them, and a later one first gets replay of its values.
func Share[T any](src engine.Source[T], quorum, replay int) engine.Source[T] {
	return engine.New((&shared[T]{src: src, quorum: quorum, replay: replay}).join)
}

type shared[T any] struct {
	src            engine.Source[T]
	quorum, replay int

	mu sync.Mutex
	// Only the first runs user code, and only the last can be joined. There are several while
	// one that everybody has left is still closing.
	connections []*connection[T]
}

// connection is one subscription to the source, on a queue of its own, so that
// it does not end with the subscriber who opened it.
type connection[T any] struct {
	owner    *shared[T]
	hub      Hub[T]
	sub      *engine.Subscription
	flowing  atomic.Bool
	draining atomic.Bool
	reads    atomic.Pointer[groupLink] // set if the source is made from a group

	up *engine.Scope // of the source; it belongs to the connection's queue

	// Guarded by the owner's lock.
	wired, started bool
	abandoned      bool // its users drained before it could start
	users          int
	drains         [engine.Finite + 1]int // the users, by how far a drain has got in them
	drained        engine.Kind
	quorate        bool
	closed         func() // lets the last subscriber report its end
}

func (sh *shared[T]) join(s *engine.Scope, out engine.Sink[T]) {
	sh.mu.Lock()
	c := sh.joinable(s.Context())
	c.users++
	c.drains[s.Drained()]++
	completesQuorum := !c.quorate && c.users >= sh.quorum
	c.quorate = c.quorate || completesQuorum
	quorate := c.quorate
	b := c.hub.join(s, out, c)
	sh.mu.Unlock()
	if completesQuorum {
		c.wire()
	}
	if quorate {
		// It stays paused until the other branches of this pipeline have joined.
		s.Subscription().Waker(c.flow)()
	}
	s.Include(c.sub)
	b.start()
	if g := c.reads.Load(); g != nil {
		g.link(s)
	}
}

func (sh *shared[T]) joinable(ctx context.Context) *connection[T] {
	if n := len(sh.connections); n > 0 {
		if c := sh.connections[n-1]; c.users > 0 && c.drained == 0 && !c.abandoned {
			return c
		}
	}
	c := &connection[T]{owner: sh, hub: Hub[T]{Replay: sh.replay}}
	ctx = context.WithValue(context.WithoutCancel(ctx), readerKey{}, reader(c))
	c.sub = engine.Prepare(ctx, c.disconnected)
	sh.connections = append(sh.connections, c)
	return c
}

// wire sets the source up at once, even if an older connection is still closing, so
// that a hot one has its subscriber. No user code runs before the connection starts.
func (c *connection[T]) wire() {
	engine.Wire(c.sub, engine.New(c.feed), nil)
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	c.wired = true
	c.owner.startFirst()
}

func (sh *shared[T]) startFirst() {
	if len(sh.connections) > 0 && sh.connections[0].wired && !sh.connections[0].abandoned {
		sh.connections[0].start()
	}
}

func (c *connection[T]) start() {
	if !c.started {
		c.started = true
		c.sub.Start()
	}
}

func (sh *shared[T]) remove(c *connection[T]) {
	sh.connections = slices.DeleteFunc(sh.connections, func(other *connection[T]) bool { return other == c })
}

// feed is a stage that sends the source's values to the hub, and none on.
func (c *connection[T]) feed(s *engine.Scope, out engine.Sink[T]) {
	up := s.Gated()
	c.up = up
	up.OnStarved(c.hub.setStarved)
	onRoom := s.Subscription().Waker(func() { up.SetPaused(false) })
	c.owner.src.Attach(up, func(v T) {
		if c.hub.Push(v, onRoom) {
			up.SetPaused(true)
		}
	}, out.End)
	s.SetPaused(true)
}

func (c *connection[T]) flow() {
	if !c.flowing.Swap(true) {
		c.sub.Regulate(func() bool { return false })
	}
}

// catchUp calls cold if the source has no values from outside. Otherwise it calls
// begun, and then done once those that it has by now are in the hub. It calls them on
// any goroutine.
func (c *connection[T]) catchUp(cold, begun, done func()) {
	c.owner.mu.Lock()
	started := c.started
	c.owner.mu.Unlock()
	if !started {
		cold()
		return
	}
	c.flow()
	c.sub.Waker(func() {
		if c.up.Stopped() {
			done()
			return
		}
		waiting := c.up.Child()
		if !c.up.CatchUp(waiting.Stop) {
			cold()
			return
		}
		begun()
		waiting.OnStop(done)
	})()
}

// readsGroup implements reader.
func (c *connection[T]) readsGroup(s *engine.Scope, g *groupLink) {
	if s.Subscription() == c.sub {
		c.reads.Store(g)
	}
}

// recount notes that a drain has got further in one user.
func (c *connection[T]) recount(from, to engine.Kind, w *engine.Wave) {
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	c.drains[from]--
	c.drains[to]++
	c.drainIfAllDo(w)
}

// recheck is for users that joined during a drain, once the other branches of their
// pipeline have joined too.
func (c *connection[T]) recheck(w *engine.Wave) {
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	c.drainIfAllDo(w)
}

// drainIfAllDo passes a drain on to the source once every user drains, or is a signal
// for one that does. A connection that still waits for an older one is not waited for.
func (c *connection[T]) drainIfAllDo(w *engine.Wave) {
	kind := engine.Finite
	if c.drains[engine.Live] > 0 && c.reads.Load() != nil {
		kind = engine.Live // The source is part of a group's work, which runs to its end.
	}
	switch {
	case c.drains[0] > 0 || c.drains[engine.Nearby] == c.users || c.drained >= kind:
	case c.started:
		c.drained = kind
		c.draining.Store(true)
		c.sub.Drain(kind, w)
	case c.wired:
		c.abandoned = true
	}
}

func (c *connection[T]) leave(s *engine.Scope, drain engine.Kind) {
	sh := c.owner
	sh.mu.Lock()
	defer sh.mu.Unlock()
	c.users--
	c.drains[drain]--
	switch {
	case c.users > 0:
		c.drainIfAllDo(nil)
	case !slices.Contains(sh.connections, c):
	case !c.wired:
		sh.remove(c)
	default:
		c.closed = s.Dismiss(c.sub)
		c.start() // If it had not, all that it does is to end.
	}
}

func (c *connection[T]) disconnected(err error) {
	sh := c.owner
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.remove(c)
	c.hub.End(err)
	if c.closed != nil {
		c.closed()
	}
	sh.startFirst()
}
