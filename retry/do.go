package retry

import (
	"context"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
)

// Do calls task until it succeeds or p gives up. Attempts, hooks and waits are
// all on the caller's goroutine.
//
// As everywhere, count on the task's context only until the task returns. A task
// that returns success has succeeded, even if ctx ended meanwhile. A panic is
// returned as an [*observable.PanicError].
func Do[T any](ctx context.Context, p Policy, task func(context.Context) (T, error)) (T, error) {
	check.NotNil("retry.Do", "ctx", ctx != nil)
	check.NotNil("retry.Do", "task", task != nil)
	s, clock := series{rules: p.rules()}, sched.From(ctx)
	for {
		value, v, ended := turn(ctx, clock, &s, task)
		if ended {
			return value, v.err
		}
		sched.Sleep(ctx, clock, v.delay)
	}
}

// Run is [Do] for a task with no value.
func Run(ctx context.Context, p Policy, task func(context.Context) error) error {
	check.NotNil("retry.Run", "ctx", ctx != nil)
	check.NotNil("retry.Run", "task", task != nil)
	_, err := Do(ctx, p, func(ctx context.Context) (struct{}, error) { return struct{}{}, task(ctx) })
	return err
}

// turn makes one attempt on the calling goroutine, and does all that follows it
// short of the wait.
func turn[T any](ctx context.Context, clock sched.Scheduler, s *series, task func(context.Context) (T, error)) (value T, v verdict, ended bool) {
	var failure error
	if ctx.Err() == nil {
		ticket := clock.Ticket()
		result, err := try(ctx, clock, s, task)
		if clock.Rejoin(ticket); err == nil {
			return result, verdict{}, true
		}
		failure = err
	}
	v = s.follow(ctx, clock, failure)
	return value, v, v.err != nil
}

func try[T any](ctx context.Context, clock sched.Scheduler, s *series, task func(context.Context) (T, error)) (value T, err error) {
	returned := false
	defer func() {
		if !returned {
			err = fault.Recovered(recover())
		}
	}()
	value, err = withTimeout(s.start().in(ctx), clock, s.rules.attemptTimeout, task)
	returned = true
	return value, err
}

// follow decides and runs the hooks. failure is nil if ctx ended before the attempt.
func (s *series) follow(ctx context.Context, clock sched.Scheduler, failure error) (v verdict) {
	if panicked := contain(func() { v = s.decideAndAnnounce(ctx, clock, failure) }); panicked != nil {
		v = verdict{err: panicked}
	}
	if v.err != nil {
		v.err = s.giveUp(ctx, v.err)
	}
	return v
}

func (s *series) decideAndAnnounce(ctx context.Context, clock sched.Scheduler, failure error) verdict {
	if cause := fault.Cause(ctx); cause != nil {
		return verdict{err: fault.WithLast(cause, s.cancelled(ctx, failure))}
	}
	v := s.decide(ctx, clock, failure, forCaller)
	if v.err != nil {
		return v
	}
	if hooks := s.announce(v); hooks != nil {
		began := sched.Now()
		_ = hooks(ctx)
		if ctx.Err() == nil {
			v, _ = s.confirm(ctx, v, began, forCaller)
		}
	}
	return v
}

// giveUp runs the OnGiveUp hooks if anything has failed, and returns the final error.
func (s *series) giveUp(ctx context.Context, err error) error {
	if hooks := s.announce(verdict{err: err}); hooks != nil && s.failures > 0 {
		if panicked := contain(func() { _ = hooks(ctx) }); panicked != nil {
			return fault.WithLast(panicked, err)
		}
	}
	return err
}

// contain calls f, and returns its panic as an error.
func contain(f func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fault.Recovered(value)
		}
	}()
	f()
	return nil
}
