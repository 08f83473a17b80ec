package kafkaretry_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

// The tests that measure the heap do not run in parallel.
func measuresHeap(t *testing.T) {
	if testing.Short() {
		t.Skip("it moves a lot of data")
	}
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // The first leaves what sync.Pools hold.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// fill adds n records with one value to a partition.
func (c *cluster) fill(partition int32, n int, value []byte) {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: c.in, Partition: partition, Value: value}
	}
	c.send(records...)
}

// watchPauses returns an option for a member, and a function that gives its paused partitions.
func (c *cluster) watchPauses() (kgo.Opt, func() []int32) {
	var client atomic.Pointer[kgo.Client]
	return kgo.OnPartitionsAssigned(func(_ context.Context, cl *kgo.Client, _ map[string][]int32) { client.Store(cl) }), func() []int32 {
		if client.Load() == nil {
			return nil
		}
		return client.Load().PauseFetchPartitions(nil)[c.in]
	}
}

func TestFinishedOffsetsBehindAStuckOneTakeNoMemory(t *testing.T) {
	measuresHeap(t)
	const records = 200_000
	c := newCluster(t, 1)
	c.produce(0, records)
	results := c.consume(hourly, options{Key: ownKey}, func(_ context.Context, r *kgo.Record) (int, error) {
		if r.Offset == 0 {
			return 0, errFlaky
		}
		return 0, nil
	}, kgo.FetchMaxPartitionBytes(50_000))
	var early int64
	require.NoError(t, operators.Take(results, records-1).ForEach(t.Context(), func(r result) error {
		switch r.Input.Offset {
		case records / 4:
			early = liveHeap()
		case records - 1:
			assert.Less(t, liveHeap()-early, int64(1<<20))
		}
		return nil
	}))
	assert.Zero(t, c.committed(0))
}

func TestOutageHoldsMaxBytesAndAFetch(t *testing.T) {
	measuresHeap(t)
	for name, value := range map[string][]byte{"random": noise(50_000), "compressed to a twentieth": make([]byte, 50_000)} {
		t.Run(name, func(t *testing.T) {
			const partitions = 30
			c := newCluster(t, partitions)
			for p := range int32(partitions) {
				c.fill(p, 400, value) // 600 MB in all
			}
			watch, paused := c.watchPauses()
			before, peak := liveHeap(), int64(0)
			c.join(hourly, options{Workers: 8}, fail, watch)
			brokertest.Await(t, "every partition to be paused", func() bool {
				peak = max(peak, liveHeap()-before)
				return len(paused()) == partitions
			})
			held := liveHeap() - before
			t.Logf("the consumer holds %d MB, and at most held %d MB", held/1e6, max(held, peak)/1e6)
			assert.Less(t, max(held, peak), int64(400e6))
		})
	}
}

func TestRecordsThatWaitLetGoOfTheirFetches(t *testing.T) {
	measuresHeap(t)
	c := newCluster(t, 1)
	for range 6 {
		c.produce(0, 1)
		c.fill(0, 200, noise(50_000))
	}
	before := liveHeap()
	var j journal
	opts := options{Key: func(r *kgo.Record) string { return string(r.Value[:min(len(r.Value), 8)]) }}
	c.join(hourly, opts, j.except(func(r *kgo.Record) bool { return len(r.Value) < 5 }), kgo.FetchMaxPartitionBytes(8<<20))
	brokertest.Await(t, "the large records", func() bool { return len(j.All()) == 1200 })
	require.Eventually(t, func() bool { return liveHeap()-before < 4<<20 }, brokertest.Patience, 200*time.Millisecond)
}

func TestParkedRecordsTakeOneFetchOfMemory(t *testing.T) {
	measuresHeap(t)
	const records = 100_000
	c := newCluster(t, 1)
	c.produce(0, records)
	opts := c.parking()
	opts.Workers, opts.Key, opts.Parking = 512, ownKey, kafkaretry.ParkIn(c.client(kgo.ProducerLinger(time.Millisecond)), "parked")
	leave := c.join(hourly, opts, fail)
	for parked := 0; parked <= records; parked += records / 20 {
		awaitParked(t, opts, parked)
	}
	c.awaitCommit(0, records)
	leave()

	before := liveHeap()
	c.join(hourly, opts, fail)
	c.produce(0, 1)
	c.awaitCommit(0, records+1)
	var held int64
	for range 10 { // Time in which a member that went on fetching would have them all.
		time.Sleep(100 * time.Millisecond)
		held = max(held, liveHeap()-before)
	}
	t.Logf("the consumer holds %d kB", held/1e3)
	assert.Less(t, held, int64(20e6))
}
