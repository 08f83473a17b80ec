package kafkaretry_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/finished"
	"github.com/rebound-go/rebound/test/brokertest"
)

func isStuck(r *kgo.Record) bool { return number(r)%1000 == 0 }

func stuckAmong(records int) (stuck []int) {
	for n := 0; n < records; n += 1000 {
		stuck = append(stuck, n)
	}
	return stuck
}

func sorted(j *journal) []int { return slices.Sorted(slices.Values(j.All())) }

// watchCommits returns an option, and a function that gives the metadata of the latest commit that was kept.
func watchCommits() (kgo.Opt, func() string) {
	var latest atomic.Value
	latest.Store("")
	return kgo.AutoCommitCallback(func(_ *kgo.Client, req *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, err error) {
		if err == nil && resp.Topics[0].Partitions[0].ErrorCode == 0 {
			latest.Store(*req.Topics[0].Partitions[0].Metadata)
		}
	}), func() string { return latest.Load().(string) }
}

func TestNextOwnerRunsOnlyTheStuckRecords(t *testing.T) {
	slow(t)
	for _, protocol := range []string{"eager", "KIP-848"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			const records = 100_000
			c := newCluster(t, 2)
			c.produce(0, records/2)
			c.produce(1, records/2)
			var done, failed journal
			var monitor retry.Monitor
			handle := done.except(func(r *kgo.Record) bool {
				if isStuck(r) {
					failed.Note(number(r))
				}
				return isStuck(r)
			})
			stop := make(chan struct{})
			opts := options{Workers: 4, Key: ownKey, Stop: stop, Monitor: &monitor}
			first := c.consume(hourly, opts, handle, protocols[protocol]).Subscribe(t.Context(), func(result) {})
			c.poll("all that is not stuck", func() bool { return monitor.Snapshot().CommitLag == records-100 })

			second := c.consume(hourly, opts, handle, protocols[protocol]).Subscribe(t.Context(), func(result) {})
			c.poll("a rebalance", func() bool { return len(failed.All()) >= 150 })
			close(stop)
			<-first.Done()
			<-second.Done()
			require.NoError(t, first.Err())
			require.NoError(t, second.Err())
			assert.Len(t, done.All(), records-100)
			assert.Zero(t, monitor.Snapshot().CommitLag)

			var again journal
			c.join(quickly, options{Key: ownKey}, again.handle, protocols[protocol])
			c.awaitNoLag()
			assert.Equal(t, stuckAmong(records), sorted(&again))
		})
	}
}

func stickUntilKilled(group []kgo.Opt) error {
	return kafkaretry.Consume(group, hourly, options{Key: ownKey}, func(_ context.Context, r *kgo.Record) (int, error) {
		if isStuck(r) {
			return 0, errFlaky
		}
		return fmt.Println(number(r))
	}).ForEach(context.Background(), func(result) error { return nil })
}

func TestKillRepeatsOnlyTheWorkSinceTheLastCommit(t *testing.T) {
	slow(t)
	c := newCluster(t, 1)
	c.produce(0, 5000)
	var before, after journal
	before.NoteUntilKilled(t, c.orders("stuck"), func() bool {
		beyond := c.checkpoint().Beyond
		return len(beyond) == 5 && beyond[4].To == 5000
	})
	c.join(quickly, options{Key: ownKey}, after.handle)
	c.awaitNoLag()
	assert.Equal(t, stuckAmong(5000), sorted(&after))
}

// checkpoint reads the commit of partition 0.
func (c *cluster) checkpoint() consumer.Checkpoint {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group = c.group
	resp, err := req.RequestWith(c.t.Context(), c.producer)
	if err != nil || len(resp.Topics) == 0 || resp.Topics[0].Partitions[0].Metadata == nil {
		return consumer.Checkpoint{}
	}
	p := resp.Topics[0].Partitions[0]
	return finished.Decode(finished.Partition{TopicID: c.topicID()}, consumer.Position{Offset: p.Offset}, *p.Metadata)
}

func TestDoubtfulMetadataSkipsNothing(t *testing.T) {
	slow(t)
	encode := func(topicID [16]byte, offset, to int64) string {
		c := consumer.Checkpoint{Position: consumer.Position{Offset: offset}, Beyond: []consumer.Span{{From: 5, To: to}}}
		return finished.Encode(finished.Partition{TopicID: topicID}, c, 4096)
	}
	all := []int{2, 3, 4, 5, 6, 7, 8, 9}
	for name, test := range map[string]struct {
		metadata func(topicID [16]byte) string
		want     []int
	}{
		"whole":                 {func(id [16]byte) string { return encode(id, 2, 8) }, []int{2, 3, 4, 8, 9}},
		"a member's id":         {func([16]byte) string { return "kgo-0c1a7d0e-6f0e-4a53-9d0b-1f6f3b1c2a55" }, all},
		"damaged":               {func(id [16]byte) string { return encode(id, 2, 8) + "A" }, all},
		"beside another offset": {func(id [16]byte) string { return encode(id, 3, 8) }, all},
		"of another topic":      {func([16]byte) string { return encode([16]byte{1}, 2, 8) }, all},
		"beyond the log's end":  {func(id [16]byte) string { return encode(id, 2, 11) }, all},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 1)
			c.produce(0, 10)
			c.setCommitWith(2, -1, test.metadata(c.topicID()))
			var j journal
			c.join(quickly, options{}, j.handle)
			c.awaitCommit(0, 10)
			assert.Equal(t, test.want, j.All())
		})
	}
}

// The records from 5 on stand for those that a new leader has written over a truncated end.
func TestRecordsOfALaterEpochAreNotSkipped(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1)
	c.produce(0, 5)
	require.NoError(t, c.fake.MoveTopicPartition(c.in, 0, 0))
	c.produce(0, 5)
	records := c.read(c.in)
	require.Greater(t, records[5].LeaderEpoch, records[4].LeaderEpoch)
	checkpoint := consumer.Checkpoint{Beyond: []consumer.Span{{From: 1, To: 8}}, LastEpoch: records[4].LeaderEpoch}
	c.setCommitWith(0, -1, finished.Encode(finished.Partition{TopicID: c.topicID()}, checkpoint, 4096))
	var j journal
	c.join(quickly, options{}, j.handle)
	c.awaitCommit(0, 10)
	assert.Equal(t, []int{0, 5, 6, 7, 8, 9}, j.All())
}

func TestMetadataThatIsTooLargeStopsNoCommit(t *testing.T) {
	t.Parallel()
	for _, refusal := range []*kerr.Error{kerr.OffsetMetadataTooLarge, kerr.InvalidCommitOffsetSize, kerr.UnknownServerError} {
		t.Run(refusal.Message, func(t *testing.T) {
			t.Parallel()
			c := newFake(t, 1)
			c.produce(0, 600)
			c.fake.ControlKey(kmsg.OffsetCommit.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
				c.fake.KeepControl()
				topic := r.(*kmsg.OffsetCommitRequest).Topics[0]
				resp := r.ResponseKind().(*kmsg.OffsetCommitResponse)
				resp.Topics = []kmsg.OffsetCommitResponseTopic{{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.OffsetCommitResponseTopicPartition{{ErrorCode: refusal.Code}}}}
				return resp, nil, len(*topic.Partitions[0].Metadata) > 200
			})
			var first, second journal
			stuck := func(r *kgo.Record) bool { return number(r) > 2 && number(r)%2 == 1 }
			watch, latest := watchCommits()
			leave := c.join(hourly, options{Key: ownKey}, first.except(stuck), watch, kgo.AutoCommitInterval(time.Minute))
			brokertest.Await(t, "all that is not stuck", func() bool { return len(first.All()) == 301 })
			leave()
			assert.EqualValues(t, 3, c.committed(0))
			assert.Equal(t, refusal == kerr.OffsetMetadataTooLarge, latest() != "", "whether some spans were kept")

			c.join(quickly, options{}, second.handle)
			c.awaitCommit(0, 600)
			assert.Len(t, slices.Compact(slices.Sorted(slices.Values(slices.Concat(first.All(), second.All())))), 600)
		})
	}
}

func TestMoreStuckRecordsThanTheMetadataHoldsCostOnlyDuplicates(t *testing.T) {
	slow(t)
	c := newCluster(t, 1)
	c.produce(0, 6000)
	var first, second journal
	leave := c.join(hourly, options{Key: ownKey, MaxPending: 5000}, first.except(func(r *kgo.Record) bool { return number(r)%2 == 0 }))
	brokertest.Await(t, "all that is not stuck", func() bool { return len(first.All()) == 3000 })
	leave()
	c.join(quickly, options{}, second.handle)
	c.awaitCommit(0, 6000)
	assert.Len(t, slices.DeleteFunc(second.All(), func(n int) bool { return n%2 == 1 }), 3000)
	assert.InDelta(t, 4500, len(second.All()), 50, "about 1,500 spans fit")
}
