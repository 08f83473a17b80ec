package kafkaretry_test

import (
	"context"
	"crypto/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

// BenchmarkBesideABareLoop has Consume, with the README's options, and a loop that polls and marks take turns
// at one topic, each in a new group, and reports the medians.
func BenchmarkBesideABareLoop(b *testing.B) {
	b.Run("100B", func(b *testing.B) { compare(b, 1_000_000, 100) })
	b.Run("1KiB", func(b *testing.B) { compare(b, 400_000, 1024) })
}

func compare(b *testing.B, records, size int) {
	const partitions = 8
	c := newCluster(b, partitions)
	payloads := make([]*kgo.Record, records/partitions)
	for p := range int32(partitions) {
		for i := range payloads {
			payloads[i] = &kgo.Record{Topic: c.in, Partition: p, Value: make([]byte, size)}
			_, _ = rand.Read(payloads[i].Value)
		}
		require.NoError(b, c.producer.ProduceSync(b.Context(), payloads...).FirstErr())
	}
	rate := func(consume func(group []kgo.Opt)) float64 {
		start := time.Now()
		consume([]kgo.Opt{kgo.SeedBrokers(c.addrs...), kgo.ConsumerGroup(rand.Text()), kgo.ConsumeTopics(c.in), kgo.FetchMaxWait(250 * time.Millisecond)})
		return float64(records) / time.Since(start).Seconds()
	}
	var bare, ours []float64
	for b.Loop() {
		bare = append(bare, rate(func(group []kgo.Opt) {
			client, err := kgo.NewClient(append(group, kgo.AutoCommitMarks())...)
			require.NoError(b, err)
			defer client.Close()
			for seen := 0; seen < records; {
				client.PollFetches(b.Context()).EachRecord(func(r *kgo.Record) {
					client.MarkCommitRecords(r)
					seen++
				})
			}
		}))
		ours = append(ours, rate(func(group []kgo.Opt) {
			policy := retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{Check: func(context.Context) error { return nil }}))
			stop, left := make(chan struct{}), records
			opts := options{Workers: 8, DeadLetter: kafkaretry.DeadLetterTo(c.producer, c.dead), Monitor: new(retry.Monitor), Stop: stop}
			results := kafkaretry.Consume(group, policy, opts, succeed)
			require.NoError(b, results.ForEach(b.Context(), func(r result) error {
				if left--; left == 0 {
					close(stop)
				}
				return r.Err
			}))
		}))
	}
	brokertest.ReportRatio(b, ours, bare)
}
