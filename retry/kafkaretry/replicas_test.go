package kafkaretry_test

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry/kafkaretry/test/localkafka"
	"github.com/rebound-go/rebound/test/brokertest"
)

// traffic is a steady flow of records, and a group of two members for each protocol.
type traffic struct {
	*cluster
	groups map[string]*journal
	stop   func()
}

func startTraffic(t *testing.T, brokers *localkafka.Cluster) *traffic {
	c := clusterAt(t, brokers.Addrs(), 6)
	flow := &traffic{cluster: c, groups: map[string]*journal{}}
	for name, protocol := range protocols {
		j := new(journal)
		flow.groups[c.group+name] = j
		for range 2 {
			c.join(quickly, options{Workers: 3}, j.flaky, protocol, kgo.ConsumerGroup(c.group+name))
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	var producing sync.WaitGroup
	producing.Go(func() {
		for ticks := time.Tick(5 * time.Millisecond); ctx.Err() == nil; c.produced++ {
			r := &kgo.Record{Topic: c.in, Partition: int32(c.produced % 6), Value: []byte(strconv.Itoa(c.produced))}
			c.producer.Produce(t.Context(), r, func(_ *kgo.Record, err error) { assert.NoError(t, err) })
			<-ticks
		}
	})
	flow.stop = func() {
		cancel()
		producing.Wait()
	}
	t.Cleanup(flow.stop)
	flow.awaitProgress()
	return flow
}

// awaitProgress returns once every group has committed further in every partition.
func (f *traffic) awaitProgress() {
	for group := range f.groups {
		var before map[int32]int64
		f.poll("progress of "+group, func() bool {
			now, err := f.admin.Committed(f.t.Context(), group, f.in)
			if err == nil && before == nil {
				before = now
			}
			return len(now) == 6 && !slices.ContainsFunc(slices.Collect(maps.Keys(now)), func(p int32) bool { return now[p] <= before[p] })
		})
	}
}

func (f *traffic) lostNothing() {
	f.awaitProgress()
	f.stop()
	require.NoError(f.t, f.producer.Flush(f.t.Context()))
	for group, j := range f.groups {
		f.group = group
		f.awaitAll(j)
	}
}

func (f *traffic) coordinator(group string) int {
	resp, err := (&kmsg.FindCoordinatorRequest{CoordinatorKey: group}).RequestWith(f.t.Context(), f.producer)
	require.NoError(f.t, err)
	require.Zero(f.t, resp.ErrorCode)
	return int(resp.NodeID)
}

func TestThreeBrokers(t *testing.T) {
	needRealKafka(t)
	brokers, err := localkafka.Start(t.Context(), 3)
	require.NoError(t, err)
	t.Cleanup(brokers.Close)
	run := func(name string, test func(*testing.T)) {
		require.NoError(t, brokers.Revive(t.Context()))
		t.Run(name, test)
	}

	run("killed leader", func(t *testing.T) {
		flow := startTraffic(t, brokers)
		partitions, err := flow.admin.Partitions(t.Context(), flow.in)
		require.NoError(t, err)
		brokers.Kill(int(partitions[0].Leader))
		flow.lostNothing()
	})
	run("killed coordinators", func(t *testing.T) {
		flow := startTraffic(t, brokers)
		for group := range flow.groups {
			require.NoError(t, brokers.Revive(t.Context()))
			brokers.Kill(flow.coordinator(group))
			flow.awaitProgress()
		}
		flow.lostNothing()
	})
	run("rolling restart", func(t *testing.T) {
		flow := startTraffic(t, brokers)
		for id := range 3 {
			brokers.Stop(id)
			require.NoError(t, brokers.Revive(t.Context()))
		}
		flow.lostNothing()
	})
	run("killed member", func(t *testing.T) {
		for protocol := range protocols {
			t.Run(protocol, func(t *testing.T) {
				t.Parallel()
				clusterAt(t, brokers.Addrs(), 2).outlivesAKilledMember(t, protocol)
			})
		}
	})
	run("transactions", func(t *testing.T) {
		eachProtocol(t, func(t *testing.T, protocol kgo.Opt) { clusterAt(t, brokers.Addrs(), 1).readsTransactions(protocol) })
	})
	run("compaction", func(t *testing.T) {
		eachProtocol(t, func(t *testing.T, protocol kgo.Opt) { clusterAt(t, brokers.Addrs(), 1).readsACompactedLog(protocol) })
	})
}

// readsACompactedLog has the record that holds back the commit compacted away, with
// most of those around it.
func (c *cluster) readsACompactedLog(protocol kgo.Opt) {
	c.in += "-compact"
	c.createTopic(c.in, 1, map[string]string{"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0.01"})
	keyed := func(key int) *kgo.Record {
		c.produced++
		return &kgo.Record{Topic: c.in, Key: []byte(strconv.Itoa(key)), Value: []byte(strconv.Itoa(c.produced - 1))}
	}
	var batch []*kgo.Record // One batch is in one segment, which stays whole until the next begins.
	for n := range 100 {
		batch = append(batch, keyed(n%10))
	}
	require.NoError(c.t, c.client(kgo.ProducerLinger(time.Second)).ProduceSync(c.t.Context(), batch...).FirstErr())
	leave := c.join(hourly, options{}, new(journal).except(func(r *kgo.Record) bool { return r.Offset == 15 }), protocol)
	c.awaitCommit(0, 15)
	leave()
	brokertest.Await(c.t, "compaction", func() bool {
		time.Sleep(200 * time.Millisecond)
		c.send(keyed(c.produced))
		return c.read(c.in)[0].Offset == 90
	})

	var j journal
	c.join(quickly, options{}, j.flaky, protocol)
	c.awaitNoLag()
	assert.Len(c.t, j.All(), c.produced-90)
	assert.Equal(c.t, 90, j.All()[0])
}
