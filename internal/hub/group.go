package hub

import (
	"sync"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
)

const errGroupTaken = fault.Misuse("operators.GroupBy: a group takes one subscriber at a time, and only until the stream that f returned has ended")

// Split is a source whose values are dealt out to groups. It is paused while they
// hold Limit values between them.
type Split struct {
	Source *engine.Scope
	Limit  int
	held   int
}

func (s *Split) count(change int) {
	s.held += change
	s.Source.SetPaused(s.held >= s.Limit)
}

// Group holds one key's values for its reader. The reader may be on another queue,
// as that of a Share is. All methods but Subscribe belong to the queue of the Split.
type Group[T any] struct {
	split *Split
	groupLink
	waiting *groupReader[T] // on this queue, and with nothing to read

	mu        sync.Mutex
	held      fifo.Ring[T]
	reader    *groupReader[T]
	read      bool // it has delivered a value
	completed bool
	closed    bool
}

// groupLink ties the clocks of the stream that is made from a group to the Split.
type groupLink struct {
	scope *engine.Scope // of that stream
	feed  engine.Feed
}

// link does so for the stages downstream of s. If those are in a Share's connection, it
// tells that, so that the Share's subscribers are linked in turn.
func (g *groupLink) link(s *engine.Scope) {
	if s.Subscription() == g.scope.Subscription() {
		g.feed.Link(s, g.scope)
	} else if c := downstreamOf(s); c != nil {
		c.readsGroup(g)
	}
}

type groupReader[T any] struct {
	group   *Group[T]
	scope   *engine.Scope
	out     engine.Sink[T]
	local   bool // on the queue of the Split
	waiting bool
	left    int // the values that it takes before a drain completes it, or -1
	pump    engine.Pump
	tie     engine.Tie
}

// NewGroup returns a group that holds values, of which there is at least one.
func NewGroup[T any](split *Split, scope *engine.Scope, values []T) *Group[T] {
	g := &Group[T]{split: split, groupLink: groupLink{scope, engine.NewFeed(split.Source)}, completed: split.Source.Stopped()}
	for _, v := range values {
		g.held.Push(v)
	}
	split.count(len(values))
	return g
}

// Push adds a value.
func (g *Group[T]) Push(v T) {
	if r := g.waiting; r != nil && r.scope.Ready() {
		engine.Pass(r.scope, r.out.Next, v)
		if !r.scope.Ready() {
			r.pump.Wake()
		}
		return
	}
	g.split.count(+1)
	g.update(func() { g.held.Push(v) })
}

// Complete ends the group behind the values that it holds.
func (g *Group[T]) Complete() { g.update(func() { g.completed = true }) }

// Close returns the values for the key's next group. The value that opened this
// one is spent even if nobody read it, or such groups would open for ever.
func (g *Group[T]) Close() (rest []T) {
	g.update(func() {
		rest = g.held.Slice()
		g.split.count(-len(rest))
		if !g.read {
			rest = rest[1:]
		}
		g.held, g.completed, g.closed = fifo.Ring[T]{}, true, true
	})
	return rest
}

// update makes a change under the lock, and then tells the reader.
func (g *Group[T]) update(change func()) {
	g.mu.Lock()
	change()
	r := g.reader
	g.mu.Unlock()
	if r != nil && r.local {
		r.pump.Wake()
	} else if r != nil {
		r.scope.Send(r.pump.Wake)
	}
}

// Subscribe makes out the group's reader, from any queue.
func (g *Group[T]) Subscribe(s *engine.Scope, out engine.Sink[T]) {
	r := &groupReader[T]{group: g, scope: s, out: out, left: -1, local: s.Subscription() == g.scope.Subscription()}
	r.pump.Init(s, r.pass)
	g.link(s)
	s.Soon(r.begin) // A Share's last connection may still have the group.
}

func (r *groupReader[T]) begin() {
	g, s := r.group, r.scope
	g.mu.Lock()
	refused := g.reader != nil || g.closed
	if !refused {
		g.reader = r
	}
	g.mu.Unlock()
	if refused {
		engine.End(s, r.out, errGroupTaken)
		return
	}
	s.Own(&r.tie, r)
	r.DrainTo(s.Drained(), nil)
	r.pump.Wake()
}

// DrainTo implements engine.Drainer. Only a drain from within the group's own stream
// gets so far. The reader takes what the group holds, and leaves the rest to the next group.
func (r *groupReader[T]) DrainTo(kind engine.Kind, _ *engine.Wave) {
	if kind < engine.Finite {
		return
	}
	r.setWaiting(false)
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	r.left = r.group.held.Len()
	r.scope.Post(r.pump.Wake)
}

// Mark implements engine.Inlet. A cut waits for the value that opened the group, which
// would be spent. The later ones go to the next group.
func (r *groupReader[T]) Mark(bool, func()) engine.Backlog {
	return func() (left int64, known bool) {
		r.group.mu.Lock()
		defer r.group.mu.Unlock()
		if !r.group.read && r.group.reader == r {
			left = 1
		}
		return left, true
	}
}

func (r *groupReader[T]) pass() {
	for r.pump.Next() {
		v, ok, completed := r.take()
		r.setWaiting(!ok && !completed)
		if !ok {
			if completed {
				r.out.End(nil)
			}
			return
		}
		r.out.Next(v)
	}
	r.setWaiting(false)
}

func (r *groupReader[T]) take() (v T, ok, completed bool) {
	g := r.group
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.held.Len() == 0 || r.left == 0 {
		return v, false, g.completed || r.left == 0
	}
	r.left = max(r.left-1, -1)
	g.read = true
	if r.local {
		g.split.count(-1)
	} else {
		g.split.Source.Send(func() { g.split.count(-1) })
	}
	return g.held.Pop(), true, false
}

func (r *groupReader[T]) setWaiting(waiting bool) {
	g := r.group
	if r.waiting == waiting {
		return
	}
	r.waiting = waiting
	if !r.local {
		g.scope.Send(func() { g.feed.SetWaiting(waiting) })
		return
	}
	g.feed.SetWaiting(waiting)
	g.waiting = nil
	if waiting {
		g.waiting = r
	}
}

// Stop implements engine.Stopper.
func (r *groupReader[T]) Stop() {
	r.setWaiting(false)
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	r.group.reader = nil
}
