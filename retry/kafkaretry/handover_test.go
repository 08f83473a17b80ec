package kafkaretry_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/test/brokertest"
)

func TestParkedRecordComesBackToTheConsumerOfItsTopic(t *testing.T) {
	slow(t)
	eachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		c := newCluster(t, 1)
		consumers := map[*cluster][]kgo.Opt{
			c:                          {protocol},
			c.beside(c.in + ".named"):  {protocol},
			c.beside(c.in + "_fitted"): {protocol, kgo.ConsumeRegex()},
		}
		journals := map[*cluster]*journal{}
		for c, extra := range consumers {
			j := new(journal)
			journals[c] = j
			c.produce(0, 5)
			c.join(every(50*time.Millisecond, 1), c.parking(), func(ctx context.Context, r *kgo.Record) (int, error) {
				assert.Equal(t, c.in, r.Topic)
				return j.secondTime(ctx, r)
			}, extra...)
		}
		for c, j := range journals {
			c.poll("the retries", func() bool { return t.Failed() || j.Distinct() == 5 })
		}
	})
}

// Two copies of the fixture are in its tier, and the parking group has finished the first.
func TestParkedFormat1ComesBackToTheConsumerOfItsTopic(t *testing.T) {
	t.Parallel()
	records := append(fixture(t, "parked-format-1.json"), fixture(t, "parked-format-1.json")...)
	records[0].Value = []byte("finished")
	c := withParked(t, records)
	tier := c.as("parked.billing", "parked.billing.1h")
	tier.setCommit(1, -1)

	var stranger journal
	c.beside("refunds").join(quickly, c.parking(), stranger.handle)
	tier.awaitCommit(0, 2)
	require.Empty(t, stranger.All())

	r, err := c.consume(every(time.Hour, 5), c.parking(), succeed).First(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []any{"orders", int64(41), "tea", traced, 4}, []any{r.Input.Topic, r.Input.Offset, string(r.Input.Value), r.Input.Headers, r.Attempts})
	assert.Len(t, c.read("parked.billing.due.orders"), 1)
}

func TestRecordThatCannotBeHandedOverStaysInItsTier(t *testing.T) {
	t.Parallel()
	c := withParked(t, fixture(t, "parked-format-1.json"))
	c.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Topic: "parked.billing.due.orders", Err: kerr.TopicAuthorizationFailed, Count: -1})
	var stranger journal
	err := endOf(t, c.beside("refunds").consume(quickly, c.parking(), stranger.handle))
	require.ErrorIs(t, err, kerr.TopicAuthorizationFailed)
	assert.ErrorContains(t, err, "parked.billing.due.orders")
	assert.Empty(t, stranger.All())

	r, err := c.consume(every(time.Hour, 5), c.parking(), succeed).First(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "tea", string(r.Input.Value))
}

func TestParkRefusesARecordOfATopicThatIsNotConsumed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	opts := c.parking()
	c.join(quickly, opts, succeed)
	park := func(topic string) error {
		return opts.Parking.Park(t.Context(), &kgo.Record{Topic: topic}, retry.Progress{})
	}
	brokertest.Await(t, "the consumer", func() bool { return park(c.in) == nil })
	assert.ErrorContains(t, park("other"), "no Consume is reading")
}
