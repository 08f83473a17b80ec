package kafkaretry

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/kafkaretry/internal/admin"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/fault"
)

const (
	// retention is how long all members may be down before Kafka removes a parked record.
	retention = 14 * 24 * time.Hour
	// leastMargin is how far a topic's own retention must exceed its tier's stay.
	leastMargin = time.Hour
)

// prepare readies the tiers. New ones are as safe as the topics that source reads.
func (t *parkingTopics) prepare(ctx context.Context, source *kgo.Client) error {
	for _, tier := range tiers {
		err := t.ensure(ctx, t.topic(tier), func() (admin.Blueprint, error) { return blueprintOf(ctx, source, t.interest, "min.insync.replicas") })
		if err != nil {
			return err
		}
	}
	return nil
}

// blueprintOf follows the topics that are wanted. It fails while none of them exists.
func blueprintOf(ctx context.Context, client *kgo.Client, wanted *interest, keys ...string) (admin.Blueprint, error) {
	found, err := admin.LookUp(ctx, client, wanted.names...)
	if err != nil {
		return admin.Blueprint{}, err
	}
	maps.DeleteFunc(found, func(name string, _ admin.Topic) bool { return !wanted.has(name) })
	return admin.BlueprintOf(ctx, client, found, keys...)
}

// ensure creates a topic if it is missing, and refuses one that would lose records. It
// waits for a cluster that is away.
func (t *parkingTopics) ensure(ctx context.Context, topic string, plan func() (admin.Blueprint, error)) error {
	err := checkProducer(t.client, topic)
	if err == nil {
		err = admin.Ensure(ctx, t.client, topic, plan, admin.Settings{
			"cleanup.policy": "delete", "message.timestamp.type": "CreateTime",
			"retention.bytes": "-1", "retention.ms": strconv.FormatInt(retention.Milliseconds(), 10),
		})
	}
	if err == nil {
		err = t.refuseLosses(ctx, topic)
	}
	if err != nil {
		return fmt.Errorf("kafkaretry: cannot park in %s: %w", topic, err)
	}
	return nil
}

func (t *parkingTopics) refuseLosses(ctx context.Context, topic string) error {
	return fault.Persist(ctx, "preparing "+topic, func() (bool, error) {
		s, err := admin.Describe(ctx, t.client, topic)
		if err != nil {
			return false, err
		}
		return true, s.RefuseLosses(t.stays[topic] + leastMargin)
	})
}
