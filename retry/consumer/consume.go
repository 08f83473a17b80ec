package consumer

import (
	"context"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/intake"
)

// Consume is [retry.Each] over a broker. A message is finished, and so may be
// acknowledged or committed, only when its handler has succeeded, its dead letter is
// stored, or it is parked. With no DeadLetter, a message that gives up stays
// unfinished, and ends the stream with its error.
//
// On a [Queue], a Result follows the acknowledgement, and a void delivery gives none. On a [Log], Key defaults to
// the partition, MaxPending counts for each partition, and the partitions share
// MaxBytes evenly. When a partition is revoked, its attempts and waits are
// cancelled, and give no Result.
//
// A message is acknowledged before its Result goes on, so what is chained after Consume can be
// lost in a crash. For several stages before the acknowledgement, use package flow.
//
// Stop drains. However the stream ends, the handlers return first, then what is
// finished is acknowledged and the rest is left to be delivered again.
func Consume[M, R any](src Source[M], p retry.Policy, opts retry.EachOptions[M], handle func(context.Context, M) (R, error)) observable.Observable[retry.Result[M, R]] {
	check.NotNil("consumer.Consume", "handle", handle != nil)
	c := newConfig("consumer.Consume", src, p, opts)
	c.byPartition = true
	return consume(c, each.Handler[*delivery[M], R]{One: func(ctx context.Context, d *delivery[M]) (R, error) { return handle(ctx, d.Lend()) }})
}

// ConsumeBatch is [retry.EachBatch] over a broker, with the promise of [Consume]. Each
// message is finished by itself. A batch holds at most one message of each key, so on a
// [Log], Key defaults to the message's own, and messages without one have no order.
//
// A batch starts without waiting to fill once the consumer, or any of its partitions, is
// at a limit. If a partition is revoked while a batch has one of its messages, the call
// is cancelled, and the other messages run again without using up a retry.
func ConsumeBatch[M any](src Source[M], p retry.Policy, opts retry.EachOptions[M], size int, maxWait time.Duration, handle func(context.Context, []M) error) observable.Observable[retry.Result[M, struct{}]] {
	check.NotNil("consumer.ConsumeBatch", "handle", handle != nil)
	handler := each.Batches("consumer.ConsumeBatch", size, maxWait, intake.Unwrapping((*delivery[M]).Lend, handle))
	return consume(newConfig("consumer.ConsumeBatch", src, p, opts), handler)
}

// consume runs a session for each subscription, with one dispatcher as its stage.
func consume[M, R any](c config[M], handler each.Handler[*delivery[M], R]) observable.Observable[retry.Result[M, R]] {
	type handled = retry.Result[*delivery[M], R]
	return observable.Observable[retry.Result[M, R]](engine.New(func(scope *engine.Scope, out engine.Sink[retry.Result[M, R]]) {
		s := newSession(c, scope, out.End)
		o := &resultSource[M, R]{session: s}
		if c.limits.Roomy() {
			o.consumer = out.Gather(o.releaseGathered)
		}
		o.results = engine.NewOutbox(s.work, engine.Sink[handled]{End: s.end, Next: func(r handled) {
			o.passedOn = append(o.passedOn, r.Input)
			out.Next(retry.Result[M, R]{Input: r.Input.message.Result(&s.traits.Copier), Value: r.Value, Err: r.Err, Attempts: r.Attempts})
			o.releaseGathered()
		}})
		dispatcher := each.NewDispatcher(s.work, s.options(), handler, s.watch, o)
		dispatcher.Listen(s.work)
		s.start(dispatcher, o.results.End, func(d *delivery[M], terms each.Terms) {
			if c.opts.Key == nil {
				terms.Order = d.defaultOrder()
			}
			dispatcher.Accept(d, &terms)
		})
	}))
}

// resultSource adds the results to the session's part of an each.Source.
type resultSource[M, R any] struct {
	*session[M]
	results  *engine.Outbox[retry.Result[*delivery[M], R]]
	consumer *engine.Gatherer[retry.Result[M, R]] // may be nil
	passedOn []*delivery[M]                       // they keep their room while the consumer has yet to get to some
}

func (o *resultSource[M, R]) releaseGathered() {
	if o.consumer.Held() > 0 {
		return
	}
	for i, d := range o.passedOn {
		o.link.release(d)
		o.passedOn[i] = nil
	}
	o.passedOn = o.passedOn[:0]
}

func (o *resultSource[M, R]) Finished(d *delivery[M], _ each.State) { d.Finish() }

func (o *resultSource[M, R]) Left(d *delivery[M], _ int) { d.Release() }

// Result follows the acknowledgement, on a queue. That takes a round trip, so it holds no
// worker, and does not wait for downstream.
func (o *resultSource[M, R]) Result(d *delivery[M], _ int, value R, attempts int, err error) {
	if o.queue == nil {
		o.results.Next(retry.Result[*delivery[M], R]{Input: d, Value: value, Err: err, Attempts: attempts})
		return
	}
	o.queue.acknowledge(d, func() {
		o.results.Next(retry.Result[*delivery[M], R]{Input: d, Value: value, Err: err, Attempts: attempts})
	})
}
