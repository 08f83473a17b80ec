package kafkaretry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/admin"
)

// DeadLetterTo returns a DeadLetter function that produces the record to topic.
// The copy has the whole key, value and headers, and the Rebound- headers that
// docs/brokers.md lists, or as many of those as the topic has room for.
//
// The function returns nil only when the broker has confirmed the copy and will keep
// it. So it refuses a client with NoAck, LeaderAck or a TransactionalID, and a compacted
// topic. How long it waits for a broker that is away is the client's setting: by default,
// for ever.
func DeadLetterTo(client *kgo.Client, topic string) func(context.Context, *kgo.Record, error) error {
	must(client != nil, "DeadLetterTo", "client is nil")
	must(topic != "", "DeadLetterTo", "topic is empty")
	d := &deadLetters{client: client, topic: topic}
	return func(ctx context.Context, record *kgo.Record, failure error) error {
		if err := d.add(ctx, record, failure); err != nil {
			return fmt.Errorf("kafkaretry: storing a dead letter in %s: %w", topic, err)
		}
		return nil
	}
}

type deadLetters struct {
	client  *kgo.Client
	topic   string
	checked atomic.Bool // the topic is not compacted, or will not say
}

func (d *deadLetters) add(ctx context.Context, record *kgo.Record, failure error) error {
	reader := interestFrom(ctx)
	switch {
	case record.Topic == d.topic && reader.byPattern():
		return nil // The pattern has led to a letter, which is where it belongs.
	case record.Topic == d.topic:
		return errors.New("the record came from that topic, and would go round for ever")
	}
	if err := checkProducer(d.client, d.topic); err != nil {
		return err
	}
	if err := d.checkTopic(ctx); err != nil {
		return err
	}
	letter := consumer.NewDeadLetter(ctx, origin(record, reader.group), failure)
	own := ownHeaders(record)
	err := store(ctx, d.client, func(yield func(*kgo.Record) bool) {
		for added := range letter.Shrinking() {
			if !yield(copyTo(d.topic, record, own, added)) {
				return
			}
		}
	})
	if err != nil {
		return err
	}
	return d.checkTopic(ctx) // The cluster may have been away the first time.
}

// checkTopic refuses a compacted topic. It passes one whose settings it cannot read,
// as a client that may only write cannot.
func (d *deadLetters) checkTopic(ctx context.Context) error {
	if d.checked.Load() {
		return nil
	}
	step, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	s, err := admin.Describe(step, d.client, d.topic)
	refusal := s.RefuseCompaction()
	d.checked.Store(refusal == nil && (err == nil || errors.Is(err, kerr.TopicAuthorizationFailed)))
	return refusal
}

func ownHeaders(r *kgo.Record) []kgo.RecordHeader {
	return slices.DeleteFunc(slices.Clone(r.Headers), func(h kgo.RecordHeader) bool { return consumer.IsDeadLetterHeader(h.Key) })
}

// DeadLetter is a dead letter that has been read.
type DeadLetter struct {
	consumer.DeadLetter
	// Record is the record as [Replay] produces it: for its first topic and partition,
	// with its key, value and own headers.
	Record *kgo.Record
}

// ReadDeadLetter reads a record that [DeadLetterTo] has stored, in this release or an
// earlier one. It fails for one that has no origin, is damaged, or is of a later
// format. Even then, the result has all that could be read.
func ReadDeadLetter(letter *kgo.Record) (DeadLetter, error) {
	facts, err := consumer.ReadDeadLetter(lookup(letter.Headers))
	record := copyTo(facts.Origin.Address, letter, ownHeaders(letter), nil)
	partition, _ := strconv.ParseInt(facts.Origin.Partition, 10, 32)
	record.Partition = int32(partition) // Only ManualPartitioner goes by it.
	if err != nil {
		err = fmt.Errorf("kafkaretry: %s: %w", name(letter), err)
	}
	return DeadLetter{facts, record}, err
}
