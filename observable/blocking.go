package observable

import (
	"context"
	"iter"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
)

// FromFunc runs task once for each subscription, and emits its result
// or fails with its error. The task's context is good only until the task
// returns, so read a response's body inside it.
func FromFunc[T any](task func(context.Context) (T, error)) Observable[T] {
	check.NotNil("observable.FromFunc", "task", task != nil)
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		c := &call[T]{scope: s, out: out, f: task}
		engine.Open(s, out, engine.Finite, c.begin)
	})
}

// Create runs produce on a goroutine for each subscription. The stream has the
// values passed to emit, and ends as produce does.
//
// emit returns nil if, and only if, its value went downstream. It waits until
// downstream is ready for another value, or until no more are wanted; ctx has then
// ended, and the next emit fails. Several goroutines may call emit, until produce
// returns. To interrupt a read that takes no context, close the connection from
// [context.AfterFunc], as the example does.
//
// Create is for live feeds, so a drain ends ctx even in an inner stream. Return nil then.
// An error there means that work was cut short: the drain goes on, and the subscription
// ends with an error that says so, which no retry or Catch sees. Only the inner streams
// of SwitchMap may be cut without it. Write finite work with [Generate].
func Create[T any](produce func(ctx context.Context, emit func(T) error) error) Observable[T] {
	check.NotNil("observable.Create", "produce", produce != nil)
	return define(func(s *engine.Scope, out engine.Sink[T]) { engine.Produce(s, out, engine.Live, produce) })
}

// Generate is [Create] for finite work, such as reading a file. In an inner stream, a drain
// lets it finish. Elsewhere a drain ends ctx, and the error of produce is then ignored.
func Generate[T any](produce func(ctx context.Context, emit func(T) error) error) Observable[T] {
	check.NotNil("observable.Generate", "produce", produce != nil)
	return define(func(s *engine.Scope, out engine.Sink[T]) { engine.Produce(s, out, engine.Finite, produce) })
}

// FromSeq ranges over seq for each subscription, and asks for a value only while
// one is wanted. An iterator may block, but it cannot be interrupted, so it then
// delays the end; use [Generate] for one that may block for long.
func FromSeq[T any](seq iter.Seq[T]) Observable[T] {
	check.NotNil("observable.FromSeq", "seq", seq != nil)
	return FromSeq2(func(yield func(T, error) bool) {
		seq(func(v T) bool { return yield(v, nil) })
	})
}

// FromSeq2 is [FromSeq] for an iterator that can fail. Its first error ends the stream.
func FromSeq2[T any](seq iter.Seq2[T, error]) Observable[T] {
	check.NotNil("observable.FromSeq2", "seq", seq != nil)
	return define(func(s *engine.Scope, out engine.Sink[T]) { engine.Iterate(s, out, seq) })
}

// FromChan emits what it receives from ch, and completes when ch is closed. It
// receives only when downstream can take a value. Subscribers compete for values,
// and a nil channel never emits.
//
// A value that it received just as its subscription ended goes to the next
// subscriber of the same Observable. So call FromChan once, outside a retry. A
// cancellation can still discard a value that has gone on to a later stage.
func FromChan[T any](ch <-chan T) Observable[T] {
	if ch == nil {
		return Never[T]()
	}
	return define(engine.NewChannel(ch).Receive)
}
