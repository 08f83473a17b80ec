// Package scan reads what a topic has at one moment, with no group and no commit.
//
// It makes its own fetches. A polling client says nothing of offsets that have no record,
// so it could not tell the end of a partition from a broker that is slow.
package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry/kafkaretry/internal/admin"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/fault"
)

// ErrNoTopic is the failure to read a topic that does not exist.
var ErrNoTopic = errors.New("there is no such topic")

const (
	// The times by which ListOffsets is asked for a partition's bounds.
	logStart, logEnd = -2, -1

	readCommitted = 1
)

// Span is the offsets of a partition from From up to End, which is not one of them.
type Span struct {
	Topic     string
	Partition int32
	From, End int64
	leader    int32
}

// Spans returns what each partition now has, up to its first open transaction. It waits
// for a cluster that is away.
func Spans(ctx context.Context, client *kgo.Client, topic string) (spans []Span, err error) {
	err = fault.Persist(ctx, "measuring "+topic, func() (bool, error) {
		spans, err = measure(ctx, client, topic)
		return err == nil || errors.Is(err, ErrNoTopic), err
	})
	return spans, err
}

func measure(ctx context.Context, client *kgo.Client, name string) (spans []Span, err error) {
	found, err := admin.LookUp(ctx, client, name)
	topic, exists := found[name]
	if !exists {
		return nil, cmp.Or(err, ErrNoTopic)
	}
	starts, err := offsetsAt(ctx, client, topic, logStart)
	if err != nil {
		return nil, err
	}
	ends, err := offsetsAt(ctx, client, topic, logEnd)
	if err != nil {
		return nil, err
	}
	for _, p := range slices.Sorted(maps.Keys(topic.Leaders)) {
		spans = append(spans, Span{name, p, starts[p], ends[p], topic.Leaders[p]})
	}
	return spans, nil
}

func offsetsAt(ctx context.Context, client *kgo.Client, topic admin.Topic, at int64) (map[int32]int64, error) {
	asked := kmsg.ListOffsetsRequestTopic{Topic: topic.Name}
	for partition, leader := range topic.Leaders {
		if leader < 0 {
			return nil, kerr.LeaderNotAvailable
		}
		asked.Partitions = append(asked.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: at})
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel, req.Topics = readCommitted, []kmsg.ListOffsetsRequestTopic{asked}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	offsets := map[int32]int64{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			offsets[p.Partition], err = p.Offset, cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return offsets, err
}

// Records yields the committed records that are still in the spans, one span after
// another. It waits for a cluster that is away. An error is the last thing that it yields.
func Records(ctx context.Context, client *kgo.Client, spans []Span) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		for _, s := range spans {
			for s.From < s.End {
				records, err := s.next(ctx, client)
				if err != nil {
					yield(nil, fmt.Errorf("reading offset %d of partition %d: %w", s.From, s.Partition, err))
					return
				}
				for _, r := range records {
					if r.Offset < s.End && !yield(r, nil) {
						return
					}
				}
			}
		}
	}
}

// next takes one fetch off the front of the span. When a fetch gets nowhere, it looks at
// the partition again: its leader may have moved, or its records may have been removed.
func (s *Span) next(ctx context.Context, client *kgo.Client) (records []*kgo.Record, err error) {
	err = fault.Persist(ctx, "reading "+s.Topic, func() (bool, error) {
		before := *s
		records, err = s.fetch(ctx, client)
		if s.From > before.From {
			return true, nil // If there was an error too, the next fetch meets it.
		}
		if err := s.narrow(ctx, client); err != nil {
			return errors.Is(err, ErrNoTopic), err
		}
		if *s != before {
			return true, nil
		}
		if err == nil {
			s.From = s.End // The leader has nothing from here on, so compaction has removed the rest.
		}
		return err == nil, err
	})
	return records, err
}

// narrow cuts the span to what its partition has now.
func (s *Span) narrow(ctx context.Context, client *kgo.Client) error {
	spans, err := measure(ctx, client, s.Topic)
	for _, now := range spans {
		if now.Partition == s.Partition {
			s.From, s.End, s.leader = max(s.From, now.From), min(s.End, now.End), now.leader
		}
	}
	return err
}
