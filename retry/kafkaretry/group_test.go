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

	"github.com/rebound-go/rebound/test/brokertest"
)

// describe returns the state of a group of the classic protocol.
func (c *cluster) describe() kmsg.DescribeGroupsResponseGroup {
	resp, err := (&kmsg.DescribeGroupsRequest{Groups: []string{c.group}}).RequestWith(c.t.Context(), c.producer)
	if err != nil {
		return kmsg.DescribeGroupsResponseGroup{State: err.Error()}
	}
	return resp.Groups[0]
}

func (c *cluster) awaitGroup(state string, members int) {
	c.t.Helper()
	c.poll("the group to be "+state, func() bool {
		group := c.describe()
		return group.State == state && len(group.Members) == members
	})
}

func eachProtocol(t *testing.T, test func(*testing.T, kgo.Opt)) {
	for name, protocol := range protocols {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, protocol)
		})
	}
}

func TestMembersJoinAndLeave(t *testing.T) {
	slow(t)
	eachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		c := newCluster(t, 6)
		var j journal
		var members []func()
		for round := range 5 {
			for p := range int32(6) {
				c.produce(p, 150)
			}
			members = append(members, c.join(quickly, options{Workers: 3, MaxPending: 16}, j.flaky, protocol))
			c.poll("progress", func() bool { return j.Distinct() > c.produced-450 })
			if round >= 2 {
				members[round-2]()
			}
		}
		c.awaitAll(&j)
	})
}

func TestPartitionMovesOnlyWhenItsHandlersHaveReturned(t *testing.T) {
	slow(t)
	for name, cancelled := range map[string]bool{"revoked": false, "revoked while cancelled": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
				c := newCluster(t, 2)
				c.produce(0, 1)
				c.produce(1, 1)
				var running [2]atomic.Int32
				var j journal
				first := c.consume(quickly, options{Workers: 2}, func(ctx context.Context, r *kgo.Record) (int, error) {
					running[r.Partition].Add(1)
					defer running[r.Partition].Add(-1)
					<-ctx.Done()
					time.Sleep(6 * time.Second)
					return 0, ctx.Err()
				}, protocol).Subscribe(t.Context(), func(result) {})
				brokertest.Await(t, "both handlers", func() bool { return running[0].Load()+running[1].Load() == 2 })

				if cancelled {
					first.Cancel()
				}
				c.join(quickly, options{}, func(ctx context.Context, r *kgo.Record) (int, error) {
					assert.Zero(t, running[r.Partition].Load(), "the first member still runs the record")
					return j.handle(ctx, r)
				}, protocol)
				brokertest.Await(t, "the new owner", func() bool { return j.Distinct() > 0 })
				first.Cancel()
				<-first.Done()
				c.awaitAll(&j)
			})
		})
	}
}

// The neighbour hears of no rebalance while the test lasts, so a member that waited
// for one would run out of the test's patience.
func TestLeavingDoesNotWaitForARebalance(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	c.produce(0, 1)
	c.produce(1, 1)
	long := []kgo.Opt{kgo.SessionTimeout(4 * time.Minute), kgo.RebalanceTimeout(4 * time.Minute), kgo.AutoCommitInterval(time.Hour)}
	deaf := &kmsg.JoinGroupRequest{Group: c.group, InstanceID: kmsg.StringPtr("deaf")}
	deaf.SessionTimeoutMillis, deaf.RebalanceTimeoutMillis, deaf.ProtocolType = 240_000, 240_000, "consumer"
	sticky := kgo.CooperativeStickyBalancer()
	deaf.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: sticky.ProtocolName(), Metadata: sticky.JoinGroupMetadata(nil, nil, -1)}}

	stop, finish := make(chan struct{}), make(chan struct{})
	var started journal
	sub := c.consume(quickly, options{Workers: 2, Stop: stop}, func(_ context.Context, r *kgo.Record) (int, error) {
		started.Note(number(r))
		<-finish
		return 0, nil
	}, long...).Subscribe(t.Context(), func(result) {})
	brokertest.Await(t, "both handlers", func() bool { return started.Distinct() == 2 })
	_, err := deaf.RequestWith(t.Context(), c.client())
	require.NoError(t, err)
	c.awaitGroup("Stable", 2)
	c.join(hourly, options{}, fail, long...)
	c.awaitGroup("PreparingRebalance", 3)
	time.Sleep(300 * time.Millisecond) // Nothing tells when the member has heard of it, at a heartbeat.

	close(finish)
	close(stop)
	brokertest.Await(t, "the member to leave", func() bool { return len(c.describe().Members) == 2 })
	<-sub.Done()
	require.NoError(t, sub.Err())
	assert.Equal(t, "PreparingRebalance", c.describe().State)
	assert.Equal(t, []int64{1, 1}, []int64{c.committed(0), c.committed(1)})
}
