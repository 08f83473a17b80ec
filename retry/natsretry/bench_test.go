package natsretry_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

const benchMessages = 100_000

// BenchmarkBesideABareLoop has Consume, with the README's options, and a loop that fetches and confirms its
// acks take turns at one stream, each with a new consumer, and reports the medians.
func BenchmarkBesideABareLoop(b *testing.B) {
	r := newRig(b, jetstream.ConsumerConfig{})
	r.publish(benchMessages)
	rate := func(consume func(jetstream.Consumer)) float64 {
		consumer, err := r.js.CreateConsumer(b.Context(), "IN", jetstream.ConsumerConfig{})
		require.NoError(b, err)
		start := time.Now()
		consume(consumer)
		return benchMessages / time.Since(start).Seconds()
	}
	var bare, ours []float64
	for b.Loop() {
		bare = append(bare, rate(func(c jetstream.Consumer) { bareLoop(b, c) }))
		ours = append(ours, rate(func(c jetstream.Consumer) {
			policy := retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{Check: func(context.Context) error { return nil }}))
			opts := options{Workers: 8, DeadLetter: natsretry.DeadLetterTo(r.js, "dead"), Monitor: new(retry.Monitor)}
			results := natsretry.Consume(c, policy, opts, func(context.Context, jetstream.Msg) (int, error) { return 0, nil })
			require.NoError(b, operators.Take(results, benchMessages).ForEach(b.Context(), func(r result) error { return r.Err }))
		}))
	}
	brokertest.ReportRatio(b, ours, bare)
}

func bareLoop(b *testing.B, c jetstream.Consumer) {
	fetched := make(chan jetstream.Msg, 512)
	var ackers sync.WaitGroup
	for range 256 {
		ackers.Go(func() {
			for m := range fetched {
				assert.NoError(b, m.DoubleAck(b.Context()))
			}
		})
	}
	for left := benchMessages; left > 0; {
		batch, err := c.Fetch(min(left, 512))
		require.NoError(b, err)
		for m := range batch.Messages() {
			fetched <- m
			left--
		}
	}
	close(fetched)
	ackers.Wait()
}
