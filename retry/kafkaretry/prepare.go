package kafkaretry

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/consumer"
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
		err := t.ensure(ctx, t.topic(tier), func() (blueprint, error) { return blueprintOf(ctx, source, t.interest, "min.insync.replicas") })
		if err != nil {
			return err
		}
	}
	return nil
}

// ensure creates a topic if it is missing, and refuses one that would lose records. It
// waits for a cluster that is away.
func (t *parkingTopics) ensure(ctx context.Context, topic string, plan func() (blueprint, error)) error {
	var s settings
	err := checkProducer(t.client, topic)
	if err == nil {
		err = persist(ctx, "preparing "+topic, func() (bool, error) {
			found, err := lookUpTopics(ctx, t.client, topic)
			if err != nil {
				return false, err
			}
			if len(found) == 0 {
				return false, t.create(ctx, topic, plan)
			}
			s, err = describeTopic(ctx, t.client, topic)
			return err == nil, err
		})
	}
	if err == nil {
		err = s.refuseLosses(t.stays[topic])
	}
	if err != nil {
		return fmt.Errorf("kafkaretry: cannot park in %s: %w", topic, err)
	}
	return nil
}

func (t *parkingTopics) create(ctx context.Context, topic string, plan func() (blueprint, error)) error {
	b, err := plan()
	if err != nil {
		return err
	}
	err = createTopic(ctx, t.client, topic, b, settings{
		"cleanup.policy": "delete", "message.timestamp.type": "CreateTime",
		"retention.bytes": "-1", "retention.ms": strconv.FormatInt(retention.Milliseconds(), 10),
	})
	if errors.Is(err, kerr.InvalidReplicationFactor) {
		if here, _ := lookUpTopics(ctx, t.client, b.model.name); here[b.model.name].replicas >= b.model.replicas {
			return away{err} // This cluster has that many brokers, so one is down.
		}
	}
	return err
}

func (s settings) refuseLosses(stay time.Duration) error {
	if limit, err := strconv.ParseInt(s["retention.bytes"], 10, 64); err == nil && limit >= 0 {
		return fmt.Errorf("its retention.bytes is %d, so new records would push out those that wait; set it to -1", limit)
	}
	least := (stay + leastMargin).Milliseconds()
	if ms, err := strconv.ParseInt(s["retention.ms"], 10, 64); err == nil && ms >= 0 && ms < least {
		return fmt.Errorf("its retention.ms is %d, so records could be removed while they wait; it must be at least %d", ms, least)
	}
	return s.refuseCompaction()
}

// persist repeats step until it is done, or its error is final. The core hears of the others.
func persist(ctx context.Context, activity string, step func() (done bool, err error)) error {
	defer consumer.Report(ctx, activity, nil)
	var d doubt
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		done, err := step()
		if done || d.isFinal(err) {
			return err
		}
		consumer.Report(ctx, activity, err)
		if !sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}
