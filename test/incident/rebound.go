package incident

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
)

// Setup is what Rebound is told. The zero Setup is a default breaker, which is told nothing.
type Setup struct {
	Known     bool // the trouble's errors are known to mean an outage; those of poison never are
	ErrSkip   bool // the handler returns retry.ErrSkip when it skips
	Check     bool // the breaker has a health check, which is a call like any other
	IsOutage  bool // the breaker's IsOutage accepts the known errors
	NoBreaker bool
}

func (u Setup) policy(s *Scene) retry.Policy {
	p, opts := retry.MaxRetries(s.Retries()), retry.BreakerOptions{}
	if u.NoBreaker {
		return p
	}
	if u.Check {
		opts.Check = func(ctx context.Context) error { return s.call(ctx, u, Ping) }
	}
	if u.IsOutage {
		opts.IsOutage = func(err error) bool { return !errors.Is(err, errUnknown) }
	}
	return p.WithBreaker(retry.NewBreaker(opts))
}

// Entry is a way for messages to reach Rebound.
type Entry struct {
	Name  string
	Keys  int // if set, the messages take turns among this many keys
	Batch int // if set, a broker's messages are handled in batches of this size

	kind       kind
	partitions int
}

type kind uint8

const (
	each kind = iota
	streams
	queue
	oneAtATime
	log
)

// The entries that are not logs.
var (
	Each  = Entry{Name: "Each", kind: each}
	Queue = Entry{Name: "queue", kind: queue}
	// OneAtATime is a queue that lends no message until the last one is acknowledged.
	OneAtATime = Entry{Name: "one at a time", kind: oneAtATime}
	// Streams makes each message a stream of its own, whose attempt is to connect.
	Streams = Entry{Name: "streams", kind: streams}
)

// Log is a log, each of whose partitions is handled in order.
func Log(partitions int) Entry {
	return Entry{Name: "log of " + strconv.Itoa(partitions), kind: log, partitions: partitions}
}

// With returns the consumer that takes its messages by e.
func (e Entry) With(u Setup) Consumer {
	return func(ctx context.Context, s *Scene) func(int) {
		switch e.kind {
		case each:
			return e.runEach(ctx, s, u)
		case streams:
			return runStreams(ctx, s, u)
		}
		return e.runBroker(ctx, s, u)
	}
}

func optionsOf[T any](e Entry, s *Scene, number func(T) int) retry.EachOptions[T] {
	opts := retry.EachOptions[T]{Workers: s.Workers(), DeadLetter: func(_ context.Context, m T, _ error) error {
		s.DeadLetter(number(m))
		return nil
	}}
	if e.Keys > 0 {
		opts.Key = func(m T) string { return strconv.Itoa(number(m) % e.Keys) }
	}
	return opts
}

// start subscribes to src, which must not fail while the incident lasts.
func start[T any](ctx context.Context, s *Scene, src observable.Observable[T], next func()) {
	sub := src.Subscribe(ctx, func(T) { next() })
	go func() {
		if <-sub.Done(); !errors.Is(sub.Err(), context.Canceled) {
			assert.NoError(s.t, sub.Err())
		}
	}()
}

func (e Entry) runEach(ctx context.Context, s *Scene, u Setup) func(int) {
	messages := make(chan int, s.Messages)
	handle := func(ctx context.Context, m int) (struct{}, error) { return struct{}{}, s.handle(ctx, u, m) }
	start(ctx, s, retry.Each(observable.FromChan(messages), u.policy(s), optionsOf(e, s, func(m int) int { return m }), handle), func() {})
	return func(m int) {
		if messages <- m; m == s.Messages-1 {
			close(messages)
		}
	}
}

func runStreams(ctx context.Context, s *Scene, u Setup) func(int) {
	p := u.policy(s)
	return func(m int) {
		connection := observable.Create(func(ctx context.Context, emit func(int) error) error {
			if err := s.handle(ctx, u, m); err != nil {
				return err
			}
			return emit(m)
		})
		start(ctx, s, retry.Stream(operators.Concat(connection, observable.Never[int]()), p), func() {})
	}
}

func (e Entry) runBroker(ctx context.Context, s *Scene, u Setup) func(int) {
	type message = consumertest.Message[int]
	b := consumertest.NewQueue[int](consumertest.QueueOptions{})
	if e.kind == log {
		b = consumertest.NewLog[int](consumertest.LogOptions{Partitions: e.partitions})
	}
	p, opts := u.policy(s), optionsOf(e, s, func(m message) int { return m.Value })
	results := consumer.Consume(b.Source(), p, opts, func(ctx context.Context, m message) (struct{}, error) {
		return struct{}{}, s.handle(ctx, u, m.Value)
	})
	if e.Batch > 0 {
		results = consumer.ConsumeBatch(b.Source(), p, opts, e.Batch, time.Second, func(ctx context.Context, batch []message) error {
			numbers := make([]int, len(batch))
			for i, m := range batch {
				numbers[i] = m.Value
			}
			return s.handle(ctx, u, numbers...)
		})
	}
	in := &intake{broker: b, room: s.Messages}
	if e.kind == oneAtATime {
		in.room = 1
	}
	start(ctx, s, results, func() { in.admit(0, 1) }) // On a queue, a result follows the acknowledgement.
	return func(int) { in.admit(1, 0) }
}

// intake lets only so many unfinished messages into a broker.
type intake struct {
	broker *consumertest.Broker[int]

	mu                  sync.Mutex
	waiting, room, next int
}

func (in *intake) admit(arrived, finished int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.waiting, in.room = in.waiting+arrived, in.room+finished
	if in.waiting > 0 && in.room > 0 {
		in.broker.Publish("", in.next)
		in.waiting, in.room, in.next = in.waiting-1, in.room-1, in.next+1
	}
}
