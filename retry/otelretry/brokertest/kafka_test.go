package brokertest_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/retry/otelretry"
)

func TestTraceGoesOnInKafka(t *testing.T) {
	t.Parallel()
	ctx := patient(t)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders", "dead"))
	require.NoError(t, err)
	defer cluster.Close()
	seeds := kgo.SeedBrokers(cluster.ListenAddrs()...)
	client, err := kgo.NewClient(seeds, kgo.ConsumeTopics("dead"))
	require.NoError(t, err)
	defer client.Close()
	order := &kgo.Record{Topic: "orders", Value: []byte("tea"), Headers: []kgo.RecordHeader{{Key: "traceparent", Value: []byte(traceparent)}}}
	require.NoError(t, client.ProduceSync(ctx, order).FirstErr())

	opts := retry.EachOptions[*kgo.Record]{DeadLetter: kafkaretry.DeadLetterTo(client, "dead"), Parking: kafkaretry.ParkIn(client, "parked")}
	opts.Context = otelretry.TraceFromHeaderList(func(r *kgo.Record) []kgo.RecordHeader { return r.Headers })
	follow(ctx, t, broker[*kgo.Record]{
		opts: opts,
		consume: func(p retry.Policy, opts retry.EachOptions[*kgo.Record], handle func(context.Context, *kgo.Record) (int, error)) observable.Observable[retry.Result[*kgo.Record, int]] {
			return kafkaretry.Consume([]kgo.Opt{seeds, kgo.ConsumerGroup("kitchen"), kgo.ConsumeTopics("orders")}, p, opts, handle)
		},
		replay: func(ctx context.Context) error {
			letters := client.PollRecords(ctx, 1)
			if err := letters.Err(); err != nil {
				return err
			}
			return kafkaretry.Replay(ctx, client, letters.Records()[0])
		},
	})
}
