package flow

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/intake"
	"github.com/rebound-go/rebound/retry/internal/monitor"
)

// value is one value on its way through the stages.
type value[T any] struct {
	*node
	v T // zero if the node has failed, or if the flow borrows its messages
}

// borrowing gets the values of a flow that are still its messages. Each function that may
// change one gets it as it first came. A nil *borrowing takes a value as it is.
type borrowing[M any] struct{}

func (b *borrowing[M]) peek(v value[M]) M {
	if b == nil {
		return v.v
	}
	return v.message.receipt.(intake.Message[M]).Peek()
}

func (b *borrowing[M]) lend(v value[M]) M {
	if b == nil {
		return v.v
	}
	return v.message.receipt.(intake.Message[M]).Lend()
}

// node is a value's descent from its messages. A stage that makes one value of another keeps
// the node. FlatMap gives a node children, and Gather gives one several parents.
//
// A node is finished when all that was made from it is, and released when nothing holds any
// of that. A value that a stop leaves is released and not finished. One that succeeds during
// a cancellation is finished and never released.
type node struct {
	message *message // nil from a Gather on
	parent  *node    // from a FlatMap
	parents []*node  // from a Gather
	fanOut  *fanOut  // the FlatMap that counts it

	unfinished, unreleased int // its own value, or else its children

	share   *share
	order   each.Order
	failure error // with which it is to give up, at the next Each or EachBatch
}

// finish says that the node's own value, or one of its children, is finished.
func (n *node) finish() {
	if n.unfinished--; n.unfinished == 0 {
		n.tellParents((*node).finish, (*message).finish)
	}
}

// release says the same of being released.
func (n *node) release() {
	if n.unreleased--; n.unreleased > 0 {
		return
	}
	if n.fanOut != nil {
		n.fanOut.countOut()
	}
	n.tellParents((*node).release, (*message).release)
}

func (n *node) tellParents(parent func(*node), root func(*message)) {
	switch {
	case n.parent != nil:
		parent(n.parent)
	case n.parents == nil:
		root(n.message)
	default:
		for _, p := range n.parents {
			parent(p)
		}
	}
}

// messages yields those that the node was made from, some perhaps more than once. Any
// goroutine may use it.
func (n *node) messages(yield func(*message) bool) bool {
	switch {
	case n.message != nil:
		return yield(n.message)
	case n.parent != nil:
		return n.parent.messages(yield)
	}
	for _, p := range n.parents {
		if !p.messages(yield) {
			return false
		}
	}
	return true
}

func (n *node) eachMessage(f func(*message)) {
	n.messages(func(m *message) bool { f(m); return true })
}

// void reports whether all its messages are.
func (n *node) void() bool { return n.messages(func(m *message) bool { return m.receipt.Void() }) }

func (n *node) firstMessage() (first *message) {
	n.messages(func(m *message) bool { first = m; return false })
	return first
}

// message is the root of some nodes.
type message struct {
	node
	run     *run
	receipt intake.Receipt
	ctx     context.Context  // from Options.Context, once a stage has asked
	moved   func(each.State) // set for a suspect
	outcome monitor.Phase
	counted counted
	letter  atomic.Pointer[letter]
}

// counted is a message in the Monitor, which it leaves with its scope at the latest.
type counted struct {
	watch *monitor.Watch // nil if there is no Monitor
	entry monitor.Entry
	tie   engine.Tie
}

func (c *counted) end(phase monitor.Phase) {
	if c.watch != nil {
		c.tie.Remove()
		c.watch.Move(&c.entry, phase, false)
	}
}

// Stop implements engine.Stopper.
func (c *counted) Stop() { c.end(monitor.Gone) }

func (m *message) finish() {
	m.receipt.Finish()
	m.counted.end(m.outcome)
}

func (m *message) release() {
	m.counted.end(monitor.Gone)
	r, receipt := m.run, m.receipt
	r.live--
	*m = message{}
	r.spares.Put(m)
	receipt.Release()
}

// letter is the one call of DeadLetter for a message.
type letter struct {
	done chan struct{}
	err  error
}

// deadLetter runs on a goroutine. If another of the message's values has given up first, it
// waits for that one's letter.
func (m *message) deadLetter(ctx context.Context, failure error) error {
	mine := &letter{done: make(chan struct{}), err: errLetterPanicked}
	if m.letter.CompareAndSwap(nil, mine) {
		defer close(mine.done)
		mine.err = m.receipt.DeadLetter(ctx, failure)
		return mine.err
	}
	first := m.letter.Load()
	select {
	case <-first.done:
		return first.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

var errLetterPanicked = errors.New("DeadLetter panicked")
