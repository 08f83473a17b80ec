package kafkaretry_test

import (
	"context"
	"strconv"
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

var atEnd = kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd())

// setCommit commits an offset of partition 0 for a group that has no member.
func (c *cluster) setCommit(offset int64, epoch int32) { c.setCommitWith(offset, epoch, "") }

func (c *cluster) topicID() [16]byte {
	metadata, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &c.in}}}).RequestWith(c.t.Context(), c.producer)
	require.NoError(c.t, err)
	return metadata.Topics[0].TopicID
}

func (c *cluster) setCommitWith(offset int64, epoch int32, metadata string) {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = c.group
	req.Topics = []kmsg.OffsetCommitRequestTopic{{
		Topic: c.in, TopicID: c.topicID(),
		Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: epoch, Metadata: &metadata}},
	}}
	brokertest.Await(c.t, "the coordinator", func() bool {
		resp, err := req.RequestWith(c.t.Context(), c.producer)
		return err == nil && resp.Topics[0].Partitions[0].ErrorCode == 0
	})
}

// handlesWhatCameMeanwhile runs a member until the commit is at the end of the log,
// and a second one after three more records.
func (c *cluster) handlesWhatCameMeanwhile(start func() kgo.Opt) {
	first := c.produced
	leave := c.join(quickly, options{}, succeed, start())
	c.awaitCommit(0, int64(first))
	leave()
	c.produce(0, 3)

	var j journal
	c.join(quickly, options{}, j.handle, start())
	c.awaitCommit(0, int64(c.produced))
	assert.Equal(c.t, []int{first, first + 1, first + 2}, j.All())
}

func TestCommitGoesBackWithTheLog(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		records int
		epoch   int32
		reset   kgo.Opt
	}{
		"default":        {10, -1, kgo.ClientID("default")},
		"empty log":      {0, -1, kgo.ClientID("default")},
		"reset to end":   {10, -1, atEnd},
		"with its epoch": {10, 0, atEnd},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 1)
			c.produce(0, test.records)
			c.setCommit(1000, test.epoch)
			c.handlesWhatCameMeanwhile(func() kgo.Opt { return test.reset })
		})
	}
}

func TestCommitGoesBackWhileOlderRecordsAreUnfinished(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1)
	c.produce(0, 10)
	var j journal
	var rewound, mended atomic.Bool
	var keys atomic.Int32
	noOrder := func(*kgo.Record) string { return strconv.Itoa(int(keys.Add(1))) }
	c.join(quickly, options{Key: noOrder}, j.except(func(r *kgo.Record) bool {
		return !mended.Load() && (r.Offset == 7 || r.Offset == 2 && rewound.Load())
	}))
	c.awaitCommit(0, 7)

	rewound.Store(true)
	c.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.OffsetOutOfRange}) // The client reads the last minute again.
	brokertest.Await(t, "the second reading", func() bool { return len(j.All()) == 9+8 })
	brokertest.Await(t, "the commit to go back", func() bool { return c.committed(0) <= 2 })
	mended.Store(true)
	c.awaitCommit(0, 10)
}

func TestCommitBelowTheLogFollowsTheReset(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1)
	c.produce(0, 10)
	c.setCommit(2, 0)
	require.NoError(t, c.fake.DeleteRecords(c.in, 0, 5))
	c.handlesWhatCameMeanwhile(func() kgo.Opt { return atEnd })
}

func TestIdleGroupKeepsWhereItStarted(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		records int
		start   func() kgo.Offset
	}{
		"at the end":      {5, kgo.NewOffset().AtEnd},
		"from now":        {5, func() kgo.Offset { return kgo.NewOffset().AfterMilli(time.Now().UnixMilli() + 1) }},
		"at the last one": {0, func() kgo.Offset { return kgo.NewOffset().AtEnd().Relative(-1) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 1)
			c.produce(0, test.records)
			c.handlesWhatCameMeanwhile(func() kgo.Opt { return kgo.ConsumeStartOffset(test.start()) })
		})
	}
}

func TestIdleGroupThatIsResetBeyondTheEndKeepsWhereItStarted(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, 5)
	c.handlesWhatCameMeanwhile(func() kgo.Opt { return kgo.ConsumeResetOffset(kgo.NewOffset().At(1000)) })
}

func TestOffsetsThatForbidAResetEndTheStream(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, 1)
	c.setCommit(1000, -1)
	assert.ErrorIs(t, endOf(t, c.consume(quickly, options{}, succeed, kgo.ConsumeResetOffset(kgo.NoResetOffset()))), kerr.OffsetOutOfRange)
}

func TestGroupThatStartsAtTheEndDoesNotSkipUnfinishedRecords(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, 2)
	var tried atomic.Bool
	leave := c.join(hourly, options{}, func(context.Context, *kgo.Record) (int, error) {
		tried.Store(true)
		return 0, errFlaky
	}, atEnd)
	c.awaitCommit(0, 2)
	c.produce(0, 1)
	brokertest.Await(t, "an attempt", tried.Load)
	leave()

	var j journal
	c.join(quickly, options{}, j.handle, atEnd)
	c.awaitCommit(0, 3)
	assert.Equal(t, []int{2}, j.All())
}

// transact writes three records in a transaction, followed by its marker.
func (c *cluster) transact(writer *kgo.Client, end kgo.TransactionEndTry, value string) {
	require.NoError(c.t, writer.BeginTransaction())
	for range 3 {
		require.NoError(c.t, writer.ProduceSync(c.t.Context(), &kgo.Record{Topic: c.in, Value: []byte(value)}).FirstErr())
	}
	require.NoError(c.t, writer.EndTransaction(c.t.Context(), end))
}

func TestTransactionsLeaveNoLagAndNoAbortedRecord(t *testing.T) {
	t.Parallel()
	newCluster(t, 1).readsTransactions(protocols["cooperative"])
}

func (c *cluster) readsTransactions(protocol kgo.Opt) {
	writer := c.client(kgo.TransactionalID(c.group))
	var j journal
	c.join(quickly, options{}, j.handle, protocol)
	c.transact(writer, kgo.TryCommit, "1")
	c.awaitCommit(0, 4)
	c.transact(writer, kgo.TryAbort, "2")
	c.awaitCommit(0, 8)
	assert.Equal(c.t, []int{1, 1, 1}, j.All())
}

func TestUsersCallbacksStillRun(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, 5)
	var j journal
	var reported atomic.Int64
	c.join(quickly, options{}, j.handle,
		kgo.AdjustFetchOffsetsFn(func(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			offsets[c.in][0] = kgo.NewOffset().At(3)
			return offsets, nil
		}),
		kgo.AutoCommitCallback(func(_ *kgo.Client, req *kmsg.OffsetCommitRequest, _ *kmsg.OffsetCommitResponse, _ error) {
			reported.Store(req.Topics[0].Partitions[0].Offset)
		}))
	brokertest.Await(t, "the callback", func() bool { return reported.Load() == 5 })
	assert.Equal(t, []int{3, 4}, j.All())
}
