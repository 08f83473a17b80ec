package consumer_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

type (
	message = consumertest.Message[string]
	options = retry.EachOptions[message]
	result  = retry.Result[message, int]
)

var errService = errors.New("the service failed")

func byKey(m message) string { return m.Key }

// work takes d on the virtual clock, in a fixed order with all else, and ignores a
// cancellation.
func work(ctx context.Context, d time.Duration) {
	if d > 0 {
		sched.Sleep(context.WithoutCancel(ctx), sched.From(ctx), d)
	}
}

func succeed(context.Context, message) (int, error) { return 0, nil }

func fail(context.Context, message) (int, error) { return 0, errService }

// hourly retries for ever, an hour apart.
var hourly = every(time.Hour)

func every(d time.Duration) retry.Policy { return retry.Forever().WithBackoff(backoff.Constant(d)) }

// numbers returns "0", "1", and so on.
func numbers(n int) (values []string) {
	for i := range n {
		values = append(values, strconv.Itoa(i))
	}
	return values
}

func valuesOf(messages []message) (values []string) {
	for _, m := range messages {
		values = append(values, m.Value)
	}
	return values
}

// journal is a list that any goroutine may add to.
type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *journal[T]) add(entries ...T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entries...)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

// subscribe starts src, and notes its values.
func subscribe[T any](ctx context.Context, src observable.Observable[T]) (*observable.Subscription, *journal[T]) {
	values := new(journal[T])
	return src.Subscribe(ctx, func(v T) { values.add(v) }), values
}

func end(sub *observable.Subscription) error {
	<-sub.Done()
	return sub.Err()
}

// onBothKinds runs a test on virtual time, for a queue and for a log of one partition.
func onBothKinds(t *testing.T, body func(*testing.T, *testutil.Harness, *consumertest.Broker[string])) {
	for name, b := range map[string]*consumertest.Broker[string]{
		"queue": consumertest.NewQueue[string](consumertest.QueueOptions{}),
		"log":   consumertest.NewLog[string](consumertest.LogOptions{}),
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) { body(t, h, b) })
		})
	}
}
