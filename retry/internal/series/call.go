package series

import (
	"context"

	"github.com/rebound-go/rebound/internal/fault"
)

// Advance takes the steps of a call, on the calling goroutine, up to a wait or the end.
func Advance[T any](ctx context.Context, s *Series, task func(context.Context) (T, error)) (value T, st Step) {
	var failure error
	if ctx.Err() == nil {
		st = s.Admit(ctx)
	}
	if st.Do == Start {
		result, err := TryHere(s.Begin(ctx), s, task)
		if err == nil && s.permits == nil {
			return result, Step{}
		}
		if err == nil {
			value = result
		}
		failure = err
	}
	return value, s.Follow(ctx, st, failure)
}

// Follow goes on from st, which for an attempt has been made, and runs the hooks on the
// calling goroutine.
func (s *Series) Follow(ctx context.Context, st Step, failure error) Step {
	succeeded := st.Do == Start && failure == nil
	if cause := fault.Cause(ctx); cause != nil && !succeeded && st.Err == nil {
		st, _ = s.Cancelled(ctx, cause, failure)
	} else if st.Do == Start {
		st = s.concludeSafely(ctx, failure, false)
	}
	for st.Do == RunHooks {
		h := s.Hooks(st)
		panicked := fault.Contain(func() { _ = h.Run(ctx) })
		if st.Err == nil && panicked == nil && ctx.Err() != nil {
			return Step{Do: Wait} // The next round sees the cancellation.
		}
		st = s.AfterHooks(ctx, h, panicked)
	}
	return st
}
