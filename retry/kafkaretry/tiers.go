package kafkaretry

import (
	"fmt"
	"hash/crc32"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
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
	// parkedFetchBytes is what a member holds of a partition whose records wait.
	parkedFetchBytes = 256 << 10
)

// parkingTopics are the tiers of one group, as one of its consumers uses them.
type parkingTopics struct {
	*interest
	client *kgo.Client
	stem   string
	stays  map[string]time.Duration // by topic
}

func newParkingTopics(client *kgo.Client, prefix string, of *interest) *parkingTopics {
	t := &parkingTopics{interest: of, client: client, stem: prefix + "." + topicPart(of.group), stays: map[string]time.Duration{}}
	for _, tier := range tiers {
		t.stays[t.topic(tier)] = tier.stay
	}
	return t
}

// unfitForTopic also matches the dot, which parts a topic's name here, and the
// underscore, which Kafka takes for a dot when it compares names.
var unfitForTopic = regexp.MustCompile(`[^A-Za-z0-9-]`)

// topicPart returns what stands for a name in the names of parking topics.
func topicPart(name string) string {
	if part := unfitForTopic.ReplaceAllString(name, "-"); part != name {
		return part + checksum(name)
	}
	return name
}

func checksum(name string) string { return fmt.Sprintf("-%08x", crc32.ChecksumIEEE([]byte(name))) }

// isInParkingTopic reports whether r's topic is, under some prefix, one in which the group
// that its headers name parks records.
func isInParkingTopic(r *kgo.Record) bool {
	header := lookup(r.Headers)
	group := header("Rebound-Parked-Origin-Group")
	if group == "" {
		return false
	}
	part := "." + topicPart(group) + "."
	return strings.HasSuffix(r.Topic, part+dueSuffix(header("Rebound-Parked-Origin"))) ||
		slices.ContainsFunc(tiers, func(t tier) bool { return strings.HasSuffix(r.Topic, part+t.suffix) })
}

func (t *parkingTopics) topic(of tier) string { return t.stem + "." + of.suffix }

func (t *parkingTopics) isTier(topic string) bool { return t.stays[topic] > 0 }

// topicFor returns the longest tier that ends by due, or else the shortest.
func (t *parkingTopics) topicFor(due time.Time) string {
	for _, tier := range slices.Backward(tiers) {
		if tier.stay-tierSlack <= time.Until(due) {
			return t.topic(tier)
		}
	}
	return t.topic(tiers[0])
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
