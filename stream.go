//go:build go1.27

package rebound

import (
	"context"
	"iter"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// Stream is an [observable.Observable] with the operators as its methods, so that a pipeline
// reads from left to right. Start one with [From]. The zero Stream is not usable.
//
// Each method calls the function of the same name in package operators or retry, and
// [Stream.Retry] calls retry.Stream. An argument that is a stream may be any
// [observable.Provider], and so may the result of a callback. Go infers every type parameter,
// including those named Out and _, which are there only for the compiler.
type Stream[T any] observable.Observable[T]

// From starts a chain.
func From[T any](src observable.Provider[T]) Stream[T] {
	defer check.Blame("rebound.From", "rebound.From")
	return Stream[T](open("rebound.From", "src", src))
}

// Observable returns the stream in the form that functions take.
func (s Stream[T]) Observable() observable.Observable[T] { return observable.Observable[T](s) }

// Pipe applies an operator that is not a method, such as operators.Flatten or one of your own.
func (s Stream[T]) Pipe[R any](f func(observable.Observable[T]) observable.Observable[R]) Stream[R] {
	check.NotNil("Stream.Pipe", "f", f != nil)
	return Stream[R](must("Stream.Pipe", "the result of f", f(must("Stream.Pipe", "the receiver", s.Observable()))))
}

// The consumers are generic so that they are compiled only where they are called. As
// ordinary methods, they would be compiled for the type of every stage.

// Subscribe starts the stream and returns at once, as [observable.Observable.Subscribe] does.
func (s Stream[T]) Subscribe[_ struct{}](ctx context.Context, next func(T)) *observable.Subscription {
	check.NotNil("Stream.Subscribe", "next", next != nil)
	return s.consumed(ctx, "Stream.Subscribe").Subscribe(ctx, next)
}

// ForEach calls f with each value and waits for the end, as [observable.Observable.ForEach] does.
func (s Stream[T]) ForEach[_ struct{}](ctx context.Context, f func(T) error) error {
	check.NotNil("Stream.ForEach", "f", f != nil)
	return s.consumed(ctx, "Stream.ForEach").ForEach(ctx, f)
}

// All returns the stream as an iterator, as [observable.Observable.All] does.
func (s Stream[T]) All[_ struct{}](ctx context.Context) iter.Seq2[T, error] {
	return s.consumed(ctx, "Stream.All").All(ctx)
}

// ToSlice waits for the end and returns every value, as [observable.Observable.ToSlice] does.
func (s Stream[T]) ToSlice[_ struct{}](ctx context.Context) ([]T, error) {
	return s.consumed(ctx, "Stream.ToSlice").ToSlice(ctx)
}

// First returns the first value and stops the stream, as [observable.Observable.First] does.
func (s Stream[T]) First[_ struct{}](ctx context.Context) (T, error) {
	return s.consumed(ctx, "Stream.First").First(ctx)
}

// consumed makes a consumer's checks ahead of it. A consumer runs user code, whose panics
// check.Blame must not touch.
func (s Stream[T]) consumed[_ struct{}](ctx context.Context, method string) observable.Observable[T] {
	check.NotNil(method, "ctx", ctx != nil)
	return must(method, "the receiver", s.Observable())
}

// open returns the stream of p, and refuses a Provider that has none.
func open[T any, P observable.Provider[T]](method, arg string, p P) observable.Observable[T] {
	check.NotNil(method, arg, any(p) != nil)
	return must(method, arg, p.Observable())
}

func openAll[T any](method string, first Stream[T], rest []observable.Provider[T]) []observable.Observable[T] {
	all := append(make([]observable.Observable[T], 0, 1+len(rest)), first.Observable())
	for _, p := range rest {
		all = append(all, open(method, "one of sources", p))
	}
	return all
}

func must[T any](method, arg string, o observable.Observable[T]) observable.Observable[T] {
	return observable.Observable[T](engine.Source[T](o).Must(method, arg))
}
