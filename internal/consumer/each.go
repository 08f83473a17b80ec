// Package consumer has what the broker consumers share: their use of retry.Each,
// their teardown, and the headers of a dead letter.
package consumer

import (
	"context"
	"fmt"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
)

// Delivery is a broker's message M, with the consumer's notes on it. Its methods
// suit any goroutine.
type Delivery[M any] interface {
	fmt.Stringer
	Message() M
	// Finish says that the message may be acknowledged. It is called as soon as
	// that is so, because a cancellation discards results.
	Finish()
}

// Each is retry.Each over deliveries, with options and a handler for messages.
func Each[D Delivery[M], M, R any](src observable.Observable[D], p retry.Policy, opts retry.EachOptions[M], handle func(context.Context, M) (R, error), defaultKey func(D) string) observable.Observable[retry.Result[D, R]] {
	adapted := retry.EachOptions[D]{Workers: opts.Workers, MaxPending: opts.MaxPending, Stop: opts.Stop, Key: defaultKey}
	if opts.Key != nil {
		adapted.Key = func(d D) string { return opts.Key(d.Message()) }
	}
	adapted.DeadLetter = func(ctx context.Context, d D, failure error) error {
		if opts.DeadLetter == nil {
			return &unacknowledged{d.String(), failure}
		}
		if err := opts.DeadLetter(ctx, d.Message(), failure); err != nil {
			return fmt.Errorf("%v: %w", d, err)
		}
		d.Finish()
		return nil
	}
	return retry.Each(src, p, adapted, func(ctx context.Context, d D) (R, error) {
		value, err := handle(ctx, d.Message())
		if err == nil {
			d.Finish()
		}
		return value, err
	})
}

// Unwrap turns results for deliveries into results for the user's messages. It
// hands each delivery to release, and does not touch it afterwards.
//
// It is operators.Map written out, which spares each result a call and a copy.
// That shows in the Kafka consumer's throughput on small records.
func Unwrap[D Delivery[M], M, R any](results observable.Observable[retry.Result[D, R]], release func(D)) observable.Observable[retry.Result[M, R]] {
	return observable.Observable[retry.Result[M, R]](engine.New(func(s *engine.Scope, out engine.Sink[retry.Result[M, R]]) {
		engine.Source[retry.Result[D, R]](results).Into(s, engine.Sink[retry.Result[D, R]]{End: out.End, Next: func(r retry.Result[D, R]) {
			message := r.Input.Message()
			release(r.Input)
			out.Next(retry.Result[M, R]{Input: message, Value: r.Value, Err: r.Err, Attempts: r.Attempts})
		}})
	}))
}

// unacknowledged ends a consumer that has nowhere to put a message that gave up.
type unacknowledged struct {
	message string
	err     error
}

func (e *unacknowledged) Error() string {
	return fmt.Sprintf("%s stays unacknowledged, since there is no DeadLetter: %v", e.message, e.err)
}

func (e *unacknowledged) Unwrap() error { return e.err }
