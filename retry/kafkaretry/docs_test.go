package kafkaretry_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry"
)

// documented has the topics that the manual names.
func documented(t *testing.T) *cluster {
	c := newFake(t, 1)
	c.in, c.dead = "in", "dead"
	c.createTopic(c.in, 1, nil)
	c.createTopic(c.dead, 1, nil)
	return c
}

func TestParkingAsDocumented(t *testing.T) {
	t.Parallel()
	c := documented(t)
	c.produce(0, 2)
	group, policy, producer := c.options(kgo.ConsumerGroup("billing")), hourly, c.producer
	handle := new(journal).except(func(r *kgo.Record) bool { return r.Offset == 0 })

	results := kafkaretry.Consume(group, policy, retry.EachOptions[*kgo.Record]{
		Workers:    8,
		Parking:    kafkaretry.ParkIn(producer, "parked"),
		DeadLetter: kafkaretry.DeadLetterTo(producer, "dead"),
	}, handle)

	first, err := results.First(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 1, first.Value)
	assert.Len(t, c.read("parked.billing.1h"), 1)
}

func TestConsumeAndReplayAsDocumented(t *testing.T) {
	t.Parallel()
	c := documented(t)
	c.send(&kgo.Record{Topic: c.in, Value: []byte("7"), Headers: traced})
	brokers, producer, shutdown := c.addrs, c.producer, make(chan struct{})
	ping := func(context.Context) error { return nil }
	handle := func(_ context.Context, r *kgo.Record) (int, error) {
		if r.Offset == 0 {
			return 0, retry.Permanent(errFlaky)
		}
		return number(r), nil
	}

	group := []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("in")}
	policy := retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{Check: ping}))
	results := kafkaretry.Consume(group, policy, retry.EachOptions[*kgo.Record]{
		Workers:    8,
		DeadLetter: kafkaretry.DeadLetterTo(producer, "dead"),
		Stop:       shutdown,
	}, handle)

	letters := []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.ConsumerGroup("replay"), kgo.ConsumeTopics("dead")}
	patient := retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{Check: producer.Ping, IsOutage: kerr.IsRetriable}))
	replayed := kafkaretry.Consume(letters, patient, retry.EachOptions[*kgo.Record]{},
		func(ctx context.Context, letter *kgo.Record) (struct{}, error) {
			return struct{}{}, kafkaretry.Replay(ctx, producer, letter)
		})

	replaying := operators.Take(replayed, 1).Subscribe(t.Context(), func(retry.Result[*kgo.Record, struct{}]) {})
	both, err := operators.Take(results, 2).ToSlice(t.Context())
	require.NoError(t, err)
	<-replaying.Done()
	require.NoError(t, replaying.Err())
	assert.ErrorIs(t, both[0].Err, errFlaky)
	assert.Equal(t, 7, both[1].Value)
	assert.Equal(t, traced, both[1].Input.Headers)
}
