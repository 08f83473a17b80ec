package consumertest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/deep"
	"github.com/rebound-go/rebound/retry/consumer"
)

const defaultTimeout = 30 * time.Second

// QueueOptions configures [NewQueue].
type QueueOptions struct {
	// Timeout is the length of a lease; 0 means 30 s.
	Timeout time.Duration
	// MaxDeliveries, if set, is how often a message is delivered at most. It must be
	// at least [consumer.MinDeliveries].
	MaxDeliveries int
}

// NewQueue returns a Broker that behaves as JetStream does. It lends each message to
// one member, and delivers it again, ahead of fresh ones, when it is handed back or
// its lease runs out.
func NewQueue[T any](opts QueueOptions) *Broker[T] {
	check.AtLeast("consumertest.NewQueue", "Timeout", opts.Timeout, 0)
	if opts.MaxDeliveries != 0 {
		check.AtLeast("consumertest.NewQueue", "MaxDeliveries", opts.MaxDeliveries, consumer.MinDeliveries)
	}
	opts.Timeout = cmp.Or(opts.Timeout, defaultTimeout)
	b := new(Broker[T])
	q := &queue[T]{QueueOptions: opts, broker: b, loans: map[place]*loan[T]{}}
	b.store, b.source = q, consumer.FromQueue(func(context.Context) (consumer.Queue[Message[T]], error) { return q.join(), nil })
	return b
}

// The two streams of a queue.
const (
	published = iota
	parked
)

type queue[T any] struct {
	QueueOptions
	broker  *Broker[T]
	streams [2]stream[T]
	loans   map[place]*loan[T]
}

type stream[T any] struct {
	next  int64        // offset
	fresh []Message[T] // never delivered, in the order in which they are due
	lent  []*loan[T]   // in order of first delivery; some may be acknowledged
}

type loan[T any] struct {
	message Message[T]
	until   time.Time
	acked   bool
}

func (q *queue[T]) publish(m Message[T]) {
	m.Offset = q.streams[published].next
	q.add(published, m)
}

func (q *queue[T]) park(m Message[T]) { q.add(parked, m) }

func (q *queue[T]) add(stream int, m Message[T]) {
	s := &q.streams[stream]
	m.at, m.Deliveries = place{stream, s.next}, 0
	s.next++
	i := len(s.fresh)
	for i > 0 && s.fresh[i-1].progress().Due.After(m.progress().Due) {
		i--
	}
	s.fresh = slices.Insert(s.fresh, i, m)
}

func (q *queue[T]) unfinished() (messages []Message[T]) {
	for _, s := range q.streams {
		for _, l := range s.lent {
			if !l.acked {
				messages = append(messages, l.message)
			}
		}
		messages = append(messages, s.fresh...)
	}
	return messages
}

func (q *queue[T]) rebalance() {
	for _, l := range q.loans {
		l.until = time.Now()
	}
}

func (q *queue[T]) join() consumer.Queue[Message[T]] {
	adapter := consumer.Queue[Message[T]]{
		ID:            func(m Message[T]) string { return fmt.Sprint(m.at.partition, m.at.offset) },
		Name:          Message[T].String,
		Size:          Message[T].size,
		Clone:         deep.Wire[Message[T]](),
		Receive:       q.receiver(published),
		ReceiveParked: q.receiver(parked),
		Ack:           q.ack,
		HandBack:      func(ctx context.Context, held []Message[T]) error { return q.lend(ctx, held, 0) },
		KeepAlive:     func(ctx context.Context, held []Message[T]) error { return q.lend(ctx, held, q.Timeout) },
		Lease:         func() time.Duration { return q.Timeout },
	}
	if q.MaxDeliveries > 0 {
		adapter.Deliveries = func(m Message[T]) (int, int) { return m.Deliveries, q.MaxDeliveries }
	}
	return adapter
}

func (q *queue[T]) receiver(stream int) func(context.Context, consumer.Room, func(Message[T])) error {
	failed := false
	return func(ctx context.Context, room consumer.Room, deliver func(Message[T])) error {
		// After a failure it does not wait, so that the member learns that the broker is back.
		messages, err := q.await(ctx, &q.streams[stream], room, !failed)
		failed = err != nil
		for _, m := range messages {
			deliver(m)
		}
		return err
	}
}

func (q *queue[T]) await(ctx context.Context, s *stream[T], room consumer.Room, wait bool) ([]Message[T], error) {
	b := q.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	for ctx.Err() == nil {
		if err := b.reach(ctx); err != nil {
			return nil, err
		}
		messages, next := q.take(s, room)
		if len(messages) > 0 || !wait {
			b.wakeAll() // The others have new leases to watch.
			return messages, nil
		}
		b.wait(ctx, next)
	}
	return nil, nil
}

// take lends what there is room for. If there is nothing, next is when there will be.
func (q *queue[T]) take(s *stream[T], room consumer.Room) (messages []Message[T], next time.Time) {
	now := time.Now()
	offer := func(l *loan[T]) (fits bool) {
		room.Bytes -= l.message.size()
		if len(messages) == room.Messages || len(messages) > 0 && room.Bytes < 0 {
			return false
		}
		l.message.Deliveries++
		l.until = now.Add(q.Timeout)
		messages = append(messages, l.message)
		return true
	}
	s.lent = slices.DeleteFunc(s.lent, func(l *loan[T]) bool { return l.acked })
	for _, l := range s.lent {
		switch {
		case l.message.Deliveries == q.MaxDeliveries:
		case l.until.After(now):
			next = sooner(next, l.until)
		case !offer(l):
			return messages, next
		}
	}
	for len(s.fresh) > 0 {
		l := &loan[T]{message: s.fresh[0]}
		if due := l.message.progress().Due; due.After(now) {
			return messages, sooner(next, due)
		}
		if !offer(l) {
			break
		}
		s.fresh[0] = Message[T]{}
		s.fresh, s.lent, q.loans[l.message.at] = s.fresh[1:], append(s.lent, l), l
	}
	return messages, next
}

func (q *queue[T]) ack(ctx context.Context, m Message[T]) error {
	return q.broker.request(ctx, func() {
		if l := q.loans[m.at]; l != nil {
			l.acked = true
			delete(q.loans, m.at)
		}
	})
}

// lend has the leases of messages end after d. As on JetStream, an earlier delivery
// can still do that.
func (q *queue[T]) lend(ctx context.Context, messages []Message[T], d time.Duration) error {
	return q.broker.request(ctx, func() {
		for _, m := range messages {
			if l := q.loans[m.at]; l != nil {
				l.until = time.Now().Add(d)
			}
		}
		if d == 0 {
			q.broker.wakeAll()
		}
	})
}
