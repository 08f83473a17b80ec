package kafkaretry_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

// refusal is a broker's answer to one kind of request.
type refusal struct {
	key kmsg.Key
	err *kerr.Error
}

func (r refusal) String() string { return fmt.Sprint(r.key.Name(), " ", r.err.Message) }

// start has the cluster refuse count requests, or with -1 all, and returns the
// option with which a member makes them.
func (r refusal) start(c *cluster, count int) (*kfake.FaultHandle, kgo.Opt) {
	fault := c.fake.Fault(kfake.Fault{Keys: []kmsg.Key{r.key}, Err: r.err, Count: count})
	if r.key == kmsg.ConsumerGroupHeartbeat {
		return fault, protocols["KIP-848"]
	}
	return fault, protocols["cooperative"]
}

func TestErrorThatComesOnceIsRiddenOut(t *testing.T) {
	t.Parallel()
	for _, r := range []refusal{
		{kmsg.Fetch, kerr.UnknownServerError}, {kmsg.OffsetCommit, kerr.UnknownServerError}, {kmsg.JoinGroup, kerr.UnknownServerError},
		{kmsg.OffsetFetch, kerr.UnknownServerError}, {kmsg.Produce, kerr.UnknownServerError}, {kmsg.ConsumerGroupHeartbeat, kerr.StaleMemberEpoch},
	} {
		t.Run(r.String(), func(t *testing.T) {
			t.Parallel()
			c := newFake(t, 1)
			c.produce(0, 2)
			fault, protocol := r.start(c, 1)
			c.join(retry.Policy{}, options{DeadLetter: kafkaretry.DeadLetterTo(c.client(), c.dead)}, fail, protocol)
			c.awaitCommit(0, 2)
			assert.Equal(t, 1, fault.Hits())
			assert.Len(t, c.read(c.dead), 2)
		})
	}
}

func TestPartitionWhoseCommitCouldNotBeReadIsNotAbandoned(t *testing.T) {
	t.Parallel()
	c := newFake(t, 2)
	c.produce(0, 1)
	c.produce(1, 1)
	fault := c.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Topic: c.in, Partitions: []int32{1}})
	var j journal
	c.join(quickly, options{}, j.handle)
	c.awaitAll(&j)
	assert.Equal(t, 1, fault.Hits())
}

func TestPartitionThatTheClientGivesUpEndsTheStream(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.fill(0, 1, make([]byte, 500_000))
	for want, opt := range map[string]kgo.Opt{
		"MaxDecompressBatchBytes": kgo.MaxDecompressBatchBytes(100_000),
		"committed offset":        kgo.ConsumeStartOffset(kgo.NewOffset().AtCommitted()),
	} {
		assert.ErrorContains(t, endOf(t, c.consume(quickly, options{}, succeed, opt, kgo.ConsumerGroup(c.group+want))), want)
	}
}

func TestErrorThatPassesIsRiddenOut(t *testing.T) {
	slow(t)
	for r, lasts := range map[refusal]time.Duration{
		{kmsg.Fetch, kerr.UnknownTopicID}:                 2 * time.Second,
		{kmsg.Fetch, kerr.NotLeaderForPartition}:          12 * time.Second,
		{kmsg.OffsetCommit, kerr.CoordinatorNotAvailable}: 12 * time.Second,
	} {
		t.Run(r.String(), func(t *testing.T) {
			t.Parallel()
			c := newFake(t, 1)
			c.produce(0, 2)
			fault, _ := r.start(c, -1)
			var j journal
			c.join(quickly, options{}, j.handle)
			require.NoError(t, fault.Wait(t.Context(), 1))
			time.Sleep(lasts)
			fault.Remove()
			c.awaitAll(&j)
			assert.Less(t, fault.Hits(), 30*int(lasts.Seconds()), "the member must not spin")
		})
	}
}

func endsTheStream(t *testing.T, refusals ...refusal) {
	for _, r := range refusals {
		t.Run(r.String(), func(t *testing.T) {
			t.Parallel()
			c := newFake(t, 1)
			c.produce(0, 1)
			_, protocol := r.start(c, -1)
			assert.ErrorIs(t, endOf(t, c.consume(quickly, options{}, succeed, protocol)), r.err)
		})
	}
}

func TestRefusalEndsTheStream(t *testing.T) {
	t.Parallel()
	endsTheStream(t,
		refusal{kmsg.Fetch, kerr.CorruptMessage}, refusal{kmsg.Fetch, kerr.TopicAuthorizationFailed},
		refusal{kmsg.OffsetCommit, kerr.GroupAuthorizationFailed}, refusal{kmsg.OffsetCommit, kerr.TopicAuthorizationFailed},
		refusal{kmsg.ConsumerGroupHeartbeat, kerr.UnsupportedAssignor}, refusal{kmsg.JoinGroup, kerr.InvalidSessionTimeout})
}

func TestErrorThatLastsEndsTheStream(t *testing.T) {
	slow(t)
	endsTheStream(t,
		refusal{kmsg.Fetch, kerr.UnknownServerError}, refusal{kmsg.OffsetCommit, kerr.OffsetMetadataTooLarge},
		refusal{kmsg.JoinGroup, kerr.GroupMaxSizeReached}, refusal{kmsg.OffsetFetch, kerr.UnknownServerError},
		refusal{kmsg.ConsumerGroupHeartbeat, kerr.InvalidRequest})
}

func TestSecondMemberWithOneInstanceIDEndsOne(t *testing.T) {
	slow(t)
	c := newCluster(t, 1)
	c.produce(0, 1)
	static := []kgo.Opt{protocols["KIP-848"], kgo.InstanceID("twin")}
	c.join(quickly, options{}, succeed, static...)
	c.awaitCommit(0, 1)
	assert.ErrorIs(t, endOf(t, c.consume(quickly, options{}, succeed, static...)), kerr.UnreleasedInstanceID)
}

func TestDeletedTopicEndsTheStream(t *testing.T) {
	slow(t)
	for name, recreated := range map[string]bool{"for good": false, "and recreated": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
				c := newCluster(t, 1)
				c.produce(0, 1)
				err := endOf(t, c.consume(quickly, options{}, func(context.Context, *kgo.Record) (int, error) {
					req := &kmsg.DeleteTopicsRequest{TimeoutMillis: 30_000, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &c.in}}}
					_, err := req.RequestWith(t.Context(), c.producer)
					assert.NoError(t, err)
					if recreated {
						assert.NoError(t, c.admin.CreateTopic(t.Context(), c.in, 1, nil))
					}
					return 0, nil
				}, protocol, kgo.MetadataMinAge(5*time.Second))) // The client's default.
				assert.ErrorContains(t, err, "UNKNOWN_TOPIC")
				assert.LessOrEqual(t, c.committed(0), int64(0), "the old topic's position must not skip the new one's records")
			})
		})
	}
}

func TestTopicThatIsMissingIsWaitedFor(t *testing.T) {
	slow(t)
	c := newCluster(t, 1)
	c.in += "-later"
	var j journal
	c.join(quickly, options{}, j.handle)
	time.Sleep(time.Second)
	c.createTopic(c.in, 1, nil)
	c.produce(0, 1)
	c.awaitAll(&j)
}

func TestStopWithTheBrokerAwayEndsAndSaysSo(t *testing.T) {
	slow(t)
	c := newFake(t, 1)
	c.produce(0, 1)
	stop := make(chan struct{})
	err := endOf(t, c.consume(quickly, options{Stop: stop}, func(context.Context, *kgo.Record) (int, error) {
		c.fake.Close()
		close(stop)
		return 0, nil
	}))
	assert.ErrorContains(t, err, "the last commit failed")
}

func TestHangingUpAfterTheHandshakeIsRiddenOut(t *testing.T) {
	slow(t)
	c := newFake(t, 1)
	c.produce(0, 1)
	var hangUps atomic.Int32
	until := time.Now().Add(5 * time.Second)
	c.fake.Control(func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.fake.KeepControl()
		if req.Key() == int16(kmsg.ApiVersions) || time.Now().After(until) {
			return nil, nil, false
		}
		hangUps.Add(1)
		return nil, errFlaky, true
	})
	var j journal
	c.join(quickly, options{}, j.handle)
	brokertest.Await(t, "the record", func() bool { return j.Distinct() == 1 })
	assert.Greater(t, hangUps.Load(), int32(4))
}

func TestDialerThatFailsInItsOwnWordsIsRiddenOut(t *testing.T) {
	slow(t)
	c := newFake(t, 1)
	c.produce(0, 1)
	var down atomic.Bool
	cut, cutAll := context.WithCancel(t.Context())
	defer cutAll()
	dial := func(ctx context.Context, network, host string) (net.Conn, error) {
		if down.Load() {
			return nil, errors.New("the tunnel is down")
		}
		conn, err := new(net.Dialer).DialContext(ctx, network, host)
		if err == nil && cut.Err() == nil {
			context.AfterFunc(cut, func() { _ = conn.Close() })
		}
		return conn, err
	}
	var j journal
	c.join(quickly, options{}, func(ctx context.Context, r *kgo.Record) (int, error) {
		if cut.Err() == nil {
			down.Store(true)
			cutAll()
			time.AfterFunc(13*time.Second, func() { down.Store(false) })
		}
		return j.handle(ctx, r)
	}, kgo.Dialer(dial), kgo.HeartbeatInterval(20*time.Second), kgo.SessionTimeout(time.Minute))
	c.awaitAll(&j)
}

func login(password string) kgo.Opt {
	return kgo.SASL(plain.Auth{User: "app", Pass: password}.AsMechanism())
}

func TestRefusedCredentialsEndTheStream(t *testing.T) {
	slow(t)
	addrs := startFake(t, kfake.EnableSASL(), kfake.EnableACLs(), kfake.User("PLAIN", "app", "secret")).ListenAddrs()
	if onRealKafka {
		addrs = []string{sharedBroker(t).SASLAddr()}
	}
	for want, extra := range map[string][]kgo.Opt{"SASL": {login("wrong")}, "missing": nil, "AUTHORIZATION_FAILED": {login("secret")}} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			results := kafkaretry.Consume(append(groupOptions(addrs, "g", "in"), extra...), quickly, options{}, succeed)
			assert.ErrorContains(t, endOf(t, results), want)
		})
	}
}
