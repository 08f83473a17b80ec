package hub

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
)

// Share returns a source whose subscribers use one subscription to src. That opens
// when there are quorum of them, and a later one first gets replay of its values.
func Share[T any](src engine.Source[T], quorum, replay int) engine.Source[T] {
	return engine.New((&shared[T]{src: src, quorum: quorum, replay: replay, built: engine.NewMoment()}).join)
}

type shared[T any] struct {
	src            engine.Source[T]
	quorum, replay int
	built          engine.Moment

	mu sync.Mutex
	// Only the first runs user code, and only the last can be joined. There are several while
	// one that everybody has left is still closing.
	connections []*connection[T]
}

// connection is one subscription to the source, on a queue of its own, so that
// it does not end with the subscriber who opened it.
type connection[T any] struct {
	owner           *shared[T]
	hub             Hub[T]
	sub             *engine.Subscription
	flowing         atomic.Bool
	draining        atomic.Bool
	opensWithReplay atomic.Bool
	reads           atomic.Pointer[groupLink] // set if the source is made from a group

	up       *engine.Scope // of the source; it belongs to the connection's queue
	cutShort error         // set before the hub ends, if a drain has cut work in the source short

	// Guarded by the owner's lock.
	wired, started bool
	abandoned      bool // its users drained before it could start
	users          int
	requests       [engine.Finite + 1]int // the users, by the drain that they ask for
	undrained      fifo.List[*user[T]]
	workBegan      engine.Moment // that of an inner stream which has built the Share
	drained        engine.Kind
	quorate        bool
	closed         func() // lets the last subscriber report its end
}

// downstream is a Share's connection, as the sources that it subscribes to see it.
type downstream interface {
	subscription() *engine.Subscription
	hasStarted() bool
	readsGroup(g *groupLink)
	canvass(asking []downstream, done func())
}

type downstreamKey struct{}

// downstreamOf returns the connection in whose subscription s is, or nil.
func downstreamOf(s *engine.Scope) downstream {
	sub := s.Subscription()
	if c, ok := sub.Context().Value(downstreamKey{}).(downstream); ok && c.subscription() == sub {
		return c
	}
	return nil
}

func (c *connection[T]) subscription() *engine.Subscription { return c.sub }

func (c *connection[T]) hasStarted() bool {
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	return c.started
}

func (c *connection[T]) readsGroup(g *groupLink) { c.reads.Store(g) }

func (sh *shared[T]) join(s *engine.Scope, out engine.Sink[T]) {
	u := &user[T]{scope: s, mayDrain: s.HasSignal() || downstreamOf(s) != nil}
	sh.mu.Lock()
	c := sh.joinable(s)
	u.connection = c
	u.enrol()
	c.users++
	completesQuorum := !c.quorate && c.users >= sh.quorum
	c.quorate = c.quorate || completesQuorum
	quorate := c.quorate
	b := c.hub.join(s, out)
	b.shared = u
	sh.mu.Unlock()
	if completesQuorum {
		c.wire()
	}
	if quorate {
		// It stays paused until the other branches of this pipeline have joined.
		s.Subscription().Waker(c.flow)()
	}
	s.Include(c.sub)
	if g := c.reads.Load(); g != nil {
		g.link(s)
	}
	b.start()
}

// joinable returns the connection for a new user in s. One whose source has been drained
// will do only if it is work that runs to its end, and s is being drained too.
func (sh *shared[T]) joinable(s *engine.Scope) *connection[T] {
	if n := len(sh.connections); n > 0 {
		c := sh.connections[n-1]
		if c.users > 0 && !c.abandoned && (c.drained == 0 || c.drained == engine.Live && s.Drained() != 0) {
			return c
		}
	}
	c := &connection[T]{owner: sh, hub: Hub[T]{Replay: sh.replay}}
	ctx := context.WithValue(context.WithoutCancel(s.Context()), downstreamKey{}, downstream(c))
	c.sub = engine.Prepare(ctx, c.disconnected)
	sh.connections = append(sh.connections, c)
	return c
}

// wire sets the source up at once, even if an older connection is still closing, so
// that a hot one has its subscriber. No user code runs before the connection starts.
func (c *connection[T]) wire() {
	engine.Wire(c.sub, engine.New(c.feed), nil)
	c.opensWithReplay.Store(anyBranch(c.up, replayer.hasReplay))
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
	}, func(err error) {
		c.cutShort = s.TakeCutShort()
		out.End(err)
	})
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
	if !c.hasStarted() {
		cold()
		return
	}
	c.flow()
	c.sub.Waker(func() {
		if c.up.Stopped() {
			done()
			return
		}
		waiting, hasInlets := c.up.CatchUp()
		if !hasInlets {
			cold()
			return
		}
		begun()
		waiting.OnStop(done)
	})()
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
