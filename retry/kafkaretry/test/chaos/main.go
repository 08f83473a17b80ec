// Chaos runs Kafka consumers on three brokers of Apache Kafka under faults that it
// draws from a seed, and accounts for every record. It needs Maven and Java.
package main

import (
	"context"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/test/chaos"
)

const (
	topic, deadTopic = "in", "dead"
	group            = "members"
	parkingPrefix    = "parked"
)

func main() { chaos.Main(open, consume) }

// reach has a client notice a new leader within a second.
func reach(brokers []string) []kgo.Opt {
	return []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(time.Second)}
}

func consume(ctx context.Context, m *chaos.Member) error {
	brokers := strings.Split(m.Address, ",")
	producer, err := kgo.NewClient(reach(brokers)...)
	if err != nil {
		return err
	}
	defer producer.Close()
	// A stall can outlast the session, so that a member goes on with partitions that it has lost.
	options := append(reach(brokers), kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic),
		kgo.SessionTimeout(3*time.Second), kgo.HeartbeatInterval(300*time.Millisecond))
	batches := func(p retry.Policy, opts retry.EachOptions[*kgo.Record], size int, maxWait time.Duration, handle func(context.Context, []*kgo.Record) error) observable.Observable[retry.Result[*kgo.Record, struct{}]] {
		return kafkaretry.ConsumeBatch(options, p, opts, size, maxWait, handle)
	}
	return chaos.Consume(ctx, m, batches, retry.EachOptions[*kgo.Record]{
		Parking:    kafkaretry.ParkIn(producer, parkingPrefix),
		DeadLetter: kafkaretry.DeadLetterTo(producer, deadTopic),
	}, func(r *kgo.Record) []byte { return r.Value })
}
