package kafkaretry

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/kafkaretry/internal/admin"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/fault"
)

// A group's consumers share its tiers, even if they read different topics. A record that
// leaves a tier at a consumer which does not read its origin is handed over in that origin's
// due topic, which only the origin's consumers read. Most groups never have one.

// longestOrigin is how much of an origin's name is kept, as a topic's has at most 249 characters.
const longestOrigin = 100

// dueSuffix stands where a tier's suffix does.
func dueSuffix(origin string) string {
	part := topicPart(origin)
	if len(part) > longestOrigin {
		part = part[:longestOrigin] + checksum(origin)
	}
	return "due." + part
}

func (t *parkingTopics) dueTopic(origin string) string { return t.stem + "." + dueSuffix(origin) }

// heirOf returns the due topic for a record of another consumer, and "" for any other. A
// damaged record's origin cannot be trusted, and no handler will run for it.
func (t *parkingTopics) heirOf(r *kgo.Record) string {
	if damage(r) != nil || t.has(r.Topic) {
		return ""
	}
	return t.dueTopic(r.Topic)
}

// handOver stores the records of other consumers, which are leaving tier, and returns the rest.
func (t *parkingTopics) handOver(ctx context.Context, tier string, records []*kgo.Record) ([]*kgo.Record, error) {
	ready := map[string]bool{"": true}
	for _, r := range records {
		if topic := t.heirOf(r); !ready[topic] {
			err := t.ensure(ctx, topic, func() (admin.Blueprint, error) {
				return blueprintOf(ctx, t.client, &interest{names: []string{tier}}, "min.insync.replicas", "max.message.bytes")
			})
			if err != nil {
				return nil, fmt.Errorf("%w; %s is due, and this consumer does not read that topic", err, name(r))
			}
			ready[topic] = true
		}
	}
	err := fault.Persist(ctx, "handing over from "+tier, func() (_ bool, err error) {
		records, err = t.forward(ctx, records, t.heirOf)
		return err == nil, err
	})
	return records, err
}

// readDueTopics has the member read the due topic of each topic that fresh reads, once it
// exists. The client would take a missing one for trouble, and be slow to see it appear.
func (m *member) readDueTopics(ctx context.Context, fresh *kgo.Client) {
	for more := true; more; more = sleep(ctx, option[time.Duration](fresh, kgo.MetadataMinAge)) {
		var wanted []string
		reading := m.client.GetConsumeTopics()
		for _, origin := range fresh.GetConsumeTopics() {
			if topic := m.reads.dueTopic(origin); !slices.Contains(reading, topic) {
				wanted = append(wanted, topic)
			}
		}
		if len(wanted) > 0 {
			step, cancel := context.WithTimeout(ctx, stepTimeout)
			found, _ := admin.LookUp(step, m.client, wanted...) // The next round asks again.
			cancel()
			m.client.AddConsumeTopics(slices.Collect(maps.Keys(found))...)
		}
	}
}
