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
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry/kafkaretry"
)

// versions are the newest, but for some requests. -1 leaves a request out.
func versions(newest map[kmsg.Key]int16) *kversion.Versions {
	v := kversion.Stable()
	for key, version := range newest {
		v.SetMaxKeyVersion(int16(key), version)
	}
	return v
}

func upTo(newest map[kmsg.Key]int16) kfake.Opt { return kfake.MaxVersions(versions(newest)) }

func TestCommitsWorkOnABrokerWithoutTopicIDs(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1, kfake.NumBrokers(3), upTo(map[kmsg.Key]int16{kmsg.Metadata: 9, kmsg.Fetch: 12, kmsg.Produce: 12, kmsg.OffsetFetch: 9}))
	c.produce(0, 3)
	stop := make(chan struct{})
	sub := c.consume(quickly, options{Stop: stop}, succeed).Subscribe(t.Context(), func(result) {})
	c.poll("a commit", func() bool { return sub.Err() != nil || c.committed(0) == 3 })
	require.NoError(t, sub.Err())

	c.fake.RehashCoordinators()
	c.produce(0, 3)
	c.awaitCommit(0, 6)
	close(stop)
	<-sub.Done()
	assert.NoError(t, sub.Err())
}

func TestParkingAndDeadLettersWorkWithoutDescribeConfigs(t *testing.T) {
	t.Parallel()
	lacking := map[kmsg.Key]int16{kmsg.DescribeConfigs: -1}
	for name, test := range map[string]struct{ broker, client map[kmsg.Key]int16 }{"in the broker": {lacking, nil}, "in the client": {nil, lacking}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newFake(t, 1, upTo(test.broker))
			c.produce(0, 1)
			opts := c.parking()
			opts.Parking = kafkaretry.ParkIn(c.client(kgo.MaxVersions(versions(test.client))), "parked")
			require.NoError(t, endOf(t, operators.Take(c.consume(every(50*time.Millisecond, 1), opts, fail), 1)))
			assert.Len(t, c.read(c.tier("1s")), 1)
			assert.Len(t, c.read(c.dead), 1)
		})
	}
}

func TestMissingTierThatCannotBeCreatedEndsTheStream(t *testing.T) {
	t.Parallel()
	fake := startFake(t, kfake.SeedTopics(1, "in"), upTo(map[kmsg.Key]int16{kmsg.CreateTopics: -1}))
	c := &cluster{t: t, addrs: fake.ListenAddrs(), in: "in", dead: "dead", group: "billing"}
	err := endOf(t, c.consume(quickly, c.parking(), succeed))
	assert.ErrorIs(t, err, kerr.UnsupportedVersion)
	assert.ErrorContains(t, err, "parked.billing.1s")
	assert.ErrorContains(t, err, "CreateTopics")
}
