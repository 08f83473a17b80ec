package retry

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry/internal/each"
)

// EachBatch is [Each] for a handler that takes up to size items at a time, as a bulk
// insert does. Each item still has its own count, wait, dead letter and Result.
//
// A batch starts when it is full, when maxWait has passed since its first item (0 means
// no limit), or at once if the source is paused or has ended. It holds at most one item
// of each key, and is one call to the policy's breaker and limiter.
//
// The items that a [BatchError] names are retried in later batches. Any other error
// fails the whole batch, and no item gives up for a batch that it shared: the batch is
// split in halves, depth first, until the bad items stand alone. Such an item is then
// retried alone. After an error with an [After] hint, the halves wait for it.
func EachBatch[T any](src observable.Observable[T], p Policy, opts EachOptions[T], size int, maxWait time.Duration, handle func(context.Context, []T) error) observable.Observable[Result[T, struct{}]] {
	return dispatching("retry.EachBatch", src, p, opts, each.Batches("retry.EachBatch", size, maxWait, handle))
}

// BatchError says which items of a batch failed, by their index in it. The others,
// and any whose error is nil, succeeded. It may be wrapped.
//
// The handler may sort or edit its batch: an index names the element that is there when
// the handler returns, which is recognised by the fields that were not edited. If that
// cannot be told, the whole batch fails. So it does if an index is outside the batch, or
// the BatchError is joined with another error.
//
// An empty BatchError is a mistake, and ends the stream. Return nil when no item failed.
type BatchError map[int]error

// Error gives the number of items that failed, and the first one's error.
func (e BatchError) Error() string {
	failed := e.failed()
	if len(failed) == 0 {
		return "a BatchError that names no item"
	}
	return fmt.Sprintf("%d of the batch's items failed; item %d: %v", len(failed), failed[0], e[failed[0]])
}

// Unwrap returns the items' errors, in the order of the batch.
func (e BatchError) Unwrap() (errs []error) {
	for _, i := range e.failed() {
		errs = append(errs, e[i])
	}
	return errs
}

func (e BatchError) failed() []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e)), func(i int) bool { return e[i] == nil })
}
