package kafkaretry_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

var leaderAck = []kgo.Opt{kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite()}

func TestProducerThatWaitsOnlyForTheLeaderIsRefused(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	hasty := c.client(leaderAck...)
	require.ErrorContains(t, kafkaretry.Replay(t.Context(), hasty, c.letterFrom("0", 0)), "LeaderAck")
	assert.ErrorContains(t, endOf(t, c.consume(quickly, options{Parking: kafkaretry.ParkIn(hasty, "parked")}, succeed)), "LeaderAck")
}

// kfake's default is three replicas, so the source has four.
func TestTiersAreAsSafeAsTheirSource(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		late  bool
		extra kgo.Opt
	}{
		"named":         {false, kgo.ClientID("default")},
		"by a pattern":  {false, kgo.ConsumeRegex()},
		"created later": {true, kgo.ClientID("default")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newFake(t, 1, kfake.NumBrokers(4))
			c.in += "-safe"
			opts := c.parking()
			join := func() { c.join(hourly, opts, fail, test.extra, kgo.MetadataMaxAge(500*time.Millisecond)) }
			if test.late {
				join()
				brokertest.Await(t, "the consumer to miss its topic", func() bool { return opts.Monitor.Snapshot().SourceErr != nil })
			}
			req := kmsg.NewPtrCreateTopicsRequest()
			req.Topics = []kmsg.CreateTopicsRequestTopic{{
				Topic: c.in, NumPartitions: 1, ReplicationFactor: 4,
				Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new("3")}},
			}}
			_, err := req.RequestWith(t.Context(), c.producer)
			require.NoError(t, err)
			if !test.late {
				join()
			}
			c.produce(0, 1)
			awaitParked(t, opts, 1)

			tier := c.fake.TopicInfo(c.tier("1h"))
			assert.Equal(t, 4, tier.NumReplicas)
			assert.Equal(t, new("3"), tier.Configs["min.insync.replicas"])
		})
	}
}

func TestTiersWaitForTheBrokersThatTheirSourceHas(t *testing.T) {
	slow(t)
	c := newFake(t, 1)
	c.produce(0, 1)
	fault, _ := refusal{kmsg.CreateTopics, kerr.InvalidReplicationFactor}.start(c, -1)
	c.join(quickly, c.parking(), succeed)
	brokertest.Await(t, "20 tries", func() bool { return fault.Hits() >= 20 }) // That takes longer than a doubtful error may last.
	fault.Remove()
	c.awaitCommit(0, 1)
}

func TestParkingClusterWithTooFewBrokersEndsTheStream(t *testing.T) {
	slow(t)
	c, small := newFake(t, 1, kfake.NumBrokers(3)), newFake(t, 1)
	assert.ErrorIs(t, endOf(t, c.consume(quickly, small.parking(), succeed)), kerr.InvalidReplicationFactor)
}
