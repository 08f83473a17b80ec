package retry

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/moves"
	"github.com/rebound-go/rebound/observable"
)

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

const errEmptyBatchError = fault.Misuse("retry: the handler returned an empty BatchError; it must return nil when no item failed")

// traced is a handler's BatchError, with the indexes that the items had before the call.
type traced struct {
	wrapped
	named BatchError // nil if the items cannot be told, so that the whole batch has failed
	// partial says that some items succeeded. The call has done its work, so it wins
	// over a hedge's other copies.
	partial bool
}

// trace follows the items that err names, from where the handler left them to where
// they were. It returns any other error as it is.
func trace[T any](err error, before func() []T, after []T) error {
	named, ok := namedIn(err, len(after))
	switch {
	case err == nil || !ok:
		return err
	case len(named) == 0:
		return errEmptyBatchError
	}
	origins, items := moves.Origins(before(), after), BatchError{}
	for _, i := range named.failed() {
		if origins[i] == moves.Unknown {
			return &traced{wrapped: wrapped{err}}
		}
		items[origins[i]] = named[i]
	}
	return &traced{wrapped{err}, items, len(items) < len(after)}
}

// namedIn returns the errors of single items that err has, for a batch of the given size.
// It returns false if err fails the batch as a whole.
func namedIn(err error, size int) (_ BatchError, ok bool) {
	//nolint:errorlint // This is the unwrapping. A mark around a BatchError is on each of its items.
	switch e := err.(type) {
	case nil:
		return nil, true
	case BatchError:
		for i := range e {
			if i < 0 || i >= size {
				return nil, false
			}
		}
		return e, true
	case *traced:
		return e.named, e.named != nil
	case *permanent:
		return marked(e.error, size, Permanent)
	case *hinted:
		return marked(e.error, size, func(err error) error { return After(err, e.delay) })
	case *timeoutError:
		if e.err != nil {
			return marked(e.err, size, func(err error) error { return &timeoutError{limit: e.limit, err: err} })
		}
	case *observable.PanicError:
	case interface{ Unwrap() error }:
		if inner := e.Unwrap(); inner != nil {
			return namedIn(inner, size)
		}
	case interface{ Unwrap() []error }:
		if parts := e.Unwrap(); len(parts) == 1 && parts[0] != nil {
			return namedIn(parts[0], size)
		}
	}
	return nil, false
}

func marked(err error, size int, mark func(error) error) (_ BatchError, ok bool) {
	named, ok := namedIn(err, size)
	named = maps.Clone(named)
	for i, err := range named {
		if err != nil {
			named[i] = mark(err)
		}
	}
	return named, ok
}
