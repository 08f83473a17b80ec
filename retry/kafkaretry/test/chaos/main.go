// Chaos runs Kafka consumers on three brokers of Apache Kafka under faults that it
// draws from a seed, and accounts for every record. It needs Maven and Java.
package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/flow"
	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/retry/kafkaretry/test/localkafka"
	"github.com/rebound-go/rebound/test/chaos"
)

// The topics are numbered from 0, and each has a group of its own.
const (
	topicPrefix, deadTopic = "in-", "dead"
	parkingPrefix          = "parked"
)

func groupOf(topic string) string { return "members-" + topic }

func main() { chaos.Main(open, consume) }

// reach has a client notice a new leader within a second.
func reach(brokers []string) []kgo.Opt {
	return []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(time.Second)}
}

// consume joins the group of each topic, as soon as that exists.
func consume(ctx context.Context, m *chaos.Member) error {
	brokers := strings.Split(m.Address, ",")
	producer, err := kgo.NewClient(reach(brokers)...)
	if err != nil {
		return err
	}
	defer producer.Close()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var groups sync.WaitGroup
	for n := 0; ; n++ {
		topic := fmt.Sprint(topicPrefix, n)
		if !awaitTopic(ctx, m, localkafka.Admin{Client: producer}, topic) {
			break
		}
		groups.Go(func() {
			if err := consumeTopic(ctx, m, brokers, producer, topic); err != nil {
				fail(err)
			}
		})
	}
	groups.Wait()
	return context.Cause(ctx)
}

// awaitTopic reports whether the topic came to exist before the member was stopped.
func awaitTopic(ctx context.Context, m *chaos.Member, admin localkafka.Admin, topic string) bool {
	for {
		step, cancel := context.WithTimeout(ctx, time.Second)
		_, err := admin.Partitions(step, topic)
		cancel()
		if err == nil {
			return true
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-m.Stop:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// slowLookUps is a hook that holds up a connection after each look-up of offsets, so that
// records arrive between one and the next.
type slowLookUps struct{}

func (slowLookUps) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if kmsg.Key(key) == kmsg.ListOffsets {
		time.Sleep(rand.N(500 * time.Millisecond))
	}
}

func consumeTopic(ctx context.Context, m *chaos.Member, brokers []string, producer *kgo.Client, topic string) error {
	// A stall can outlast the session, so that a member goes on with partitions that it has lost.
	options := append(reach(brokers), kgo.ConsumerGroup(groupOf(topic)), kgo.ConsumeTopics(topic),
		kgo.SessionTimeout(3*time.Second), kgo.HeartbeatInterval(300*time.Millisecond),
		kgo.MetadataMaxAge(time.Second), kgo.WithHooks(slowLookUps{}))
	return chaos.Consume(ctx, m, chaos.Broker[*kgo.Record]{
		ConsumeBatch: func(p retry.Policy, opts retry.EachOptions[*kgo.Record], size int, maxWait time.Duration, handle func(context.Context, []*kgo.Record) error) observable.Observable[retry.Result[*kgo.Record, struct{}]] {
			return kafkaretry.ConsumeBatch(options, p, opts, size, maxWait, handle)
		},
		Flow:       func(opts flow.Options[*kgo.Record]) flow.Flow[*kgo.Record] { return kafkaretry.Flow(options, opts) },
		Parking:    kafkaretry.ParkIn(producer, parkingPrefix),
		DeadLetter: kafkaretry.DeadLetterTo(producer, deadTopic),
		Payload:    func(r *kgo.Record) []byte { return r.Value },
	})
}
