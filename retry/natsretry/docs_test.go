package natsretry_test

import (
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
)

func replayAll(ctx context.Context, js jetstream.JetStream, letters jetstream.Consumer) error {
	batch, err := letters.FetchNoWait(100)
	if err != nil {
		return err
	}
	for letter := range batch.Messages() {
		if err := natsretry.Replay(ctx, js, letter); err != nil {
			return err
		}
	}
	return batch.Error()
}

func TestReplayAsFirstDocumented(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.publish(3)
	require.NoError(t, r.giveUp(3, "dead"))
	_, letters := r.letters(0)
	require.NoError(t, replayAll(t.Context(), r.js, letters))
	r.start(quickly, options{}, r.handle)
	r.awaitAll()
}

func TestConsumeAsDocumented(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	js, consumer, handle, shutdown := r.js, r.consumer, r.flaky, make(chan struct{})
	ping := func(context.Context) error { return nil }
	r.publish(1)

	policy := retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{Check: ping}))
	results := natsretry.Consume(consumer, policy, retry.EachOptions[jetstream.Msg]{
		Workers:    8,
		Key:        jetstream.Msg.Subject,
		DeadLetter: natsretry.DeadLetterTo(js, "dead"),
		Stop:       shutdown,
	}, handle)
	got, err := results.First(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 2, got.Attempts)
}

func TestParkingAsDocumented(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	js, consumer, policy, handle := r.js, r.consumer, hourly, failing
	r.publish(1)

	results := natsretry.Consume(consumer, policy, retry.EachOptions[jetstream.Msg]{
		Parking:    natsretry.ParkIn(js, "PARKED"),
		DeadLetter: natsretry.DeadLetterTo(js, "dead"),
	}, handle)
	sub := results.Subscribe(t.Context(), func(result) {})
	t.Cleanup(func() { <-sub.Done() })
	r.awaitCount("PARKED", 1)
	r.awaitInfo("the ack", func(i *jetstream.ConsumerInfo) bool { return i.NumAckPending == 0 })

	stored, want := r.stored("PARKED")[0], fixture(t, "parked-format-1.json")[0]
	assert.Regexp(t, `^rebound\.parked\.PARKED\.IN\.c\.wait\.`, stored.Subject)
	for _, key := range []string{"traceparent", "Rebound-Original-Nats-Msg-Id"} {
		want.Header.Del(key)
	}
	stored.Header.Del("Nats-Rollup") // The server adds it.
	assert.ElementsMatch(t, slices.Collect(maps.Keys(want.Header)), slices.Collect(maps.Keys(stored.Header)))
}
