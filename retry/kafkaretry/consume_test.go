package kafkaretry_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/test/brokertest"
)

func TestNoFaultMeansNoDuplicateAndPartitionOrder(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	for p := range int32(3) {
		c.produce(p, 200)
	}
	var j journal
	_, err := operators.Take(c.consume(quickly, options{Workers: 4, MaxPending: 8}, j.flaky), 600).ToSlice(t.Context())
	require.NoError(t, err)
	assert.Len(t, j.All(), 600)
	for p := range 3 {
		assert.IsIncreasing(t, slices.DeleteFunc(j.All(), func(n int) bool { return n/200 != p }))
		assert.EqualValues(t, 200, c.committed(int32(p)), "the last commit comes before the end")
	}
	assert.Empty(t, c.describe().Members)
}

func TestCommitStopsAtUnfinishedWork(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, 4)
	var j journal
	var mended atomic.Bool
	handle := j.except(func(r *kgo.Record) bool { return r.Offset == 2 && !mended.Load() })
	leave := c.join(quickly, options{Key: ownKey}, handle)
	brokertest.Await(c.t, "the others", func() bool { return j.Distinct() == 3 })
	c.awaitCommit(0, 2)
	leave()
	assert.EqualValues(t, 2, c.committed(0))

	c.join(quickly, options{Key: ownKey}, handle)
	mended.Store(true)
	c.awaitCommit(0, 4)
}

func TestHandlerThatChangesItsRecordMovesNoCommit(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, 100)
	results := c.consume(hourly, options{Key: ownKey}, func(_ context.Context, r *kgo.Record) (int, error) {
		stuck := r.Offset == 70
		r.Offset += 1000 // Producing it elsewhere does this.
		if stuck {
			return 0, errFlaky
		}
		return 0, nil
	})

	_, err := operators.Take(results, 99).ToSlice(t.Context())

	require.NoError(t, err)
	assert.EqualValues(t, 70, c.committed(0))
}

func TestStuckPartitionIsPausedAloneAndResumes(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	c.produce(0, 50)
	var j journal
	watch, paused := c.watchPauses()
	var mended atomic.Bool
	var furthest atomic.Int64
	c.join(quickly, options{MaxPending: 5, Key: ownKey}, j.except(func(r *kgo.Record) bool {
		if r.Partition == 1 || mended.Load() {
			return false
		}
		furthest.Store(max(furthest.Load(), r.Offset))
		return true
	}), watch)
	brokertest.Await(c.t, "the pause", func() bool { return slices.Equal(paused(), []int32{0}) })

	c.produce(1, 100)
	c.produce(0, 50)
	c.awaitCommit(1, 100)
	assert.EqualValues(t, 4, furthest.Load())
	mended.Store(true)
	c.awaitCommit(0, 100)
	assert.Len(t, j.All(), 200)
}

func TestRevokeCutsOffWaitsAndLiftsThePause(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	c.produce(0, 20)
	c.produce(1, 20)
	var first, second journal
	var mended atomic.Bool
	var cancelled atomic.Int32
	// In each partition offset 5 waits for an hour, and offset 6 hangs.
	c.join(hourly, options{Workers: 4, MaxPending: 2, Key: ownKey}, func(ctx context.Context, r *kgo.Record) (int, error) {
		if r.Offset == 6 && !mended.Load() {
			first.Note(-number(r))
			<-ctx.Done()
			cancelled.Add(1)
		}
		return first.except(func(*kgo.Record) bool { return r.Offset >= 5 && !mended.Load() || ctx.Err() != nil })(ctx, r)
	})
	brokertest.Await(c.t, "both partitions to stick", func() bool { return first.Distinct() == 12 })

	leave := c.join(hourly, options{}, func(_ context.Context, r *kgo.Record) (int, error) {
		second.Note(number(r))
		return 0, errFlaky
	})
	brokertest.Await(c.t, "the new owner", func() bool { return second.Distinct() == 1 })
	moved := int32(second.All()[0] / 20)
	assert.Equal(t, 5, second.All()[0]%20)
	assert.EqualValues(t, 1, cancelled.Load(), "only the revoked partition's attempt")
	assert.EqualValues(t, 5, c.committed(moved))

	mended.Store(true)
	leave()
	c.awaitCommit(moved, 20)
	assert.EqualValues(t, 5, c.committed(1-moved))
}

func TestStopDrainsAndCommits(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, 100)
	stop := make(chan struct{})
	var j journal
	results, err := c.consume(quickly, options{MaxPending: 10, Stop: stop}, func(ctx context.Context, r *kgo.Record) (int, error) {
		if r.Offset == 0 && retry.AttemptFrom(ctx).Number == 2 {
			close(stop)
		}
		return j.flaky(ctx, r)
	}).ToSlice(t.Context())
	require.NoError(t, err)
	assert.Len(t, results, 10)
	assert.EqualValues(t, 10, c.committed(0))
}

func TestUnsafeOptionsAreRefused(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	for want, opt := range map[string]kgo.Opt{
		"disable autocommit":  kgo.DisableAutoCommit(),
		"greedy":              kgo.GreedyAutoCommit(),
		"TransactionalID":     kgo.TransactionalID("t"),
		"ConsumerGroup":       kgo.ConsumerGroup(""),
		"no topic":            kgo.ConsumeTopics(),
		"OnPartitionsRevoked": kgo.OnPartitionsRevoked(func(context.Context, *kgo.Client, map[string][]int32) {}),
	} {
		assert.ErrorContains(t, endOf(t, c.consume(quickly, options{}, new(journal).handle, opt)), want)
	}
}
