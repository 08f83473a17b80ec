// Package kafkaretry consumes Kafka in a group with per-record retry, and delivers
// at least once. docs/kafka.md says what to set on the broker.
package kafkaretry

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/flow"
)

// Consume is [retry.Each] over a consumer group. Each subscription builds its own
// client from the options, which must name the group and the topics.
//
// A record is finished when its handler has succeeded, or it is stored as a dead letter
// or parked. A commit stops at the partition's first unfinished record, and its metadata has the
// later ones that are finished, which the next owner skips. With no
// DeadLetter, a record that gives up stays uncommitted and ends the stream with its
// error. A handler may change its record: later attempts and the dead letter get it as it
// first came. What is chained after Consume runs after the record is finished; see [Flow].
//
// Key defaults to the topic and partition. MaxPending counts per partition, and a
// full partition is paused alone. When a partition is revoked, its attempts and
// waits are cancelled at once, and give no Result. Stop drains. On any end, Consume
// commits what is finished and leaves the group before Done.
//
// With ConsumeRegex, it passes over parked records, and over the dead letters of topics
// that the pattern matches too. It logs an error if the broker has removed unread records.
//
// Consume does the committing, so it refuses DisableAutoCommit, GreedyAutoCommit,
// TransactionalID, OnPartitionsRevoked and OnPartitionsLost; if AutoCommitMarks is set
// too, it cannot see the last two, and overrides them. It also overrides WithContext, and
// gives the handler no control records. Unless the options say otherwise, it reads
// committed records only, commits every second, keeps a fetch to about 8 MiB once it is
// decompressed, and sets FetchMaxWait to 250 ms, which is how long a paused partition may
// take to resume.
func Consume[R any](client []kgo.Opt, p retry.Policy, opts retry.EachOptions[*kgo.Record], handle func(context.Context, *kgo.Record) (R, error)) observable.Observable[retry.Result[*kgo.Record, R]] {
	must(handle != nil, "Consume", "handle is nil")
	src := adapt(client, &opts.DeadLetter, &opts.Parking)
	return consumer.Consume(src, p, opts, handle)
}

// ConsumeBatch is [Consume] with a handler of batches, as in [retry.EachBatch]. A batch
// has at most one record of each key, so Key defaults to the record's own, and records
// without one have no order.
func ConsumeBatch(client []kgo.Opt, p retry.Policy, opts retry.EachOptions[*kgo.Record], size int, maxWait time.Duration, handle func(context.Context, []*kgo.Record) error) observable.Observable[retry.Result[*kgo.Record, struct{}]] {
	must(handle != nil, "ConsumeBatch", "handle is nil")
	src := adapt(client, &opts.DeadLetter, &opts.Parking)
	return consumer.ConsumeBatch(src, p, opts, size, maxWait, handle)
}

// Flow begins a [flow.Flow] over a consumer group, which it reads as [Consume] does. Key defaults
// to the record's own, and records without one have no order.
func Flow(client []kgo.Opt, opts flow.Options[*kgo.Record]) flow.Flow[*kgo.Record] {
	src := adapt(client, &opts.DeadLetter, &opts.Parking)
	return flow.From(src, opts)
}

// adapt returns the core's source, and has a DeadLetter and a Parking know the consumer's
// interest. Only a client can tell that from the options.
func adapt(client []kgo.Opt, deadLetter *func(context.Context, *kgo.Record, error) error, parking *retry.Parking[*kgo.Record]) consumer.Source[*kgo.Record] {
	client = slices.Clone(client)
	reader := new(knownInterest)
	if store := *deadLetter; store != nil {
		*deadLetter = func(ctx context.Context, r *kgo.Record, failure error) error {
			return store(reader.in(ctx), r, failure)
		}
	}
	lot, _ := (*parking).(*parkingLot)
	if lot != nil {
		*parking = groupsParking{lot, reader}
	}
	return consumer.FromLog(func(context.Context) (consumer.Log[*kgo.Record], error) {
		s := &subscription{options: client, reader: reader, lot: lot}
		log := consumer.Log[*kgo.Record]{Run: s.run, Close: s.close, Position: position, Name: name, Size: size, Key: key, Clone: clone, Save: save}
		if lot != nil {
			log.Due, log.Check = parkedAt, damage
		}
		return log, nil
	})
}

// must panics at a mistake in the program.
func must(ok bool, fn, problem string) {
	if !ok {
		panic("kafkaretry." + fn + ": " + problem)
	}
}
