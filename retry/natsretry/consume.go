// Package natsretry consumes NATS JetStream with per-message retry, and delivers
// at least once. docs/brokers.md has the promise, and what to set on the server.
package natsretry

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/consumer"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/intake"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
)

// Consume is [retry.Each] over a pull consumer. A message is acknowledged only
// after its handler succeeded or its dead letter was stored, and its Result
// follows that. With no DeadLetter, a message that gives up stays unacknowledged
// and ends the stream with its error. The handler must not acknowledge.
//
// Consume fetches only what MaxPending has room for, and keeps all that it holds
// alive, so waits may be longer than AckWait. Stop drains. On any other end, what
// is finished is acknowledged and the rest is handed back, as soon as the running
// handlers have returned.
//
// It rides out a server that is away, and ends with an error on what cannot heal,
// such as a deleted consumer or a closed connection. It refuses a consumer without
// explicit acks, or with a MaxDeliver limit, since those lose messages.
func Consume[R any](c jetstream.Consumer, p retry.Policy, opts retry.EachOptions[jetstream.Msg], handle func(context.Context, jetstream.Msg) (R, error)) observable.Observable[retry.Result[jetstream.Msg, R]] {
	check.NotNil("natsretry.Consume", "c", c != nil)
	check.NotNil("natsretry.Consume", "handle", handle != nil)
	opts.MaxPending = intake.Limit("natsretry.Consume", opts.Workers, opts.MaxPending)
	type handled = retry.Result[*delivery, R]

	return consumer.Run(func(*engine.Scope) (observable.Observable[retry.Result[jetstream.Msg, R]], func(context.Context) error) {
		held := newHoldings(opts.MaxPending)
		f := &fetcher{consumer: c, held: held, needsPayload: opts.DeadLetter != nil, trouble: make(chan error), fatal: make(chan error, 1)}

		results := consumer.Each(observable.Create(f.fetch), p, opts, handle, nil)
		// Acknowledging takes a round trip, so it has a stage of its own and holds no worker.
		acked := operators.MapConcurrent(results, opts.MaxPending, func(ctx context.Context, r handled) (handled, error) {
			r.Input.acknowledge(ctx)
			return r, nil
		})
		// As a signal, the watch cuts off waiting messages; a source's error would wait for them.
		watched := operators.TakeUntil(acked, observable.FromFunc(f.watch))
		return consumer.Unwrap(watched, held.release), f.handBack
	})
}
