// Package consumertest has an in-memory [Broker], on which a handler and a policy
// meet the consumers' real behaviour, and [CheckAdapter], a suite for any adapter.
//
// The Broker takes its time from the subscription's context. Under package
// testutil, an hour's outage takes milliseconds, and goes the same way every time.
package consumertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
)

// ErrDown is the error of a request to a Broker that is down.
var ErrDown = errors.New("consumertest: the broker is down")

var errCrashed = errors.New("consumertest: the process has crashed")

// Message is a message of a [Broker]. One that was parked has its first position.
type Message[T any] struct {
	Key       string
	Value     T
	Partition int // 0 on a queue
	Offset    int64
	// Deliveries counts how often a queue has delivered the message, this time
	// included. It begins again after parking, and is 0 on a log.
	Deliveries int

	at     place           // where this copy is stored
	parked *retry.Progress // nil if it is fresh
}

func (m Message[T]) progress() (p retry.Progress) {
	if m.parked != nil {
		p = *m.parked
	}
	return p
}

// place is an offset in a partition. Those of parked messages follow the others.
type place struct {
	partition int
	offset    int64
}

// String gives the message's position.
func (m Message[T]) String() string {
	return fmt.Sprintf("offset %d of partition %d", m.Offset, m.Partition)
}

// size counts a Value that is a string or bytes.
func (m Message[T]) size() int {
	switch v := any(m.Value).(type) {
	case string:
		return len(v)
	case []byte:
		return len(v)
	}
	return 0
}

// Letter is a dead letter in a [Broker].
type Letter[T any] struct {
	Message[T]
	Attempts int
	Err      error
}

// Broker is a queue or a log in memory, with one group of consumers: each
// subscription to its Source is a member. It is safe for concurrent use.
type Broker[T any] struct {
	source consumer.Source[Message[T]]

	mu      sync.Mutex
	store   store[T]
	down    bool
	letters []Letter[T]
	changed chan struct{} // closed at the next change; nil if nobody waits
}

// store is what differs between a queue and a log. The broker's lock guards it.
type store[T any] interface {
	publish(Message[T])
	park(Message[T])
	unfinished() []Message[T]
	rebalance()
}

// Source returns what [consumer.Consume] reads. Messages whose Value is a string or
// a []byte have its length as their size. Each attempt gets a copy of all that the Value
// has in exported fields, so what a handler changes there reaches nobody else.
func (b *Broker[T]) Source() consumer.Source[Message[T]] { return b.source }

// Publish stores messages with one key. On a log, the key decides the partition, and
// messages with the key "" go to each in turn. It works while the broker is down.
func (b *Broker[T]) Publish(key string, values ...T) {
	b.change(func() {
		for _, v := range values {
			b.store.publish(Message[T]{Key: key, Value: v})
		}
	})
}

// Unfinished returns the messages that are not acknowledged, or on a log not yet
// committed as finished. Those that are parked come last.
func (b *Broker[T]) Unfinished() []Message[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.store.unfinished()
}

// DeadLetter stores a dead letter: use it as EachOptions.DeadLetter. It waits while
// the broker is down.
func (b *Broker[T]) DeadLetter(ctx context.Context, m Message[T], failure error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer consumer.Report(ctx, "dead letter", nil)
	for b.down && ctx.Err() == nil {
		consumer.Report(ctx, "dead letter", ErrDown)
		b.wait(ctx, time.Time{})
	}
	if err := b.reach(ctx); err != nil {
		return err
	}
	b.letters = append(b.letters, Letter[T]{m, consumer.NewDeadLetter(ctx, consumer.Origin{}, failure).Attempts, failure})
	return nil
}

// DeadLetters returns the dead letters, in the order in which they were stored.
func (b *Broker[T]) DeadLetters() []Letter[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.letters)
}

// Parking returns what parks messages in the broker: use it as EachOptions.Parking. It
// fails while the broker is down.
func (b *Broker[T]) Parking() retry.Parking[Message[T]] { return parking[T]{b} }

type parking[T any] struct{ broker *Broker[T] }

func (p parking[T]) Park(ctx context.Context, m Message[T], progress retry.Progress) error {
	m.parked = &progress
	return p.broker.request(ctx, func() {
		p.broker.store.park(m)
		p.broker.wakeAll()
	})
}

func (parking[T]) Progress(m Message[T]) retry.Progress { return m.progress() }

// SetDown takes the broker away from its members, or brings it back. Meanwhile
// leases run out, and members keep their partitions.
func (b *Broker[T]) SetDown(down bool) { b.change(func() { b.down = down }) }

// Rebalance revokes every partition of a log, and gives it to the next member. On a
// queue it ends every lease, so that held messages are delivered again.
func (b *Broker[T]) Rebalance() { b.change(b.store.rebalance) }

// WithCrash returns the context of a process that crash kills. A crash cancels the
// context, and nothing that runs under it reaches a Broker again: no ack, commit,
// hand-back, dead letter or parking. The Broker notices when its Timeout has passed.
func WithCrash(parent context.Context) (ctx context.Context, crash func()) {
	crashed := new(atomic.Bool)
	ctx, cancel := context.WithCancelCause(context.WithValue(parent, crashKey{}, crashed))
	return ctx, func() {
		crashed.Store(true)
		cancel(errCrashed)
	}
}

type crashKey struct{}

func hasCrashed(ctx context.Context) bool {
	crashed, ok := ctx.Value(crashKey{}).(*atomic.Bool)
	return ok && crashed.Load()
}

// reach returns why a request under ctx does not get through. The caller holds the lock.
func (b *Broker[T]) reach(ctx context.Context) error {
	switch {
	case hasCrashed(ctx):
		return errCrashed
	case b.down:
		return ErrDown
	}
	return nil
}

// request runs f under the lock, if the broker can be reached.
func (b *Broker[T]) request(ctx context.Context, f func()) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	err := b.reach(ctx)
	if err == nil {
		f()
	}
	return err
}

func (b *Broker[T]) change(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
	b.wakeAll()
}

func (b *Broker[T]) wakeAll() {
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}

// wait gives up the lock until something changes, ctx ends, or the deadline comes,
// unless that is zero. On the virtual clock, waiters then go on one at a time.
func (b *Broker[T]) wait(ctx context.Context, deadline time.Time) {
	if b.changed == nil {
		b.changed = make(chan struct{})
	}
	changed, due, clock := b.changed, make(chan struct{}), sched.From(ctx)
	b.mu.Unlock()
	defer b.mu.Lock()
	defer clock.Rejoin(clock.Ticket())
	if !deadline.IsZero() {
		defer clock.AfterFunc(time.Until(deadline), func() { close(due) }).Stop()
	}
	select {
	case <-changed:
	case <-due:
	case <-ctx.Done():
	}
}

// sooner returns the earlier of two deadlines, of which a zero one never comes.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
