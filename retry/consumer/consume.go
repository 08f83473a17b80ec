package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/moves"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
)

// Consume is [retry.Each] over a broker. A message is finished, and so may be
// acknowledged or committed, only when its handler has succeeded, its dead letter is
// stored, or it is parked. With no DeadLetter, a message that gives up stays
// unfinished, and ends the stream with its error.
//
// On a [Queue], a Result follows the acknowledgement. On a [Log], Key defaults to
// the partition, MaxPending counts for each partition, and the partitions share
// MaxBytes evenly. When a partition is revoked, its attempts and waits are
// cancelled, and give no Result.
//
// Stop drains. However the stream ends, the handlers return first, then what is
// finished is acknowledged and the rest is left to be delivered again.
func Consume[M, R any](src Source[M], p retry.Policy, opts retry.EachOptions[M], handle func(context.Context, M) (R, error)) observable.Observable[retry.Result[M, R]] {
	check.NotNil("consumer.Consume", "handle", handle != nil)
	c := newConfig("consumer.Consume", src, p, opts)
	return consume(c, func(s *session[M]) observable.Observable[retry.Result[*delivery[M], R]] {
		return retry.Each(s.deliveries(), p, s.options(), func(ctx context.Context, d *delivery[M]) (R, error) {
			if s.queue != nil {
				s.queue.enter(d)
				defer s.queue.leave(d)
			}
			value, err := handle(ctx, d.lend(&s.traits))
			if err == nil {
				d.finished.Store(true)
			}
			return value, err
		})
	})
}

// ConsumeBatch is [retry.EachBatch] over a broker, with the promise of [Consume]. Each
// message is finished by itself. A batch holds at most one message of each key, so on a
// [Log], Key defaults to the message's own, and messages without one have no order.
//
// A batch starts without waiting to fill once the consumer, or any of its partitions, is
// at a limit. If a partition is revoked while a batch has one of its messages, the call
// is cancelled, and the other messages run again without using up a retry.
func ConsumeBatch[M any](src Source[M], p retry.Policy, opts retry.EachOptions[M], size int, maxWait time.Duration, handle func(context.Context, []M) error) observable.Observable[retry.Result[M, struct{}]] {
	check.AtLeast("consumer.ConsumeBatch", "size", size, 1)
	check.AtLeast("consumer.ConsumeBatch", "maxWait", maxWait, 0)
	check.NotNil("consumer.ConsumeBatch", "handle", handle != nil)
	c := newConfig("consumer.ConsumeBatch", src, p, opts)
	c.batch = size
	return consume(c, func(s *session[M]) observable.Observable[retry.Result[*delivery[M], struct{}]] {
		return retry.EachBatch(s.deliveries(), p, s.options(), size, maxWait, func(ctx context.Context, batch []*delivery[M]) error {
			messages := make([]M, len(batch))
			for i, d := range batch {
				messages[i] = d.lend(&s.traits)
			}
			if s.queue != nil {
				s.queue.enter(batch...)
				defer s.queue.leave(slices.Clone(batch)...)
			}
			lent := slices.Clone(messages)
			err := handle(ctx, lent)
			if _, names := errors.AsType[retry.BatchError](err); names {
				mirror(batch, moves.Origins(messages, lent))
			}
			return err
		})
	})
}

// mirror moves the deliveries as the handler has moved their messages, so that an index
// in its BatchError means the same in both.
func mirror[M any](batch []*delivery[M], origins []int) {
	before := slices.Clone(batch)
	clear(batch)
	for i, origin := range origins {
		if origin != moves.Unknown {
			batch[i] = before[origin]
		}
	}
}

// consume runs a session for each subscription, with each as its retry.Each.
func consume[M, R any](c config[M], each func(*session[M]) observable.Observable[retry.Result[*delivery[M], R]]) observable.Observable[retry.Result[M, R]] {
	type handled = retry.Result[*delivery[M], R]
	return observable.Observable[retry.Result[M, R]](engine.New(func(scope *engine.Scope, out engine.Sink[retry.Result[M, R]]) {
		s := newSession(c, scope, out.End)
		emit := func(r handled) {
			message := r.Input.result(&s.traits)
			s.link.release(r.Input)
			out.Next(retry.Result[M, R]{Input: message, Value: r.Value, Err: r.Err, Attempts: r.Attempts})
		}
		if c.source.log != nil {
			s.each = s.work.Child()
			engine.Source[handled](each(s)).Attach(s.each, emit, s.end)
			return
		}

		// An acknowledgement takes a round trip, so it holds no worker, and does not
		// wait for downstream.
		acked := engine.NewOutbox(s.work, engine.Sink[handled]{Next: emit, End: s.end})
		s.each = s.work.Decoupled()
		engine.Source[handled](each(s)).Attach(s.each, func(r handled) {
			s.queue.acknowledge(r.Input, func() { acked.Next(r) })
		}, func(err error) {
			if s.queue == nil {
				acked.End(err)
				return
			}
			s.queue.afterAcks(func() { acked.End(err) })
		})
	}))
}
