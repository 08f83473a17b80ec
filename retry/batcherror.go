package retry

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rebound-go/rebound/observable"
)

// BatchError says which items of a batch failed, by their index in it. The others,
// and any whose error is nil, succeeded. It may be wrapped. One that is empty, has an
// index outside the batch, or is joined with another error fails the whole batch.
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

// partial marks a BatchError that spares some items. The call has done its work, so it
// wins over a hedge's other copies.
type partial struct{ wrapped }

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
		return e, len(e) > 0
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
