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
	_, err := try(ctx, &it.series, func(ctx context.Context) (struct{}, error) {
		batch := inputs()
		return struct{}{}, trace(handle(ctx, batch), inputs, batch)
	})
	return err
}

// ReadBatch reads what TryBatch returned, for a batch of the given size. It returns the
// errors of the items that failed, or else the failure of the whole batch. A mistake in
// the handler must end the stream.
func (it *Item) ReadBatch(err error, size int) (named map[int]error, whole guard.Outcome, mistake error) {
	panicked := fault.Contain(func() {
		var ok bool
		switch named, ok = namedIn(err, size); {
		case ok:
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

// traced is a handler's BatchError, with the indexes that the items had before the call.
type traced struct {
	wrapped
	named map[int]error // nil if the items cannot be told, so that the whole batch has failed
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
	origins, items := moves.Origins(before(), after), map[int]error{}
	for i, failure := range named {
		if failure == nil {
			continue
		}
		if origins[i] == moves.Unknown {
			return &traced{wrapped: wrapped{err}}
		}
		items[origins[i]] = failure
	}
	return &traced{wrapped{err}, items, len(items) < len(after)}
}

// namedIn returns the errors of single items that err has, for a batch of the given size.
// It returns false if err fails the batch as a whole.
func namedIn(err error, size int) (_ map[int]error, ok bool) {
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
			return namedIn(inner, size)
		}
	case interface{ Unwrap() []error }:
		if parts := e.Unwrap(); len(parts) == 1 && parts[0] != nil {
			return namedIn(parts[0], size)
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
	named, ok := namedIn(err, size)
	named = maps.Clone(named)
	for i, err := range named {
		if err != nil {
			named[i] = mark(err)
		}
	}
	return named, ok
}
