package series

import (
	"context"
	"errors"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// TryHere makes one attempt at a task on the calling goroutine, and returns a panic as an
// error. Of s, it only sets skipped and reads what does not change, so the series' owner may go on.
//
// A call's goroutine is no task of the engine's. It takes a ticket of its own, so that calls
// which end at one instant of the virtual clock go on in a fixed order.
func TryHere[T any](ctx context.Context, s *Series, task func(context.Context) (T, error)) (value T, err error) {
	returned, ticket := false, uint64(0)
	if s.kind == guard.Call {
		ticket = s.clock.Ticket()
	}
	defer func() {
		if !returned {
			err = fault.Recovered(recover())
		}
		if ticket != 0 {
			s.clock.Rejoin(ticket)
		}
	}()
	if s.rules.callsDirectly() {
		if value, err = task(ctx); err != nil {
			err = s.Unskip(err)
		}
	} else {
		value, err = observed(ctx, s, task)
	}
	returned = true
	return value, err
}

// Unskip takes the error of the running attempt, and turns ErrSkip into a success that the
// guards will not count.
func (s *Series) Unskip(err error) error {
	if s.skipped = err != nil && isSkip(err); s.skipped {
		return nil
	}
	return err
}

// Skipped reports whether it has.
func (s *Series) Skipped() bool { return s.skipped }

// callsDirectly reports whether an attempt at a task is no more than a call of it.
func (r *Rules) callsDirectly() bool {
	return r.OnAttempt == nil && r.AttemptTimeout == 0 && r.Hedge.Copies == 0
}

// observed calls task between the two halves of OnAttempt.
func observed[T any](ctx context.Context, s *Series, task func(context.Context) (T, error)) (value T, err error) {
	if s.rules.OnAttempt == nil {
		return timed(ctx, s, task)
	}
	ctx, done := s.rules.OnAttempt(ctx, AttemptFrom(ctx))
	returned := false
	defer func() {
		if !returned {
			err = fault.Recovered(recover())
		}
		if batch, ok := errors.AsType[*traced](err); ok && batch.harmless {
			done(nil)
		} else {
			done(err)
		}
	}()
	value, err = timed(ctx, s, task)
	returned = true
	return value, err
}

// timed calls task under the attempt timeout, if there is one.
func timed[T any](ctx context.Context, s *Series, task func(context.Context) (T, error)) (T, error) {
	limit := s.rules.AttemptTimeout
	if limit == 0 {
		value, err := hedged(ctx, s, task)
		return value, s.Unskip(err)
	}
	start := sched.Now()
	limited, cancel := s.clock.WithTimeout(ctx, limit)
	defer cancel()
	value, err := hedged(limited, s, task)
	err = s.Unskip(err)
	// The clock decides, not limited.Err: a socket that was given the same
	// deadline can time out a moment before the context does.
	if err != nil && sched.Now()-start >= limit && ctx.Err() == nil {
		err = &TimeoutError{Limit: limit, Err: err}
	}
	return value, err
}

// Observer is a function that OnAttempt was given.
type Observer func(context.Context, Attempt) (context.Context, func(error))

// Then returns an Observer that calls o, if there is one, and then inner. Each gets
// its outcome even if the other panics.
func (o Observer) Then(inner Observer) Observer {
	return func(ctx context.Context, a Attempt) (context.Context, func(error)) {
		outerDone := func(error) {}
		if o != nil {
			ctx, outerDone = o(ctx, a)
		}
		returned := false
		defer func() {
			if !returned {
				outerDone(errObserverPanicked)
			}
		}()
		ctx, done := inner(ctx, a)
		check.NotNil("Policy.OnAttempt", "the context that f returned", ctx != nil)
		returned = true
		return ctx, func(err error) {
			defer outerDone(err)
			if done != nil {
				done(err)
			}
		}
	}
}

const errObserverPanicked = fault.Misuse("retry: a function given to OnAttempt panicked")
