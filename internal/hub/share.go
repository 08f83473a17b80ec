package hub

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/engine"
)

// Share returns a source whose subscribers use one subscription to src.
func Share[T any](src engine.Source[T]) engine.Source[T] {
	return engine.New((&shared[T]{src: src}).join)
}

type shared[T any] struct {
	src engine.Source[T]

	// The two differ while a connection that everybody left is still closing;
	// the next one waits for it.
	mu       sync.Mutex
	joinable *connection[T]
	running  *connection[T]
}

// connection is one subscription to the source, on a queue of its own, so that
// it does not end with the subscriber who opened it.
type connection[T any] struct {
	hub     Hub[T]
	ctx     context.Context
	users   int
	flowing atomic.Bool
	sub     *engine.Subscription
	closed  func() // lets the last subscriber report its end
}

func (sh *shared[T]) join(s *engine.Scope, out engine.Sink[T]) {
	sh.mu.Lock()
	if sh.joinable == nil {
		sh.joinable = &connection[T]{ctx: context.WithoutCancel(s.Context())}
	}
	c := sh.joinable
	c.users++
	c.hub.Join(s, out)
	sh.mu.Unlock()
	s.OnStop(func() { sh.leave(s, c) })
	// It connects at once, in case the source is hot, but stays paused until the
	// other branches of this pipeline have joined.
	sh.connect()
	s.Post(func() {
		sh.mu.Lock()
		defer sh.mu.Unlock()
		if !c.flowing.Swap(true) && c.sub != nil {
			c.sub.Regulate(c.paused)
		}
	})
}

func (c *connection[T]) paused() bool { return !c.flowing.Load() }

func (sh *shared[T]) leave(s *engine.Scope, c *connection[T]) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if c.users--; c.users > 0 {
		return
	}
	if sh.joinable == c {
		sh.joinable = nil
	}
	if sh.running == c {
		c.closed = s.Dismiss(c.sub)
	}
}

func (sh *shared[T]) connect() {
	sh.mu.Lock()
	c := sh.joinable
	if c == nil || sh.running != nil {
		sh.mu.Unlock()
		return
	}
	var start func()
	sh.running = c
	c.sub, start = engine.Prepare(c.ctx, c.feed(sh.src), nil, func(err error) { sh.disconnected(c, err) })
	c.sub.Regulate(c.paused)
	sh.mu.Unlock()
	start()
}

// feed returns a stage that sends the values of src to the hub, and none on.
func (c *connection[T]) feed(src engine.Source[T]) engine.Source[T] {
	return engine.New(func(s *engine.Scope, out engine.Sink[T]) {
		up := s.Gated()
		resume := func() { up.SetPaused(false) }
		onRoom := func() { up.Send(resume) }
		src.Attach(up, func(v T) { up.SetPaused(c.hub.Push(v, onRoom)) }, out.End)
	})
}

func (sh *shared[T]) disconnected(c *connection[T], err error) {
	sh.mu.Lock()
	sh.running = nil
	if sh.joinable == c {
		sh.joinable = nil
	}
	c.hub.End(err)
	if c.closed != nil {
		c.closed()
	}
	sh.mu.Unlock()
	sh.connect()
}
