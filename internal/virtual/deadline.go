package virtual

import (
	"context"
	"errors"
	"time"
)

// WithTimeout implements sched.Scheduler.
func (s *Scheduler) WithTimeout(parent context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	deadline := time.Now().Add(d)
	if earlier, ok := parent.Deadline(); ok && earlier.Before(deadline) {
		return context.WithCancel(parent)
	}
	signal, cancel := context.WithCancelCause(parent)
	timer := s.AfterFunc(d, func() { cancel(context.DeadlineExceeded) })
	return &deadlineContext{parent, signal, deadline}, func() {
		timer.Stop()
		cancel(nil)
	}
}

// deadlineContext takes its values from the parent, not from signal. Otherwise
// children would attach to signal, and report Canceled at the deadline.
type deadlineContext struct {
	context.Context
	signal   context.Context
	deadline time.Time
}

func (c *deadlineContext) Deadline() (time.Time, bool) { return c.deadline, true }

func (c *deadlineContext) Done() <-chan struct{} { return c.signal.Done() }

func (c *deadlineContext) Err() error {
	if errors.Is(context.Cause(c.signal), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return c.signal.Err()
}

// AfterFunc lets children watch c without a goroutine.
func (c *deadlineContext) AfterFunc(f func()) func() bool { return context.AfterFunc(c.signal, f) }
