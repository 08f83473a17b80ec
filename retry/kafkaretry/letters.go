package kafkaretry

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/replays"
)

// Letter is a dead letter that [ListDeadLetters] has found.
//
// A replay adds one to the record's count of replays, and is recorded in the topic
// TOPIC.replayed, which is created if it is missing. It does nothing if the letter has such
// a record by then. If it fails, the letter is listed again.
type Letter struct {
	DeadLetter
	Name   string // where it is stored
	Damage error  // why it cannot be read, and so cannot be replayed

	client *kgo.Client
	stored *kgo.Record
	ledger *replays.Ledger
}

// ListDeadLetters yields the letters that topic has when the loop begins, but for those that
// have been replayed as a [Letter]. It joins no group, and writes nothing. It waits for a
// cluster that is away until ctx ends. An error ends the listing; a damaged letter does not.
func ListDeadLetters(ctx context.Context, client *kgo.Client, topic string) iter.Seq2[Letter, error] {
	must(client != nil, "ListDeadLetters", "client is nil")
	must(topic != "", "ListDeadLetters", "topic is empty")
	return func(yield func(Letter, error) bool) {
		ledger := replays.Of(client, topic, func(ctx context.Context, r *kgo.Record) error { return store(ctx, client, only(r)) })
		for stored, err := range ledger.Unreplayed(ctx) {
			if err != nil {
				yield(Letter{}, fmt.Errorf("kafkaretry: listing the dead letters in %s: %w", topic, err))
				return
			}
			read, damage := ReadDeadLetter(stored)
			if !yield(Letter{read, name(stored), damage, client, stored, ledger}, nil) {
				return
			}
		}
	}
}

// ReplayToGroup gives the record to the group that gave up on it, and to no other, with a
// fresh count of retries. parkedIn is the prefix that the group gives to [ParkIn]. It refuses
// a letter that names no group, or whose group has no parking there.
func (l Letter) ReplayToGroup(ctx context.Context, parkedIn string) error {
	return l.replay(ctx, func() error { return sendToGroup(ctx, l.client, parkedIn, l.Origin, l.forms()) })
}

// ReplayToAll produces the record to its origin as [Replay] does, so every group gets it.
func (l Letter) ReplayToAll(ctx context.Context) error {
	return l.replay(ctx, func() error { return sendBack(ctx, l.client, l.Origin, l.forms()...) })
}

func (l Letter) replay(ctx context.Context, send func() error) error {
	must(l.ledger != nil, "Letter", "it did not come from ListDeadLetters")
	if l.Damage != nil {
		return l.Damage
	}
	err := checkProducer(l.client, "") // It writes to two topics, so neither may be forced.
	if err == nil {
		err = l.ledger.Once(ctx, l.stored, send)
	}
	if err != nil {
		return fmt.Errorf("kafkaretry: replaying %s: %w", l.Name, err)
	}
	return nil
}

// forms returns the record with its new count of replays, and then as it is, for a topic
// that has no room for that.
func (l Letter) forms() []*kgo.Record {
	count := l.ReplayHeader()
	own := slices.DeleteFunc(slices.Clone(l.Record.Headers), func(h kgo.RecordHeader) bool { return h.Key == count.Key })
	counted := copyTo(l.Record.Topic, l.Record, own, []consumer.Header{count})
	counted.Partition = l.Record.Partition
	return []*kgo.Record{counted, l.Record}
}
