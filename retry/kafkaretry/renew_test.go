package kafkaretry_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry/kafkaretry/test/localkafka"
	"github.com/rebound-go/rebound/test/brokertest"
)

func TestIdleCommitIsRenewed(t *testing.T) {
	slow(t)
	for name, extra := range map[string]kgo.Opt{
		"by default": kgo.ClientID("default"),
		"with the user's own start": kgo.AdjustFetchOffsetsFn(func(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return offsets, nil
		}),
		"with the user's own hook": kgo.OnOffsetsFetched(func(context.Context, *kgo.Client, *kmsg.OffsetFetchResponse) error { return nil }),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 1)
			c.produce(0, 3)
			c.setCommit(3, -1)
			var commits atomic.Int32
			leave := c.join(quickly, options{}, fail, extra, kgo.AutoCommitCallback(func(_ *kgo.Client, req *kmsg.OffsetCommitRequest, _ *kmsg.OffsetCommitResponse, _ error) {
				assert.EqualValues(t, 3, req.Topics[0].Partitions[0].Offset)
				commits.Add(1)
			}))
			brokertest.Await(t, "a commit at assignment, and a later one", func() bool { return commits.Load() >= 2 })
			before := commits.Load()
			leave()
			assert.Greater(t, commits.Load(), before, "a commit on leaving")
		})
	}
}

// The broker takes commits by the topic's name alone, as older ones do.
func TestRenewalDoesNotReachATopicThatWasRecreated(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1, upTo(map[kmsg.Key]int16{kmsg.OffsetCommit: 9}))
	c.produce(0, 3)
	stop := make(chan struct{})
	sub := c.consume(quickly, options{Stop: stop}, succeed).Subscribe(t.Context(), func(result) {})
	c.awaitCommit(0, 3)
	require.NoError(t, c.fake.DeleteTopic(c.in))
	c.createTopic(c.in, 1, nil)
	close(stop)
	<-sub.Done()
	assert.LessOrEqual(t, c.committed(0), int64(0))
}

func TestLateFinishDoesNotReachATopicThatWasRecreated(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1, upTo(map[kmsg.Key]int16{kmsg.OffsetCommit: 9}))
	c.produce(0, 3)
	stop := make(chan struct{})
	err := endOf(t, c.consume(quickly, options{Stop: stop}, func(_ context.Context, r *kgo.Record) (int, error) {
		if r.Offset == 2 {
			assert.NoError(t, c.fake.DeleteTopic(c.in))
			c.createTopic(c.in, 1, nil)
			close(stop)
		}
		return 0, nil
	}))
	assert.ErrorContains(t, err, "deleted")
	assert.LessOrEqual(t, c.committed(0), int64(0))
}

func TestIdlePartitionKeepsItsCommitThroughARestart(t *testing.T) {
	needRealKafka(t)
	slow(t)
	broker, err := localkafka.Start(t.Context(), 1, "offsets.retention.minutes=1", "offsets.retention.check.interval.ms=500")
	require.NoError(t, err)
	t.Cleanup(broker.Close)
	c := clusterAt(t, broker.Addrs(), 1)
	c.produce(0, 1)
	leave := c.join(quickly, options{}, succeed, protocols["KIP-848"], atEnd)
	c.awaitCommit(0, 1)

	// Two groups with no member commit later, and lose that. They show when the partition has
	// been idle for longer than the retention, and when the broker has swept since the stop.
	idle, swept := c.as(c.group+"-idle", c.in), c.as(c.group+"-swept", c.in)
	idle.setCommit(1, -1)
	time.Sleep(6 * time.Second) // The length of the restart.
	swept.setCommit(1, -1)
	idle.awaitCommit(0, -1)
	leave()
	swept.awaitCommit(0, -1)

	c.produce(0, 1)
	var j journal
	c.join(quickly, options{}, j.handle, protocols["KIP-848"], atEnd)
	c.awaitCommit(0, 2)
	assert.Equal(t, []int{1}, j.All())
}
