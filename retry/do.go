package retry

import (
	"context"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
)

// Do calls task until it succeeds or p gives up. Attempts, hooks and waits are
// all on the caller's goroutine; only a hedge's copies have goroutines of their own.
//
// The task's context is good only until the task returns. A task that returns success has
// succeeded, even if ctx ended meanwhile. A panic is returned as an
// [*observable.PanicError].
func Do[T any](ctx context.Context, p Policy, task func(context.Context) (T, error)) (T, error) {
	check.NotNil("retry.Do", "ctx", ctx != nil)
	check.NotNil("retry.Do", "task", task != nil)
	s := series{rules: p.rules(), clock: sched.From(ctx)}
	if s.rules.guarded {
		return doGuarded(ctx, &s, task)
	}
	if ctx.Err() != nil {
		return *new(T), fault.Cause(ctx)
	}
	// With no guard to ask, a first attempt that succeeds needs no other step.
	ticket := s.clock.Ticket()
	value, err := try(Attempt{Number: 1}.in(ctx), &s, task)
	s.clock.Rejoin(ticket)
	if err == nil {
		return value, nil
	}
	return finishCall(ctx, &s, nil, s.follow(ctx, step{do: attempt}, err), task)
}

func doGuarded[T any](ctx context.Context, s *series, task func(context.Context) (T, error)) (value T, err error) {
	var first shortcut
	if first.applies(ctx, s) {
		if value, ok := takeShortcut(ctx, s, &first, task); ok {
			return value, nil
		}
	}
	caller := new(sleeper)
	s.join(ctx, caller)
	defer s.passes.leave()
	if first.failure != nil {
		return finishCall(ctx, s, caller, first.rejoin(ctx, s), task)
	}
	value, st := advance(ctx, s, task)
	if st.do == end {
		return value, st.err
	}
	return finishCall(ctx, s, caller, st, task)
}

// finishCall goes on from st, and waits on the calling goroutine.
func finishCall[T any](ctx context.Context, s *series, caller *sleeper, st step, task func(context.Context) (T, error)) (value T, _ error) {
	for st.do != end {
		if st.do == hold {
			caller.sleep(ctx, s.clock, st)
		} else {
			sched.Sleep(ctx, s.clock, st.delay)
		}
		value, st = advance(ctx, s, task)
	}
	return value, st.err
}

// Run is [Do] for a task with no value.
func Run(ctx context.Context, p Policy, task func(context.Context) error) error {
	check.NotNil("retry.Run", "ctx", ctx != nil)
	check.NotNil("retry.Run", "task", task != nil)
	_, err := Do(ctx, p, func(ctx context.Context) (struct{}, error) { return struct{}{}, task(ctx) })
	return err
}

// advance takes the steps of a call, on the calling goroutine, up to a wait or the end.
func advance[T any](ctx context.Context, s *series, task func(context.Context) (T, error)) (value T, st step) {
	var failure error
	if ctx.Err() == nil {
		st = s.admit(ctx)
	}
	if st.do == attempt {
		ticket := s.clock.Ticket()
		result, err := try(s.begin(ctx), s, task)
		s.clock.Rejoin(ticket)
		if err == nil && s.passes == nil {
			return result, step{}
		}
		if err == nil {
			value = result
		}
		failure = err
	}
	return value, s.follow(ctx, st, failure)
}

// follow goes on from st, which for an attempt has been made, and runs the hooks.
func (s *series) follow(ctx context.Context, st step, failure error) step {
	succeeded := st.do == attempt && failure == nil
	if cause := fault.Cause(ctx); cause != nil && !succeeded && st.err == nil {
		st, _ = s.cancelled(ctx, cause, failure)
	} else if st.do == attempt {
		st = s.concludeSafely(ctx, failure, false)
	}
	for st.do == announce {
		a := s.announcement(st)
		panicked := contain(func() { _ = a.run(ctx) })
		if st.err == nil && panicked == nil && ctx.Err() != nil {
			return step{do: wait} // The next round sees the cancellation.
		}
		st = s.announced(ctx, a, panicked)
	}
	return st
}

// sleeper is the waker of a goroutine that waits for a guard. Most never have to, so
// it makes its channel on demand.
type sleeper struct{ woken atomic.Pointer[chan struct{}] }

func (w *sleeper) wake() {
	if woken := w.woken.Load(); woken != nil {
		select {
		case *woken <- struct{}{}:
		default:
		}
	}
}

// sleep returns when it is worth asking the guards again. The first time, that is at
// once, since a wake may have come before the channel did.
func (w *sleeper) sleep(ctx context.Context, clock sched.Scheduler, st step) {
	woken := w.woken.Load()
	if woken == nil {
		w.woken.Store(new(make(chan struct{}, 1)))
		return
	}
	if st.delay < forever {
		defer clock.AfterFunc(st.delay, w.wake).Stop()
	}
	ticket := clock.Ticket()
	select {
	case <-*woken:
	case <-ctx.Done():
	}
	clock.Rejoin(ticket)
}
