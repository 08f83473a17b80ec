package observable

import (
	"context"
	"iter"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
)

// FromFunc runs task on a goroutine for each subscription, and emits its result
// or fails with its error. The task's context is good only until the task
// returns, so read a response's body inside it.
func FromFunc[T any](task func(context.Context) (T, error)) Observable[T] {
	check.NotNil("observable.FromFunc", "task", task != nil)
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		var result T
		s.WhenReady(func() {
			s.Go(func(ctx context.Context) (err error) {
				result, err = task(ctx)
				return err
			}, func(err error) {
				if err != nil {
					engine.End(s, out, err)
				} else {
					Just(result).into(s, out)
				}
			})
		})
	})
}

// Create runs produce on a goroutine for each subscription. The stream has the
// values passed to emit, and ends as produce does.
//
// emit returns when downstream is ready for another value, or with an error
// when no more are wanted; ctx ends then too. Several goroutines may call it,
// until produce returns. To interrupt a read that takes no context, close the
// connection from [context.AfterFunc], as the example does.
func Create[T any](produce func(ctx context.Context, emit func(T) error) error) Observable[T] {
	check.NotNil("observable.Create", "produce", produce != nil)
	return define(func(s *engine.Scope, out engine.Sink[T]) { engine.Produce(s, out, produce) })
}

// FromSeq ranges over seq on a goroutine, for each subscription. An iterator
// that is blocked cannot be interrupted, and delays the end; use [Create] for one
// that may block for long.
func FromSeq[T any](seq iter.Seq[T]) Observable[T] {
	check.NotNil("observable.FromSeq", "seq", seq != nil)
	return FromSeq2(func(yield func(T, error) bool) {
		seq(func(v T) bool { return yield(v, nil) })
	})
}

// FromSeq2 is [FromSeq] for an iterator that can fail. Its first error ends the stream.
func FromSeq2[T any](seq iter.Seq2[T, error]) Observable[T] {
	check.NotNil("observable.FromSeq2", "seq", seq != nil)
	return Create(func(_ context.Context, emit func(T) error) error {
		for v, err := range seq {
			if err == nil {
				err = emit(v)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// FromChan emits what it receives from ch, and completes when ch is closed. It
// receives only when downstream can take a value. A graceful stop (TakeUntil, or
// the Stop of retry.Each) delivers one that it has just received; a cancellation
// may discard it. Subscribers compete for values, and a nil channel never emits.
func FromChan[T any](ch <-chan T) Observable[T] {
	if ch == nil {
		return Never[T]()
	}
	return define(func(s *engine.Scope, out engine.Sink[T]) { engine.Receive(s, out, ch) })
}
