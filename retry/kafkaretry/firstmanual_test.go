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

func replay(ctx context.Context, producer *kgo.Client, letter *kgo.Record) error {
	record := &kgo.Record{Key: letter.Key, Value: letter.Value}
	for _, h := range letter.Headers {
		if h.Key == "Rebound-Origin" {
			record.Topic = string(h.Value)
		} else if !strings.HasPrefix(h.Key, "Rebound-") {
			record.Headers = append(record.Headers, h)
		}
	}
	return producer.ProduceSync(ctx, record).FirstErr()
}

func TestProgramOfTheFirstManualStillWorks(t *testing.T) {
	t.Parallel()
	c := documented(t)
	c.produce(0, 1)
	brokers, producer, shutdown := c.addrs, c.producer, make(chan struct{})
	handle := new(journal).except(func(r *kgo.Record) bool { return r.Offset == 0 })

	group := []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("in")}
	results := kafkaretry.Consume(group, retry.MaxRetries(2), retry.EachOptions[*kgo.Record]{
		Workers:    8,
		DeadLetter: kafkaretry.DeadLetterTo(producer, "dead"),
		Stop:       shutdown,
	}, handle)
	_, err := results.First(t.Context())
	require.NoError(t, err)

	require.NoError(t, replay(t.Context(), producer, c.client(kgo.ConsumeTopics("dead")).PollFetches(t.Context()).Records()[0]))
	again, err := results.First(t.Context())
	require.NoError(t, err)
	assert.NoError(t, again.Err)
	assert.Equal(t, "0", string(again.Input.Value))
	assert.Empty(t, again.Input.Headers)
}
