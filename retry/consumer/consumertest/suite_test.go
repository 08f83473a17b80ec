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
	}
}

func queueAdapter(*testing.T) consumertest.Adapter[message] {
	const lease = 400 * time.Millisecond
	return adapterOf(consumertest.NewQueue[string](consumertest.QueueOptions{Timeout: lease}), lease)
}

func logAdapter(*testing.T) consumertest.Adapter[message] {
	return adapterOf(consumertest.NewLog[string](consumertest.LogOptions{Partitions: 3}), 0)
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
