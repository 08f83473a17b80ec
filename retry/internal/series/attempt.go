package series

import "context"

// Attempt is retry.Attempt, which is documented there.
type Attempt struct {
	Number  int
	LastErr error
}

// AttemptFrom is retry.AttemptFrom.
func AttemptFrom(ctx context.Context) Attempt {
	if a, ok := ctx.Value(attemptKey{}).(*Attempt); ok {
		return *a
	}
	return Attempt{Number: 1}
}

type attemptKey struct{}

// In returns a context in which AttemptFrom gives a.
func (a Attempt) In(ctx context.Context) context.Context {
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

// Outside returns ctx without the attempt of any enclosing policy.
func Outside(ctx context.Context) context.Context { return Attempt{Number: 1}.In(ctx) }
