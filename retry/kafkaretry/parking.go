package kafkaretry

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
)

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

// ParkIn returns a Parking that keeps a record's long waits in Kafka, so that they
// outlast the process. Put it in the options of [Consume] or [ConsumeBatch] as it is,
// and they will also read what is parked. Park fails while none of them is reading the
// record's topic.
//
// Each group has its own topics, named topicPrefix.GROUP.1s up to topicPrefix.GROUP.6h,
// and reads them as the group topicPrefix.GROUP. The consumer creates those that are
// missing, with as many replicas as its source, and refuses one that is compacted or whose
// retention could remove a waiting record. client does the producing, and says how to reach
// their cluster. It must wait for all in-sync replicas, as it does by default.
func ParkIn(client *kgo.Client, topicPrefix string) retry.Parking[*kgo.Record] {
	must(client != nil, "ParkIn", "client is nil")
	must(topicName.MatchString(topicPrefix), "ParkIn", "topicPrefix must be made of letters, digits, dots, dashes and underscores")
	return &parkingLot{client: client, prefix: topicPrefix}
}

type parkingLot struct {
	client *kgo.Client
	prefix string

	mu   sync.Mutex
	read []*parkingTopics // one for each subscription that is reading
}

// open lets records be parked in topics, until the function that it returns is called.
func (l *parkingLot) open(topics *parkingTopics) (shut func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.read = append(l.read, topics)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.read = slices.DeleteFunc(l.read, func(t *parkingTopics) bool { return t == topics })
	}
}

// topicsOf returns the topics of a group that is reading origin, or for "", of the only one.
func (l *parkingLot) topicsOf(group, origin string) (*parkingTopics, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	found := slices.DeleteFunc(slices.Clone(l.read), func(t *parkingTopics) bool { return group != "" && t.group != group || !t.has(origin) })
	switch {
	case len(found) == 0:
		return nil, fmt.Errorf("kafkaretry: cannot park, since no Consume is reading %q with this ParkIn", origin)
	case slices.ContainsFunc(found, func(t *parkingTopics) bool { return t.group != found[0].group }):
		return nil, errors.New("kafkaretry: cannot park from outside a Consume, since several groups share this ParkIn")
	}
	return found[0], nil
}

func (l *parkingLot) Park(ctx context.Context, r *kgo.Record, p retry.Progress) error {
	topics, err := l.topicsOf(interestFrom(ctx).group, r.Topic)
	if err != nil {
		return err
	}
	return topics.park(ctx, topics.topicFor(p.Due), r, consumer.Parked{Origin: origin(r, topics.group), Progress: p})
}

func (l *parkingLot) Progress(r *kgo.Record) retry.Progress {
	if t := ticketOf(r); t != nil {
		return t.parked.Progress
	}
	return retry.Progress{}
}

// groupsParking is a parkingLot as one group's consumer uses it.
type groupsParking struct {
	*parkingLot
	reader *knownInterest
}

func (g groupsParking) Park(ctx context.Context, r *kgo.Record, p retry.Progress) error {
	return g.parkingLot.Park(g.reader.in(ctx), r, p)
}
