package intake

import (
	"context"
	"errors"
	"slices"

	"github.com/rebound-go/rebound/internal/moves"
	"github.com/rebound-go/rebound/retry"
)

// Unwrapping returns a batch's handler for items that each have a value for handle. It
// moves the items as handle has moved their values, so that an index in a BatchError
// means the same in both.
func Unwrapping[T, V any](valueOf func(T) V, handle func(context.Context, []V) error) func(context.Context, []T) error {
	return func(ctx context.Context, batch []T) error {
		values := make([]V, len(batch))
		for i, item := range batch {
			values[i] = valueOf(item)
		}
		lent := slices.Clone(values)
		err := handle(ctx, lent)
		if _, names := errors.AsType[retry.BatchError](err); !names {
			return err
		}
		before := slices.Clone(batch)
		clear(batch)
		for i, origin := range moves.Origins(values, lent) {
			if origin != moves.Unknown {
				batch[i] = before[origin]
			}
		}
		return err
	}
}
