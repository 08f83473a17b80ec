package observable

import (
	"context"
	"errors"
	"iter"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
)

// Observable is a recipe for a stream of values of type T, which ends with
// completion or an error. The zero Observable is not usable; see [Empty].
type Observable[T any] engine.Source[T]

// Provider is anything that has a stream, such as an [Observable], a [Subject] or a
// rebound.Stream.
type Provider[T any] interface{ Observable() Observable[T] }

// Observable returns o, which makes it a [Provider].
func (o Observable[T]) Observable() Observable[T] { return o }

// ErrEmpty is what [Observable.First] returns for a stream with no values.
var ErrEmpty = errors.New("observable: the stream completed without a value")

// Subscribe starts the stream and returns at once. next runs on the
// subscription's queue, so it should be quick; to do slow work for each value,
// use [Observable.ForEach] or operators.MapConcurrent. A panic in the stream has no
// caller to go to, so it is logged to [log/slog.Default], besides being in [Subscription.Err].
func (o Observable[T]) Subscribe(ctx context.Context, next func(T)) *Subscription {
	src := o.source(ctx, "Observable.Subscribe")
	check.NotNil("Observable.Subscribe", "next", next != nil)
	return (*Subscription)(engine.Subscribe(ctx, src, next))
}

// ForEach calls f with each value, on the caller's goroutine, and returns how
// the stream ended. The source is paused while f runs. An error from f stops
// the stream and is returned as it is.
func (o Observable[T]) ForEach(ctx context.Context, f func(T) error) error {
	src := o.source(ctx, "Observable.ForEach")
	check.NotNil("Observable.ForEach", "f", f != nil)
	var refused error
	err := engine.Pull(ctx, src, func(v T) bool {
		refused = f(v)
		return refused == nil
	})
	if refused != nil {
		return refused
	}
	return err
}

// All returns the stream as an iterator; each loop over it subscribes. If the
// stream fails, the last pair holds the error. Leaving the loop stops the stream.
func (o Observable[T]) All(ctx context.Context) iter.Seq2[T, error] {
	src := o.source(ctx, "Observable.All")
	return func(yield func(T, error) bool) {
		if err := engine.Pull(ctx, src, func(v T) bool { return yield(v, nil) }); err != nil {
			var zero T
			yield(zero, err)
		}
	}
}

// ToSlice waits for the end and returns every value. With an error, it returns
// the values that came before it.
func (o Observable[T]) ToSlice(ctx context.Context) ([]T, error) {
	var values []T
	err := engine.Run(ctx, o.source(ctx, "Observable.ToSlice"), func(v T) { values = append(values, v) })
	return values, err
}

// First returns the first value and stops the stream. If the stream completes
// without one, the error is [ErrEmpty].
func (o Observable[T]) First(ctx context.Context) (T, error) {
	src := o.source(ctx, "Observable.First")
	var first T
	err := engine.Run(ctx, engine.New(func(s *engine.Scope, out engine.Sink[T]) {
		src.Attach(s.Child(), func(v T) {
			out.Next(v)
			out.End(nil)
		}, func(err error) {
			if err == nil {
				err = ErrEmpty
			}
			out.End(err)
		})
	}), func(v T) { first = v })
	return first, err
}

func (o Observable[T]) source(ctx context.Context, fn string) engine.Source[T] {
	check.NotNil(fn, "ctx", ctx != nil)
	return engine.Source[T](o).Must(fn, "the receiver")
}

func define[T any](start func(*engine.Scope, engine.Sink[T])) Observable[T] {
	return Observable[T](engine.New(start))
}

// Subscription is one run of a stream. It is safe for concurrent use.
type Subscription engine.Subscription

// Done returns a channel that closes when the stream has ended and every
// goroutine that it started has returned from user code.
func (s *Subscription) Done() <-chan struct{} { return (*engine.Subscription)(s).Done() }

// Err returns how the stream ended, once Done has closed: nil means that it
// completed. Before that it returns nil.
func (s *Subscription) Err() error { return (*engine.Subscription)(s).Err() }

// Cancel ends the stream with [context.Canceled]. It does not wait, so a
// callback may call it; no value follows that callback's.
func (s *Subscription) Cancel() { (*engine.Subscription)(s).Cancel() }

// Describe returns a line for each operators.Named stage, from the sources to the
// consumer. The line gives the stage's values so far, how long ago the last one passed,
// and whether it is paused, and since when. A stall lies between the last stage that
// is paused and the first that is not. A line also says so if the stream waits there for
// a goroutine whose context has ended. Describe never waits for the stream.
func (s *Subscription) Describe() string { return (*engine.Subscription)(s).Describe() }
