// Package rxbridge converts between Rebound's observables and RxGo's.
package rxbridge

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"runtime"
	"sync/atomic"

	"github.com/reactivex/rxgo/v2"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/observable"
)

// ErrReused is the failure when a factory returns the same observable twice in a row. No
// policy retries it.
var ErrReused error = fault.Misuse("rxbridge: the factory returned the same RxGo observable again; build a new one in each call")

// From makes a typed stream of the RxGo chain that build returns. It takes a
// factory, which it calls for each subscription, because most RxGo observables
// can be observed only once: a second time, they look complete or they panic.
// A chain with Create, Start, Merge, Concat, Amb, CombineLatest, Thrown, Timer, StartWith
// or Retry gives a closed channel. One with FlatMap, Debounce, BufferWithTime,
// WindowWithTime or Count panics, and kills the process. Only Defer, Just and Range, and
// Map, Filter, Take or Scan over them, give a fresh run.
//
// The first error item ends the stream, and so does an item that is not a T.
//
// A stage with a context of its own keeps its values and its deadline. If that
// context ends, the stream fails with its error. From cannot see this happen in a
// stage such as FlatMap or Merge or before one, where it looks like completion.
//
// RxGo's goroutines are its own. When the stream ends, From cancels the context
// that it gave to build and to Observe, and takes up to 1,024 items that are
// ready, to free their senders. So pass the context to each RxGo stage, and read
// a channel that outlives the subscription with [observable.FromChan] instead.
//
// From is a live source, so a drain ends it even in an inner stream. Every
// item that From has taken is then delivered, up to the first error, and the stream
// completes. RxGo has no drain, so its stages drop the items that they hold.
func From[T any](build func(context.Context) rxgo.Observable) observable.Observable[T] {
	check.NotNil("rxbridge.From", "build", build != nil)
	var previous atomic.Pointer[rxgo.Observable]
	return observable.Observable[T](engine.New(func(s *engine.Scope, out engine.Sink[T]) {
		var unsent []rxgo.Item
		end := func(err error) {
			if err != nil {
				out.End(err)
				return
			}
			engine.Emit(s, out, engine.Accepted, leadingValues[T](unsent))
		}
		engine.Produce(s, engine.Sink[T]{Next: out.Next, End: end}, engine.Live, func(wanted context.Context, emit func(T) error) (err error) {
			if wanted.Err() != nil {
				return nil
			}
			ctx, cancel := context.WithCancel(wanted)
			defer cancel()
			chain := build(ctx)
			check.NotNil("rxbridge.From", "the result of build", chain != nil)
			if last := previous.Swap(&chain); last != nil && reflect.ValueOf(chain).Comparable() && *last == chain {
				return ErrReused
			}
			items, own := observe(ctx, chain)
			unsent, err = forward(ctx, own, items, emit)
			cancel()
			unsent = append(unsent, takeReady(sched.From(ctx), items)...)
			if wanted.Err() != nil {
				return nil
			}
			return err
		})
	}))
}

// forward emits items until it cannot, and returns the one at which it stopped, if any.
func forward[T any](ctx, own context.Context, items <-chan rxgo.Item, emit func(T) error) ([]rxgo.Item, error) {
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-own.Done():
			return nil, own.Err()
		case item, open := <-items:
			if !open {
				return nil, cmp.Or(ctx.Err(), own.Err())
			}
			v, err := valueOf[T](item)
			if err == nil {
				err = emit(v)
			}
			if err != nil {
				return []rxgo.Item{item}, err
			}
		}
	}
}

func leadingValues[T any](items []rxgo.Item) (values []T) {
	for _, item := range items {
		v, err := valueOf[T](item)
		if err != nil {
			break
		}
		values = append(values, v)
	}
	return values
}

func valueOf[T any](item rxgo.Item) (T, error) {
	v, ok := item.V.(T)
	if item.E != nil || ok || item.V == nil && any(v) == nil {
		return v, item.E
	}
	return v, fmt.Errorf("rxbridge: got an item of type %T, want %v", item.V, reflect.TypeFor[T]())
}

// takeReady cannot wait for the channel to close: rxgo.Range, once cancelled, never closes it.
func takeReady(clock sched.Scheduler, items <-chan rxgo.Item) (taken []rxgo.Item) {
	const maxItems, maxMisses = 1024, 32
	for misses := 0; len(taken) < maxItems && misses < maxMisses; {
		select {
		case item, open := <-items:
			if !open {
				return taken
			}
			taken, misses = append(taken, item), 0
		default:
			misses++
			letOthersRun(clock)
		}
	}
	return taken
}

func letOthersRun(clock sched.Scheduler) {
	runtime.Gosched()
	clock.Rejoin(clock.Ticket())
}
