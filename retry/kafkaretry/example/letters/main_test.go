package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/retry/kafkaretry/test/localkafka"
	"github.com/rebound-go/rebound/test/brokertest"
)

func startBrokers(t *testing.T) []string {
	if os.Getenv("REBOUND_REAL_KAFKA") != "" {
		cluster, err := localkafka.Start(t.Context(), 1)
		require.NoError(t, err)
		t.Cleanup(cluster.Close)
		return cluster.Addrs()
	}
	cluster, err := kfake.NewCluster()
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster.ListenAddrs()
}

func TestEachRunReplaysWhatStillFailsOnceToItsGroupAlone(t *testing.T) {
	brokers, ctx := startBrokers(t), t.Context()
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...))
	require.NoError(t, err)
	defer client.Close()
	admin := localkafka.Admin{Client: client}
	require.NoError(t, errors.Join(admin.CreateTopic(ctx, "in", 1, nil), admin.CreateTopic(ctx, "dead", 3, nil)))
	require.NoError(t, client.ProduceSync(ctx, &kgo.Record{Topic: "in", Value: []byte("poison")}, &kgo.Record{Topic: "in", Value: []byte("mended")}).FirstErr())

	results := make(chan string, 100)
	group := []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("in")}
	opts := retry.EachOptions[*kgo.Record]{Parking: kafkaretry.ParkIn(client, "parked"), DeadLetter: kafkaretry.DeadLetterTo(client, "dead")}
	sub := kafkaretry.Consume(group, retry.Policy{}, opts, func(_ context.Context, r *kgo.Record) (int, error) {
		if string(r.Value) == "poison" || len(r.Headers) == 0 {
			return 0, retry.Permanent(errors.New("burnt"))
		}
		return 0, nil
	}).Subscribe(ctx, func(r retry.Result[*kgo.Record, int]) { results <- string(r.Input.Value) })
	defer func() { sub.Cancel(); <-sub.Done() }()

	waiting := 2
	for earlier, letters := range []int{2, 1, 1, 1} {
		brokertest.Await(t, "the results", func() bool { return len(results) == waiting })
		var out strings.Builder
		require.NoError(t, run(ctx, []string{"-brokers", strings.Join(brokers, ","), "-topic", "dead", "-replay", "burnt", "-parking", "parked"}, &out))
		assert.Regexp(t, fmt.Sprintf(`cause\n%d +%[1]d +%d +"billing" +"burnt"\n$`, letters, earlier), out.String())
		waiting += letters
	}
	brokertest.Await(t, "the last result", func() bool { return len(results) == waiting })
	for topic, want := range map[string]int{"in": 2, "parked.billing.1s": 5, "dead": 6} {
		records, err := admin.ReadAll(ctx, topic)
		require.NoError(t, err)
		assert.Len(t, records, want, topic)
	}
}

func TestBrokersHaveNoDefault(t *testing.T) {
	assert.ErrorContains(t, run(t.Context(), []string{"-topic", "dead"}, nil), "give -brokers")
}
