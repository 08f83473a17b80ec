package kafkaretry_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/test/brokertest"
)

func TestRecordsRemovedBeforeTheStartAreReported(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		records int
		extra   kgo.Opt
	}{
		"some":         {70, kgo.ClientID("default")},
		"all":          {60, kgo.ClientID("default")},
		"reset to end": {70, atEnd},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newFake(t, 1)
			c.produce(0, test.records)
			c.setCommit(10, -1)
			require.NoError(t, c.fake.DeleteRecords(c.in, 0, 60))
			var log logBook
			c.join(log.of(quickly), options{}, succeed, test.extra)
			c.awaitNoLag()
			log.hasOnlyLoss(t, "offsets 10 to 59 of "+c.in+"/0")
		})
	}
}

func TestRecordsRemovedBehindAFullPartitionAreReported(t *testing.T) {
	slow(t)
	for name, records := range map[string]int{"some": 60, "all": 50} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newFake(t, 2)
			c.produce(0, 10)
			var log logBook
			var mended atomic.Bool
			watch, paused := c.watchPauses()
			c.join(log.of(quickly), options{MaxPending: 1}, new(journal).except(func(*kgo.Record) bool { return !mended.Load() }), watch)
			brokertest.Await(t, "the pause", func() bool { return len(paused()) == 1 })
			fetches := c.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Observe: true, Count: -1})
			brokertest.Await(t, "fetches of the other partition alone", func() bool { return fetches.Hits() >= 4 })
			c.produce(0, records)
			require.NoError(t, c.fake.DeleteRecords(c.in, 0, 60))
			mended.Store(true)
			brokertest.Await(t, "the report", func() bool { return len(log.losses()) > 0 })
			c.produce(0, 1)
			c.awaitNoLag()
			log.hasOnlyLoss(t, "offsets 10 to 59 of "+c.in+"/0")
		})
	}
}

func TestParkedRecordsThatWereRemovedAreReported(t *testing.T) {
	t.Parallel()
	c := withParked(t, append(fixture(t, "parked-format-1.json"), fixture(t, "parked-format-1.json")...))
	require.NoError(t, c.fake.DeleteRecords("parked.billing.1h", 0, 1))
	var log logBook
	_, err := c.consume(log.of(every(time.Hour, 5)), c.parking(), succeed).First(t.Context())
	require.NoError(t, err)
	log.hasOnlyLoss(t, "offsets 0 to 0 of parked.billing.1h/0")
}

func TestLogThatHasLostItsEndIsReported(t *testing.T) {
	t.Parallel()
	t.Run("before the start", func(t *testing.T) {
		c := newFake(t, 1)
		c.produce(0, 10)
		c.setCommit(1000, -1)
		var log logBook
		c.join(log.of(quickly), options{}, succeed)
		c.awaitNoLag()
		log.hasOnlyLoss(t, c.in+"/0 has gone back from offset 1000 to 10")
	})
	t.Run("while it is read", func(t *testing.T) {
		c := newFake(t, 1)
		c.produce(0, 10)
		var log logBook
		var j journal
		c.join(log.of(quickly), options{}, j.handle)
		c.awaitNoLag()
		c.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.OffsetOutOfRange})
		brokertest.Await(t, "the second reading", func() bool { return len(j.All()) == 20 })
		log.hasOnlyLoss(t, c.in+"/0 has gone back from offset 10 to 0")
	})
}

func TestGapsThatAreNoLossAreNotReported(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1)
	c.in += "-compact"
	c.createTopic(c.in, 1, map[string]string{"cleanup.policy": "compact"})
	write := func(keys ...string) {
		for _, key := range keys {
			c.send(&kgo.Record{Topic: c.in, Key: []byte(key), Value: []byte(key)})
		}
	}
	write("old", "old", "a")
	require.NoError(t, c.fake.DeleteRecords(c.in, 0, 2)) // A new group has missed nothing.
	var log logBook
	leave := c.join(log.of(quickly), options{}, succeed)
	c.awaitNoLag()
	leave()

	write("b", "b", "b", "c")
	c.fake.Compact()
	var j journal
	c.join(log.of(quickly), options{}, func(_ context.Context, r *kgo.Record) (int, error) {
		j.Note(int(r.Offset))
		return 0, nil
	})
	c.awaitNoLag()
	assert.Equal(t, []int{5, 6}, j.All())
	assert.Empty(t, log.losses())
}
