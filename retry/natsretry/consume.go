// Package natsretry consumes NATS JetStream with per-message retry, and delivers
// at least once. docs/jetstream.md has the manual, and what to set on the server.
package natsretry

import (
	"cmp"
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/flow"
)

// Consume is [retry.Each] over a pull consumer. A message is acknowledged only
// after its handler succeeded or its dead letter was stored, and its Result
// follows that. With no DeadLetter, a message that gives up stays unacknowledged
// and ends the stream with its error. The handler must not acknowledge. Each attempt
// gets its own copy of the payload and the headers.
// What is chained after Consume runs after the acknowledgement; see [Flow].
//
// Consume fetches only what the workers will soon start on, and keeps all that it
// holds alive, so waits may be longer than AckWait. Stop drains. On any other end,
// what is finished is acknowledged and the rest is handed back, as soon as the
// running handlers have returned.
//
// It rides out a server that is away, and ends with an error when waiting cannot help, as
// with a deleted consumer or a closed connection. It refuses settings that lose messages.
// A MaxDeliver of 8 or more, with a DeadLetter, guards against a message that kills the
// process. With a Parking from [ParkIn], Consume also reads the parked messages that are
// due.
func Consume[R any](c jetstream.Consumer, p retry.Policy, opts retry.EachOptions[jetstream.Msg], handle func(context.Context, jetstream.Msg) (R, error)) observable.Observable[retry.Result[jetstream.Msg, R]] {
	check(c != nil, "Consume", "c is nil")
	check(handle != nil, "Consume", "handle is nil")
	return consumer.Consume(source(c, opts.DeadLetter != nil, opts.Parking), p, opts, handle)
}

// ConsumeBatch is [retry.EachBatch] over a pull consumer. Each message is retried,
// parked, dead-lettered and acknowledged by itself, as in [Consume].
func ConsumeBatch(c jetstream.Consumer, p retry.Policy, opts retry.EachOptions[jetstream.Msg], size int, maxWait time.Duration, handle func(context.Context, []jetstream.Msg) error) observable.Observable[retry.Result[jetstream.Msg, struct{}]] {
	check(c != nil, "ConsumeBatch", "c is nil")
	check(handle != nil, "ConsumeBatch", "handle is nil")
	return consumer.ConsumeBatch(source(c, opts.DeadLetter != nil, opts.Parking), p, opts, size, maxWait, handle)
}

// Flow begins a [flow.Flow] over a pull consumer, which it reads as [Consume] does. It lowers
// MaxPending to the consumer's MaxAckPending, since the server lends no more than that.
func Flow(c jetstream.Consumer, opts flow.Options[jetstream.Msg]) flow.Flow[jetstream.Msg] {
	check(c != nil, "Flow", "c is nil")
	if info := c.CachedInfo(); info != nil && info.Config.MaxAckPending > 0 {
		opts.MaxPending = min(cmp.Or(opts.MaxPending, defaultMaxPending), info.Config.MaxAckPending)
	}
	return flow.From(source(c, opts.DeadLetter != nil, opts.Parking), opts)
}

// defaultMaxPending is that of [retry.EachOptions].
const defaultMaxPending = 1024

// check panics at a mistake in the program.
func check(ok bool, function, mistake string) {
	if !ok {
		panic("natsretry." + function + ": " + mistake)
	}
}
