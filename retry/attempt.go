package retry

import (
	"context"
	"time"

	"github.com/rebound-go/rebound/internal/sched"
)

// Attempt tells a task which try it is.
type Attempt struct {
	Number  int   // 1 at first
	LastErr error // the failure before this attempt; nil at first
}

// AttemptFrom returns the attempt, under the nearest policy, that ctx belongs
// to. Outside any retry, its Number is 1.
func AttemptFrom(ctx context.Context) Attempt {
	if a, ok := ctx.Value(attemptKey{}).(*Attempt); ok {
		return *a
	}
	return Attempt{Number: 1}
}

type attemptKey struct{}

// in returns a context in which AttemptFrom gives a.
func (a Attempt) in(ctx context.Context) context.Context {
	if a.LastErr == nil && ctx.Value(attemptKey{}) == nil {
		return ctx
	}
	return &attemptContext{ctx, a}
}

// attemptContext is context.WithValue for an Attempt, in one allocation.
type attemptContext struct {
	context.Context
	attempt Attempt
}

func (c *attemptContext) Value(key any) any {
	if key == (attemptKey{}) {
		return &c.attempt
	}
	return c.Context.Value(key)
}

// withTimeout calls task under the attempt timeout, if there is one.
func withTimeout[T any](ctx context.Context, clock sched.Scheduler, limit time.Duration, task func(context.Context) (T, error)) (T, error) {
	if limit == 0 {
		return task(ctx)
	}
	start := sched.Now()
	timed, cancel := clock.WithTimeout(ctx, limit)
	defer cancel()
	value, err := task(timed)
	// The clock decides, not timed.Err: a socket that was given the same
	// deadline can time out a moment before the context does.
	if err != nil && sched.Now()-start >= limit && ctx.Err() == nil {
		err = &timeoutError{limit, err}
	}
	return value, err
}
