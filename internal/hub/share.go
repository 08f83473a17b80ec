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
	// Only the first runs, and only the last can be joined. There are several while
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

	// Guarded by the owner's lock.
	start           func() // nil once called
	users, drainers int
	quorate         bool
	closed          func() // lets the last subscriber report its end
}

func (sh *shared[T]) join(s *engine.Scope, out engine.Sink[T]) {
	sh.mu.Lock()
	c := sh.joinable(s.Context())
	c.users++
	c.quorate = c.quorate || c.users >= sh.quorum
	quorate := c.quorate
	b := c.hub.join(s, out, c)
	sh.mu.Unlock()
	b.start()
	if quorate {
		// It connects at once, in case the source is hot, but stays paused until the
		// other branches of this pipeline have joined.
		sh.connect()
		s.Subscription().Waker(c.flow)()
	}
}

func (sh *shared[T]) joinable(ctx context.Context) *connection[T] {
	if n := len(sh.connections); n > 0 {
		if c := sh.connections[n-1]; c.users > 0 && !c.draining.Load() {
			return c
		}
	}
	c := &connection[T]{owner: sh, hub: Hub[T]{Replay: sh.replay}}
	c.sub, c.start = engine.Prepare(context.WithoutCancel(ctx), engine.New(c.feed), nil, c.disconnected)
	c.sub.Regulate(c.paused)
	sh.connections = append(sh.connections, c)
	return c
}

// connect starts the first connection, if it is due.
func (sh *shared[T]) connect() {
	var start func()
	sh.mu.Lock()
	if len(sh.connections) > 0 && sh.connections[0].quorate {
		start, sh.connections[0].start = sh.connections[0].start, nil
	}
	sh.mu.Unlock()
	if start != nil {
		start()
	}
}

func (sh *shared[T]) remove(c *connection[T]) {
	sh.connections = slices.DeleteFunc(sh.connections, func(other *connection[T]) bool { return other == c })
}

// feed is a stage that sends the source's values to the hub, and none on.
func (c *connection[T]) feed(s *engine.Scope, out engine.Sink[T]) {
	up := s.Gated()
	onRoom := s.Subscription().Waker(func() { up.SetPaused(false) })
	c.owner.src.Attach(up, func(v T) {
		if c.hub.Push(v, onRoom) {
			up.SetPaused(true)
		}
	}, out.End)
}

func (c *connection[T]) paused() bool { return !c.flowing.Load() }

func (c *connection[T]) flow() {
	if !c.flowing.Swap(true) {
		c.sub.Regulate(c.paused)
	}
}

// flush calls reply, on any goroutine, once the values that the source has accepted
// have had their chance to reach the hub.
func (c *connection[T]) flush(reply func(hasInlets bool)) {
	c.owner.mu.Lock()
	started := c.start == nil
	c.owner.mu.Unlock()
	if started {
		c.flow()
		c.sub.Flush(reply)
	} else {
		reply(false)
	}
}

func (c *connection[T]) subscriberDrains() {
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	c.drainers++
	c.drainIfAllDo()
}

func (c *connection[T]) drainIfAllDo() {
	if c.quorate && c.drainers == c.users && !c.draining.Swap(true) {
		c.sub.Drain()
	}
}

func (c *connection[T]) leave(s *engine.Scope, wasDraining bool) {
	sh := c.owner
	sh.mu.Lock()
	defer sh.mu.Unlock()
	c.users--
	if wasDraining {
		c.drainers--
	}
	switch {
	case !slices.Contains(sh.connections, c):
	case c.users > 0:
		c.drainIfAllDo()
	case c.start != nil:
		sh.remove(c)
	default:
		c.closed = s.Dismiss(c.sub)
	}
}

func (c *connection[T]) disconnected(err error) {
	sh := c.owner
	sh.mu.Lock()
	sh.remove(c)
	c.hub.End(err)
	if c.closed != nil {
		c.closed()
	}
	sh.mu.Unlock()
	sh.connect()
}
