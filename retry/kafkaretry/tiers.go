package kafkaretry

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/consumer"
)

// tier is a topic whose records all stay for the same time, so that they leave in
// the order in which they came. A wait goes through as many tiers as it needs.
// Users have records in these topics: a later release must still read every one.
type tier struct {
	suffix string
	stay   time.Duration
}

var tiers = []tier{
	{"1s", time.Second}, {"5s", 5 * time.Second}, {"15s", 15 * time.Second},
	{"1m", time.Minute}, {"5m", 5 * time.Minute}, {"15m", 15 * time.Minute},
	{"1h", time.Hour}, {"6h", 6 * time.Hour},
}

const (
	// tierSlack lets a wait of an hour, less the moment that parking takes, use one tier.
	tierSlack = 250 * time.Millisecond
	// retention is how long all members may be down before Kafka removes a parked record.
	retention = 14 * 24 * time.Hour
	// leastMargin is how far a topic's own retention must exceed its tier's stay.
	leastMargin = time.Hour
	// parkedFetchBytes is what a member holds of a partition whose records wait.
	parkedFetchBytes = 256 << 10
)

// parkingTopics are the tiers of one group.
type parkingTopics struct {
	client *kgo.Client
	group  string
	stem   string
	stays  map[string]time.Duration // by topic
}

// unfitForTopic also matches the dot, which parts a topic's name here, and the
// underscore, which Kafka takes for a dot when it compares names.
var unfitForTopic = regexp.MustCompile(`[^A-Za-z0-9-]`)

func newParkingTopics(client *kgo.Client, prefix, group string) *parkingTopics {
	name := unfitForTopic.ReplaceAllString(group, "-")
	if name != group {
		name = fmt.Sprintf("%s-%08x", name, crc32.ChecksumIEEE([]byte(group)))
	}
	t := &parkingTopics{client: client, group: group, stem: prefix + "." + name, stays: map[string]time.Duration{}}
	for _, tier := range tiers {
		t.stays[t.topic(tier)] = tier.stay
	}
	return t
}

func (t *parkingTopics) topic(of tier) string { return t.stem + "." + of.suffix }

func (t *parkingTopics) has(topic string) bool { return t.stays[topic] > 0 }

// topicFor returns the longest tier that ends by due, or else the shortest.
func (t *parkingTopics) topicFor(due time.Time) string {
	for _, tier := range slices.Backward(tiers) {
		if tier.stay-tierSlack <= time.Until(due) {
			return t.topic(tier)
		}
	}
	return t.topic(tiers[0])
}

// prepare creates the topics that are missing, and refuses one that would lose
// records. It waits for a cluster that is away.
func (t *parkingTopics) prepare(ctx context.Context) error {
	for _, tier := range tiers {
		topic := t.topic(tier)
		err := checkProducer(t.client, topic)
		if err == nil {
			err = t.prepareTier(ctx, tier)
		}
		if err != nil {
			return fmt.Errorf("kafkaretry: cannot park in %s: %w", topic, err)
		}
	}
	return nil
}

func (t *parkingTopics) prepareTier(ctx context.Context, tier tier) error {
	var d doubt
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		s, err := describeTopic(ctx, t.client, t.topic(tier))
		if err == nil {
			consumer.Report(ctx, "preparing to park", nil)
			return refuseLosses(s, tier)
		}
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			err = createTopic(ctx, t.client, t.topic(tier), settings{
				"cleanup.policy": "delete", "retention.bytes": "-1", "retention.ms": strconv.FormatInt(retention.Milliseconds(), 10),
			})
		}
		consumer.Report(ctx, "preparing to park", err)
		if !isUnknown(err) && d.isFinal(err) {
			return err
		}
		if !sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}

func refuseLosses(s settings, tier tier) error {
	if limit, err := strconv.ParseInt(s["retention.bytes"], 10, 64); err == nil && limit >= 0 {
		return fmt.Errorf("its retention.bytes is %d, so new records would push out those that wait; set it to -1", limit)
	}
	least := (tier.stay + leastMargin).Milliseconds()
	if ms, err := strconv.ParseInt(s["retention.ms"], 10, 64); err == nil && ms >= 0 && ms < least {
		return fmt.Errorf("its retention.ms is %d, so records could be removed while they wait; it must be at least %d", ms, least)
	}
	return s.refuseCompaction()
}

// readerOptions are those of the member that reads the topics. Its group is apart
// from the user's, where the balancer would count an idle tier as a busy partition.
// It keeps time with like, the member of the user's group.
func (t *parkingTopics) readerOptions(like *kgo.Client) []kgo.Opt {
	options := append(reach(t.client),
		kgo.ConsumerGroup(t.stem),
		kgo.ConsumeTopics(slices.Collect(maps.Keys(t.stays))...),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchMaxPartitionBytes(parkedFetchBytes),
		kgo.SessionTimeout(option[time.Duration](like, kgo.SessionTimeout)),
		kgo.HeartbeatInterval(option[time.Duration](like, kgo.HeartbeatInterval)),
		kgo.RebalanceTimeout(option[time.Duration](like, kgo.RebalanceTimeout)),
		kgo.AutoCommitInterval(option[time.Duration](like, kgo.AutoCommitInterval)),
	)
	if id := instanceID(like); id != nil {
		options = append(options, kgo.InstanceID(*id))
	}
	if option[bool](like, kgo.ServerSideBalancer) {
		options = append(options, kgo.ServerSideBalancer())
	}
	return options
}
