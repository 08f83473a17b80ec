package engine

import "context"

// Call runs f as a task once s is ready, and sends its result to out.
func Call[T any](s *Scope, out Sink[T], f func(context.Context) (T, error)) {
	c := &call[T]{scope: s, out: out, f: f}
	if !s.Drains(Finite) && s.step() {
		c.begin()
	} else {
		Open(s, out, Finite, c.begin)
	}
}

type call[T any] struct {
	scope  *Scope
	out    Sink[T]
	f      func(context.Context) (T, error)
	task   Task
	ctx    Context
	result [1]T
}

func (c *call[T]) begin() {
	c.task.solo = true
	c.scope.StartIn(c.scope.Context(), &c.task, &c.ctx, c)
	c.task.onlyWhileLive, c.task.endsWith = true, Finite
}

// Do implements Work.
func (c *call[T]) Do(ctx context.Context) (err error) {
	c.result[0], err = c.f(ctx)
	return err
}

// Done implements Work.
func (c *call[T]) Done(err error, panicked bool) {
	switch {
	case panicked:
		c.scope.Panic(err)
	case err == nil:
		Emit(c.scope, c.out, Accepted, c.result[:])
	default:
		Finish(c.scope, c.out, Finite, err)
	}
}
