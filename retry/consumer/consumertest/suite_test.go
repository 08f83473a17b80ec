package consumertest_test

import (
	"testing"
	"time"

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
