package series

import (
	"context"
	"errors"
	"maps"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/moves"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

const errEmptyBatchError = fault.Misuse("retry: the handler returned an empty BatchError; it must return nil when no item failed")

// TryBatch is [Try] for the batch that it leads. inputs returns a new slice at each call.
func TryBatch[T any](ctx context.Context, it *Item, handle func(context.Context, []T) error, inputs func() []T) error {
	_, err := TryHere(ctx, &it.series, func(ctx context.Context) (struct{}, error) {
		batch := inputs()
		return struct{}{}, trace(handle(ctx, batch), inputs, batch)
	})
	return err
}

// ReadBatch reads what TryBatch returned for the items of a batch, which it leads. It returns
// the errors of those that failed, or else the failure of the whole batch, which may also
// be skipped. A mistake in the handler must end the stream.
func (it *Item) ReadBatch(err error, size int, member func(int) *Item) (named map[int]error, whole guard.Outcome, mistake error) {
	panicked := fault.Contain(func() {
		var ok bool
		switch named, ok = NamedIn(err, size); {
		case ok:
			named, whole.Skipped = it.takeSkips(named, size, member)
		case errors.Is(err, errEmptyBatchError):
			whole.Err, mistake = err, errEmptyBatchError
		case size == 1:
			whole.Err = err
		default:
			whole = it.series.rules.Judge(err).Outcome
		}
	})
	if panicked != nil {
		return nil, guard.Outcome{Err: panicked, Fault: guard.Bug}, nil
	}
	return named, whole, mistake
}

// takeSkips marks the members that were skipped, and returns the errors of the others.
func (it *Item) takeSkips(named map[int]error, size int, member func(int) *Item) (failed map[int]error, all bool) {
	if len(named) == 0 && !it.series.skipped {
		return nil, false
	}
	whole, all, failed := it.series.skipped, true, map[int]error{}
	for i := range size {
		s := &member(i).series
		if err := s.Unskip(named[i]); err != nil {
			failed[i] = err
		}
		s.skipped = s.skipped || whole
		all = all && s.skipped
	}
	return failed, all
}

// traced is a handler's BatchError, with the indexes that the items had before the call.
type traced struct {
	wrapped
	named map[int]error // nil if the items cannot be told, so that the whole batch has failed
	// partial says that some items succeeded. The call has done its work, so it wins
	// over a hedge's other copies.
	partial bool
	// harmless says that none failed, though some may have been skipped.
	harmless bool
}

// trace follows the items that err names, from where the handler left them to where
// they were. It returns any other error as it is.
func trace[T any](err error, before func() []T, after []T) error {
	named, ok := NamedIn(err, len(after))
	switch {
	case err == nil || !ok:
		return err
	case len(named) == 0:
		return errEmptyBatchError
	}
	origins, items, failed := moves.Origins(before(), after), map[int]error{}, 0
	for i, failure := range named {
		if failure == nil {
			continue
		}
		if origins[i] == moves.Unknown {
			return &traced{wrapped: wrapped{err}}
		}
		items[origins[i]] = failure
		if !isSkip(failure) {
			failed++
		}
	}
	return &traced{wrapped{err}, items, failed < len(after), failed == 0}
}

// NamedIn returns the errors of single items that err has, for a batch of the given size.
// It returns false if err fails the batch as a whole.
func NamedIn(err error, size int) (_ map[int]error, ok bool) {
	if named, ok := Public.Named(err); ok {
		return named, fits(named, size)
	}
	//nolint:errorlint // This is the unwrapping. A mark around a BatchError is on each of its items.
	switch e := err.(type) {
	case nil:
		return nil, true
	case *traced:
		return e.named, e.named != nil
	case *permanent:
		return marked(e.error, size, Permanent)
	case *hinted:
		return marked(e.error, size, func(err error) error { return After(err, e.delay) })
	case *TimeoutError:
		if e.Err != nil {
			return marked(e.Err, size, func(err error) error { return &TimeoutError{Limit: e.Limit, Err: err} })
		}
	case *fault.PanicError:
	case interface{ Unwrap() error }:
		if inner := e.Unwrap(); inner != nil {
			return NamedIn(inner, size)
		}
	case interface{ Unwrap() []error }:
		if parts := e.Unwrap(); len(parts) == 1 && parts[0] != nil {
			return NamedIn(parts[0], size)
		}
	}
	return nil, false
}

func fits(named map[int]error, size int) bool {
	for i := range named {
		if i < 0 || i >= size {
			return false
		}
	}
	return true
}

func marked(err error, size int, mark func(error) error) (_ map[int]error, ok bool) {
	named, ok := NamedIn(err, size)
	named = maps.Clone(named)
	for i, err := range named {
		if err != nil {
			named[i] = mark(err)
		}
	}
	return named, ok
}
