package retry

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/breaker"
	"github.com/rebound-go/rebound/retry/internal/guard"
	"github.com/rebound-go/rebound/retry/internal/series"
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
	s := series.New(p.rules(), sched.From(ctx), guard.Call)
	if s.Rules().Guarded() {
		return doGuarded(ctx, &s, task)
	}
	if ctx.Err() != nil {
		return *new(T), fault.Cause(ctx)
	}
	// With no guard to ask, a first attempt that succeeds needs no other step.
	value, err := series.TryHere(series.Outside(ctx), &s, task)
	if err == nil {
		return value, nil
	}
	return finishCall(ctx, &s, nil, s.Follow(ctx, series.Step{Do: series.Start}, err), task)
}

func doGuarded[T any](ctx context.Context, s *series.Series, task func(context.Context) (T, error)) (value T, failure error) {
	var first breaker.FirstTry
	if inside, ok := beginFirstTry(ctx, s.Rules(), &first); ok {
		defer first.End()
		if value, failure = series.TryHere(inside, s, task); failure == nil {
			first.Succeed()
			return value, nil
		}
		first.End()
	}
	caller := new(sleeper)
	s.Join(ctx, caller)
	defer s.Permits().Leave()
	if failure != nil {
		first.HandOver(s.Permits().At(guard.BreakerPlace))
		return finishCall(ctx, s, caller, s.Follow(ctx, series.Step{Do: series.Start}, failure), task)
	}
	value, st := series.Advance(ctx, s, task)
	if st.Do == series.End {
		return value, st.Err
	}
	return finishCall(ctx, s, caller, st, task)
}

// beginFirstTry spares a call its permits, if its only guard is a closed breaker.
func beginFirstTry(ctx context.Context, r *series.Rules, first *breaker.FirstTry) (_ context.Context, ok bool) {
	guards := r.Guards()
	b, ok := guards[guard.BreakerPlace].(*breaker.Breaker)
	if !ok || guards[guard.BudgetPlace] != nil || guards[guard.LimiterPlace] != nil || r.Hedge.Copies > 0 || ctx.Err() != nil {
		return nil, false
	}
	return first.Begin(series.Outside(ctx), b, r.Logger())
}

// finishCall goes on from st, and waits on the calling goroutine.
func finishCall[T any](ctx context.Context, s *series.Series, caller *sleeper, st series.Step, task func(context.Context) (T, error)) (value T, _ error) {
	for st.Do != series.End {
		if st.Do == series.Hold {
			caller.sleep(ctx, s.Clock(), st.Delay)
		} else {
			sched.Sleep(ctx, s.Clock(), st.Delay)
		}
		value, st = series.Advance(ctx, s, task)
	}
	return value, st.Err
}

// Run is [Do] for a task with no value.
func Run(ctx context.Context, p Policy, task func(context.Context) error) error {
	check.NotNil("retry.Run", "ctx", ctx != nil)
	check.NotNil("retry.Run", "task", task != nil)
	_, err := Do(ctx, p, func(ctx context.Context) (struct{}, error) { return struct{}{}, task(ctx) })
	return err
}

// sleeper is the waker of a goroutine that waits for a guard. Most never have to, so
// it makes its channel on demand.
type sleeper struct{ woken atomic.Pointer[chan struct{}] }

func (w *sleeper) Wake() {
	if woken := w.woken.Load(); woken != nil {
		select {
		case *woken <- struct{}{}:
		default:
		}
	}
}

// sleep returns when it is worth asking the guards again. The first time, that is at
// once, since a wake may have come before the channel did.
func (w *sleeper) sleep(ctx context.Context, clock sched.Scheduler, atMost time.Duration) {
	woken := w.woken.Load()
	if woken == nil {
		w.woken.Store(new(make(chan struct{}, 1)))
		return
	}
	if atMost < guard.Forever {
		defer clock.AfterFunc(atMost, w.Wake).Stop()
	}
	ticket := clock.Ticket()
	select {
	case <-*woken:
	case <-ctx.Done():
	}
	clock.Rejoin(ticket)
}
