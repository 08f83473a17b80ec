package observable

import (
	"context"

	"github.com/rebound-go/rebound/internal/engine"
)

// call is one subscription to FromFunc, in a single allocation.
type call[T any] struct {
	scope  *engine.Scope
	out    engine.Sink[T]
	f      func(context.Context) (T, error)
	task   engine.Task
	ctx    engine.Context
	result [1]T
}

func (c *call[T]) begin() {
	c.task.Solo = true
	c.scope.StartIn(c.scope.Context(), &c.task, &c.ctx, c)
	c.task.EndWithDrain(engine.Finite)
}

// Do implements engine.Work.
func (c *call[T]) Do(ctx context.Context) (err error) {
	c.result[0], err = c.f(ctx)
	return err
}

// Done implements engine.Work.
func (c *call[T]) Done(err error, panicked bool) {
	switch {
	case panicked:
		c.scope.Panic(err)
	case c.scope.Stopped():
	case err == nil:
		engine.Emit(c.scope, c.out, engine.Accepted, c.result[:])
	default:
		engine.Finish(c.scope, c.out, engine.Finite, err)
	}
}
