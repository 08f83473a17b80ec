package retry

import "context"

// Attempt tells a task which try it is.
type Attempt struct {
	Number  int   // 1 at first
	LastErr error // the failure before this attempt; nil at first, and after parking
}

// AttemptFrom returns the attempt, under the nearest policy, that ctx belongs
// to. Outside any retry, its Number is 1. In a hook or a dead letter, it is the
// attempt that has just failed, and LastErr is its error.
func AttemptFrom(ctx context.Context) Attempt {
	if a, ok := ctx.Value(attemptKey{}).(*Attempt); ok {
		return *a
	}
	return Attempt{Number: 1}
}

type attemptKey struct{}

// in returns a context in which AttemptFrom gives a.
func (a Attempt) in(ctx context.Context) context.Context {
	if a.Number == 1 && a.LastErr == nil && ctx.Value(attemptKey{}) == nil {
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
