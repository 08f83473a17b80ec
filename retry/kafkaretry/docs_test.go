package kafkaretry_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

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

func replayTimeouts(ctx context.Context, producer *kgo.Client) error {
	for letter, err := range kafkaretry.ListDeadLetters(ctx, producer, "dead") {
		if err == nil && strings.Contains(letter.Error, "timeout") {
			err = letter.ReplayToGroup(ctx, "parked")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func TestListingAsDocumented(t *testing.T) {
	t.Parallel()
	c := documented(t)
	c.createTopic(c.tier("1s"), 1, nil)
	c.send(c.groupsLetter(0), withHeader(c.groupsLetter(1), "Rebound-Error", "a timeout"))
	require.NoError(t, replayTimeouts(t.Context(), c.producer))
	assert.Equal(t, []int{1}, numbers(c.read(c.tier("1s"))))
	assert.Equal(t, []int{0}, c.listed())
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

	first, err := results.First(t.Context())
	require.NoError(t, err)
	require.NoError(t, kafkaretry.Replay(t.Context(), producer, c.read(c.dead)[0]))
	again, err := results.First(t.Context())
	require.NoError(t, err)
	assert.ErrorIs(t, first.Err, errFlaky)
	assert.Equal(t, 7, again.Value)
	assert.Equal(t, traced, again.Input.Headers)
}
