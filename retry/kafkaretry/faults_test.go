package kafkaretry_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

const childBroker = "REBOUND_CHILD_BROKER"

// TestMain doubles as the consumer that gets killed. It prints what it handles.
func TestMain(m *testing.M) {
	if broker := os.Getenv(childBroker); broker != "" {
		log.Fatal(kafkaretry.Consume(groupOptions(broker), quickly, options{Workers: 4, Key: ownKey, MaxPending: 8},
			func(ctx context.Context, r *kgo.Record) (int, error) {
				if number(r)%3 == 0 && retry.AttemptFrom(ctx).Number < 4 {
					return 0, errFlaky
				}
				return fmt.Println(number(r))
			}).ForEach(context.Background(), func(result) error { return nil }))
	}
	os.Exit(m.Run())
}

func (c *cluster) awaitAll(j *journal, partitions int32) {
	brokertest.Await(c.t, "every record", func() bool { return j.Distinct() == c.produced })
	for p := range partitions {
		c.awaitCommit(p, int64(c.produced)/int64(partitions))
	}
	c.t.Logf("%d records, none lost, %d duplicates", c.produced, len(j.All())-c.produced)
}

func TestKilledConsumerLosesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	c.produce(0, 1500)
	c.produce(1, 1500)
	var j journal
	j.NoteUntilKilled(t, childBroker+"="+c.ListenAddrs()[0], func() bool { return c.committed(0) > 300 })
	require.Less(t, j.Distinct(), 3000)

	c.join(quickly, options{Workers: 4, Key: ownKey}, j.flaky)
	c.awaitAll(&j, 2)
}

func TestMembersJoinAndLeave(t *testing.T) {
	for name, balancer := range map[string]kgo.Opt{
		"cooperative": kgo.Balancers(kgo.CooperativeStickyBalancer()),
		"eager":       kgo.Balancers(kgo.RangeBalancer()),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 6, kfake.NumBrokers(3))
			var j journal
			var members []func()
			for round := range 5 {
				for p := range int32(6) {
					c.produce(p, 400)
				}
				members = append(members, c.join(quickly, options{Workers: 3, MaxPending: 16}, j.flaky, balancer))
				brokertest.Await(c.t, "progress", func() bool { return j.Distinct() > c.produced-1200 })
				if round >= 2 {
					members[round-2]()
				}
			}
			c.awaitAll(&j, 6)
		})
	}
}

func TestBrokerThatIsAwayIsRiddenOut(t *testing.T) {
	t.Parallel()
	dir := kfake.DataDir(t.TempDir())
	c := newCluster(t, 1, dir)
	port := int(netip.MustParseAddrPort(c.ListenAddrs()[0]).Port())
	c.produce(0, 700)
	var j journal
	dials := new(failedDials)
	c.join(quickly, options{}, j.flaky, kgo.WithHooks(dials))
	brokertest.Await(c.t, "a start", func() bool { return j.Distinct() > 50 })

	c.Close()
	brokertest.Await(c.t, "the outage to be felt", func() bool { return dials.Load() >= 6 })
	back, err := kfake.NewCluster(kfake.Ports(port), dir, kfake.GroupMinSessionTimeout(time.Second))
	require.NoError(t, err)
	c.Cluster = back
	c.produce(0, 100)
	c.awaitAll(&j, 1)
}

type failedDials struct{ atomic.Int32 }

func (d *failedDials) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil {
		d.Add(1)
	}
}

func TestStopWithTheBrokerAwayEndsAndSaysSo(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, 1)
	stop := make(chan struct{})
	err := endOf(t, c.consume(quickly, options{Stop: stop}, func(context.Context, *kgo.Record) (int, error) {
		c.Close()
		close(stop)
		return 0, nil
	}))
	assert.ErrorContains(t, err, "the last commit failed")
}

func TestGroupThatStartsAtTheEndDoesNotSkipUnfinishedRecords(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	atEnd := kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd())
	var tried, handled journal
	leave := c.join(hourly, options{}, func(_ context.Context, r *kgo.Record) (int, error) {
		tried.Note(number(r))
		return 0, errFlaky
	}, atEnd)
	brokertest.Await(t, "a first record", func() bool { c.produce(0, 1); return tried.Distinct() == 1 })
	leave()

	c.join(quickly, options{}, handled.handle, atEnd)
	c.produce(0, 1)
	c.awaitCommit(0, int64(c.produced))
	assert.Equal(t, tried.All()[0], handled.All()[0])
}

func TestRecreatedTopicEndsTheStream(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, 1)
	err := endOf(t, c.consume(quickly, options{}, func(context.Context, *kgo.Record) (int, error) {
		assert.NoError(t, errors.Join(c.DeleteTopic("in"), c.CreateTopic("in", 1, nil)))
		return 0, nil
	}, kgo.MetadataMinAge(100*time.Millisecond)))
	assert.ErrorIs(t, err, kerr.UnknownTopicID)
}

func TestStopWaitsOutASlowRebalance(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	eager, long := kgo.Balancers(kgo.RangeBalancer()), kgo.SessionTimeout(30*time.Second)
	stop := make(chan struct{})
	sub := c.consume(quickly, options{Stop: stop}, new(journal).handle, eager, long).Subscribe(t.Context(), func(result) {})
	_, err := c.WaitGroupStable(t.Context(), "g", 1)
	require.NoError(t, err)
	// This neighbour hears of the next rebalance only at a heartbeat, in nine seconds.
	c.join(quickly, options{}, new(journal).handle, eager, long, kgo.HeartbeatInterval(9*time.Second))
	_, err = c.WaitGroupStable(t.Context(), "g", 2)
	require.NoError(t, err)

	var rejoined atomic.Bool
	known := c.GroupInfo("g").Members
	c.ControlKey(int16(kmsg.JoinGroup), func(req kmsg.Request) (kmsg.Response, error, bool) {
		id := req.(*kmsg.JoinGroupRequest).MemberID
		if id == known[0].MemberID || id == known[1].MemberID {
			rejoined.Store(true)
		}
		return nil, nil, false
	})
	c.join(quickly, options{}, new(journal).handle, eager, long)
	brokertest.Await(t, "the member to be in the rebalance", rejoined.Load)

	close(stop)
	<-sub.Done()
	require.NoError(t, sub.Err())
	assert.Len(t, c.GroupInfo("g").Members, 2)
}
