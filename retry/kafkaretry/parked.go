package kafkaretry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
)

// firstParkedHeader begins the headers that parking appends. The record's own come
// before the last header of this name, whatever they are called.
const firstParkedHeader = "Rebound-Parked-Format"

// parkTimeout is when parking has failed, and the record waits in the process instead.
// The client may still deliver the copy later, which makes a duplicate.
const parkTimeout = 10 * time.Second

// logAppendTime is the type of a timestamp that the broker has put in place of the producer's.
const logAppendTime = 1

// ticket is what is known of a record that was read from a parking topic. It is in
// the record's Context, where no producer can put one.
type ticket struct {
	at     consumer.Position // in the parking topic
	stored time.Time         // when it was put there
	parked consumer.Parked
	damage error
}

type ticketKey struct{}

func ticketOf(r *kgo.Record) *ticket {
	if r.Context == nil {
		return nil
	}
	t, _ := r.Context.Value(ticketKey{}).(*ticket)
	return t
}

// parkedAt is zero for a fresh record. For a parked one it is never in the future,
// since the member holds that back itself.
func parkedAt(r *kgo.Record) time.Time {
	if ticketOf(r) != nil {
		return time.Unix(1, 0)
	}
	return time.Time{}
}

func damage(r *kgo.Record) error {
	if t := ticketOf(r); t != nil {
		return t.damage
	}
	return nil
}

// unpark returns a record of a parking topic as it first came. One that cannot be
// read keeps all its headers, and where its origin is lost, its place in that topic.
// skew is added to the times that were taken from the same clock as its timestamp.
func unpark(stored *kgo.Record, skew time.Duration) *kgo.Record {
	r := *stored
	split := 0
	for i, h := range r.Headers {
		if h.Key == firstParkedHeader {
			split = i
		}
	}
	t := &ticket{at: position(stored), stored: stored.Timestamp.Add(skew)}
	t.parked, t.damage = consumer.ReadParked(lookup(r.Headers[split:]))
	if stored.Attrs.TimestampType() != logAppendTime {
		t.parked.Progress = shifted(t.parked.Progress, skew)
	}
	from := t.parked.Origin
	partition, badPartition := strconv.ParseInt(from.Partition, 10, 32)
	offset, badOffset := strconv.ParseInt(from.Offset, 10, 64)
	if err := errors.Join(badPartition, badOffset); err != nil && t.damage == nil {
		t.damage = fmt.Errorf("the parked message cannot be read: its partition or offset is not a number: %w", err)
	}
	if from.Address != "" && badPartition == nil && badOffset == nil {
		r.Topic, r.Partition, r.Offset, r.LeaderEpoch = from.Address, int32(partition), offset, -1
		r.Timestamp = cmp.Or(from.Time, r.Timestamp).Local()
	}
	if t.damage == nil {
		r.Headers = slices.Clip(r.Headers[:split])
	} else {
		t.parked = consumer.Parked{Origin: from}
	}
	r.Context = context.WithValue(cmp.Or(r.Context, context.Background()), ticketKey{}, t)
	return &r
}

func shifted(p retry.Progress, by time.Duration) retry.Progress {
	p.Due = p.Due.Add(by)
	if !p.Since.IsZero() {
		p.Since = p.Since.Add(by)
	}
	return p
}

func (t *parkingTopics) park(ctx context.Context, topic string, r *kgo.Record, parked consumer.Parked) error {
	ctx, cancel := context.WithTimeout(ctx, parkTimeout)
	defer cancel()
	if err := store(ctx, t.client, only(copyTo(topic, r, r.Headers, parked.Headers()))); err != nil {
		return fmt.Errorf("kafkaretry: parking %s in %s: %w", name(r), topic, err)
	}
	return nil
}
