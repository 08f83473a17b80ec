// Package kafkaretry consumes Kafka in a group with per-record retry, and delivers
// at least once. docs/brokers.md has the promise, and what to set on the broker.
package kafkaretry

import (
	"context"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/consumer"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/intake"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
)

// Consume is [retry.Each] over a consumer group. Each subscription builds its own
// client from the options, which must name the group and the topics.
//
// A record is finished when its handler has succeeded or its dead letter is stored,
// and commits cover only each partition's finished prefix. With no DeadLetter, a
// record that gives up stays uncommitted and ends the stream with its error.
//
// Key defaults to the topic and partition. MaxPending counts per partition, and a
// full partition is paused alone. When a partition is revoked, its attempts and
// waits are cancelled at once, and give no Result. Stop drains. On any end, Consume
// commits what is finished and leaves the group before Done.
//
// Consume does the committing, so it refuses DisableAutoCommit, GreedyAutoCommit,
// TransactionalID, OnPartitionsRevoked and OnPartitionsLost; beside AutoCommitMarks
// it cannot see the last two, and overrides them. It also overrides WithContext.
// Unless the options say otherwise, it reads committed records only,
// commits every second, and sets FetchMaxWait to 250 ms, which is how long a
// paused partition may take to resume.
func Consume[R any](client []kgo.Opt, p retry.Policy, opts retry.EachOptions[*kgo.Record], handle func(context.Context, *kgo.Record) (R, error)) observable.Observable[retry.Result[*kgo.Record, R]] {
	check.NotNil("kafkaretry.Consume", "handle", handle != nil)
	client = slices.Clone(client)
	limit := intake.Limit("kafkaretry.Consume", opts.Workers, opts.MaxPending)
	window := limit
	if opts.Key == nil {
		// A partition's records run one at a time, so most may as well stay in its backlog.
		window = min(limit, 32)
	}
	opts.MaxPending = math.MaxInt // The partitions keep to the limit, each for itself.

	return consumer.Run(func(s *engine.Scope) (observable.Observable[retry.Result[*kgo.Record, R]], func(context.Context) error) {
		m := &member{options: client, partitions: newPartitions(s, limit, window)}
		results := consumer.Each(m.partitions.records(), p, opts, handle, func(d *delivery) string { return d.from.key })
		// As a signal, polling cuts off waiting records when it fails; a source's error would wait for them.
		watched := operators.TakeUntil(results, observable.FromFunc(m.poll))
		return consumer.Unwrap(watched, m.partitions.release), m.leave
	})
}
