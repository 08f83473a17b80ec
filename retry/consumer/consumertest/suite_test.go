package consumertest_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
)

type message = consumertest.Message[string]

func adapterOf(b *consumertest.Broker[string], lease time.Duration) consumertest.Adapter[message] {
	return consumertest.Adapter[message]{
		Consume: consumertest.ConsumerOf(b.Source()),
		Publish: func(payload string) error {
			b.Publish("key", payload)
			return nil
		},
		Payload: func(m message) string { return m.Value },
		Lease:   lease,
		Parking: b.Parking(),
		SetDown: b.SetDown,
		Revoke:  b.Rebalance,
	}
}

const lease = 400 * time.Millisecond

func newQueue() (*consumertest.Broker[string], consumertest.Adapter[message]) {
	b := consumertest.NewQueue[string](consumertest.QueueOptions{Timeout: lease})
	a := adapterOf(b, lease)
	a.LimitDeliveries = b.LimitDeliveries
	return b, a
}

func queueAdapter(*testing.T) consumertest.Adapter[message] {
	_, a := newQueue()
	return a
}

func logAdapter(*testing.T) consumertest.Adapter[message] {
	return adapterOf(consumertest.NewLog[string](consumertest.LogOptions{Partitions: 3, Timeout: lease}), 0)
}

func TestQueuePassesTheSuite(t *testing.T) { consumertest.CheckAdapterInMemory(t, queueAdapter) }

// As on RabbitMQ, an ID names one delivery, and all deliveries become void together.
func TestQueueWithChannelsPassesTheSuite(t *testing.T) {
	consumertest.CheckAdapterInMemory(t, func(t *testing.T) consumertest.Adapter[message] {
		b, a := newQueue()
		var mu sync.Mutex
		channel, closeChannel := context.WithCancel(t.Context())
		a.Consume = consumertest.ConsumerOf(consumer.FromQueue(func(context.Context) (consumer.Queue[message], error) {
			q := b.Adapter()
			id := q.ID
			q.ID = func(m message) string { return fmt.Sprint(id(m), "/", m.Deliveries) }
			q.Lifetime = func(message) context.Context {
				mu.Lock()
				defer mu.Unlock()
				return channel
			}
			return q, nil
		}))
		a.Revoke = func() {
			mu.Lock()
			defer mu.Unlock()
			closeChannel()
			channel, closeChannel = context.WithCancel(t.Context())
			b.Rebalance()
		}
		a.SetDown = func(down bool) {
			if b.SetDown(down); down {
				a.Revoke()
			}
		}
		return a
	})
}

func TestLogPassesTheSuite(t *testing.T) { consumertest.CheckAdapterInMemory(t, logAdapter) }

func TestLogPassesTheSuiteOnTheRealClock(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits in real time")
	}
	consumertest.CheckAdapter(t, func(t *testing.T) consumertest.Adapter[message] {
		t.Parallel()
		return logAdapter(t)
	})
}
