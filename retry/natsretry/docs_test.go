package natsretry_test

import (
	"context"
	"maps"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
)

func replay(ctx context.Context, js jetstream.JetStream, letter jetstream.Msg) error {
	msg := &nats.Msg{Subject: letter.Headers().Get("Rebound-Origin"), Data: letter.Data(), Header: maps.Clone(letter.Headers())}
	maps.DeleteFunc(msg.Header, func(key string, _ []string) bool {
		return strings.HasPrefix(key, "Rebound-") || strings.HasPrefix(key, "Nats-")
	})
	if _, err := js.PublishMsg(ctx, msg); err != nil {
		return err
	}
	return letter.DoubleAck(ctx)
}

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

func TestReplayAsDocumented(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.publish(3)
	require.NoError(t, r.giveUp(3, "dead"))
	_, letters := r.letters(0)
	require.NoError(t, replayAll(t.Context(), r.js, letters))
	r.start(quickly, options{}, r.handle)
	r.awaitAll()
}

func TestConsumeAndReplayAsDocumented(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	ctx, js, consumer, handle, shutdown := t.Context(), r.js, r.consumer, failing, make(chan struct{})
	_, err := js.PublishMsg(ctx, &nats.Msg{Subject: "in", Data: []byte("x"), Header: nats.Header{"trace": {"t"}}}, jetstream.WithMsgID("m"))
	require.NoError(t, err)

	results := natsretry.Consume(consumer, retry.MaxRetries(2), retry.EachOptions[jetstream.Msg]{
		Workers:    8,
		Key:        jetstream.Msg.Subject,
		DeadLetter: natsretry.DeadLetterTo(js, "dead"),
		Stop:       shutdown,
	}, handle)
	_, err = results.First(ctx)
	require.NoError(t, err)

	letters, err := js.CreateConsumer(ctx, "DEAD", jetstream.ConsumerConfig{})
	require.NoError(t, err)
	letter, err := letters.Next()
	require.NoError(t, err)
	require.NoError(t, replay(ctx, js, letter))
	again, err := consumer.Next()
	require.NoError(t, err)
	assert.Equal(t, "x", string(again.Data()))
	assert.Equal(t, nats.Header{"trace": {"t"}}, again.Headers())
}
