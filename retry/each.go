package retry

import (
	"context"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry/internal/each"
)

// EachOptions configures [Each], [EachBatch] and the consumers. The zero value is one
// worker and no order.
//
// If Key, Size, PolicyFor, Context or the Progress of Parking panics, that item gives
// up, as it does when its handler panics.
type EachOptions[T any] struct {
	// Workers is how many calls of the handler run at once; 0 means 1. As many hooks,
	// dead letters and calls of Park may run beside them.
	Workers int
	// MaxPending limits the items accepted and not yet delivered as a Result. At
	// the limit the source is paused, except that a [Breaker] takes one more item for
	// each probe. 0 means 1,024 or Workers, whichever is more.
	MaxPending int
	// Key, if set, has items with one key run one after another, in order: an item
	// that waits for a retry holds up its own key. The items behind it count toward
	// MaxPending, so a busy key that is stuck pauses the source. "" is a key like any other.
	Key func(T) string
	// DeadLetter, if set, stores each item that gives up, before the next item of its key
	// starts. An error or a panic cancels the other items at once, and ends the stream.
	DeadLetter func(context.Context, T, error) error
	// Stop is the graceful shutdown. Once it is closed the source is drained, as by
	// operators.DrainOn, and the stream completes when the accepted items are done. Do
	// not use the Done of the subscription's own context, which cancels them.
	//
	// After the stop, retries go on for ParkAfter. An item whose wait would end later is
	// parked; if it cannot be, a consumer hands it back to its broker, and Each waits for
	// it. An item that waits for a breaker or for evidence is parked too; if it cannot be, a
	// consumer hands it back, and in Each it gives up with [ErrOpen]. The items of its key that
	// are behind it go the same way. With no DeadLetter to store them, the stream then ends
	// with an error that counts them.
	Stop <-chan struct{}
	// Size, if set, returns an item's bytes. The consumers default to the length of
	// the payload.
	Size func(T) int
	// MaxBytes pauses the source while the pending items hold this much, as Size measures
	// them; 0 means 256 MiB. An item that is larger than the limit is still taken.
	MaxBytes int
	// PolicyFor, if set, replaces the policy for each item: to give each tenant a limiter
	// or a breaker of its own, say. A batch holds only items whose policies have the same
	// breaker, budget and limiter, and runs under the policy of one of them.
	PolicyFor func(T) Policy
	// Context, if set, adds values to the context of the item's handler, hooks, dead
	// letter and parking. The handler of a batch gets them only if the item is alone in it.
	Context func(context.Context, T) context.Context
	// Parking, if set, stores each item whose wait is at least ParkAfter. The item leaves
	// the process, so it does not count toward MaxPending, and later items of its key pass
	// it. If parking fails, it waits in the process, and the policy's logger and the Monitor
	// say why.
	//
	// An open breaker parks nothing before Stop, unless it came from PolicyFor. Then it
	// parks its items once it has been open for ParkAfter, so that one tenant cannot fill
	// MaxPending. A limiter from PolicyFor parks an item that it must hold for that long. While
	// the source is at a limit, such a limiter or budget parks all its items, if it has held
	// them up for that long.
	Parking Parking[T]
	// ParkAfter is the shortest wait that is parked; 0 means 30 s.
	ParkAfter time.Duration
	// Monitor, if set, counts the items in each state.
	Monitor *Monitor
}

// Result is the outcome of one item.
type Result[T, R any] struct {
	Input    T
	Value    R
	Err      error // nil if an attempt succeeded
	Attempts int   // with Progress.Attempts, but without the batches that failed as a whole
}

// Each calls handle for every value of src, and retries each one separately. An item that
// waits holds no worker, and retries take turns with fresh items. An item that gives up,
// or whose handler or policy panics, goes to DeadLetter and gives a Result with Err, and
// the stream goes on.
//
// Results come as items finish, so they are out of order: never commit offsets from them.
// Items cut off by cancellation give no Result, no dead letter and no OnGiveUp.
//
// Items wait for an open [Breaker], and for the tokens of an empty [Budget]. One that
// waits for these or for a worker past [Policy.WithMaxElapsed] gives up.
func Each[T, R any](src observable.Observable[T], p Policy, opts EachOptions[T], handle func(context.Context, T) (R, error)) observable.Observable[Result[T, R]] {
	check.NotNil("retry.Each", "handle", handle != nil)
	return dispatching("retry.Each", src, p, opts, each.Handler[T, R]{One: handle})
}
