package retry_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

const s = time.Second

var (
	errFlaky = errors.New("flaky")
	errFatal = errors.New("fatal")
)

type task = func(context.Context) (int, error)

// An entry retries one task to its outcome.
type entry func(context.Context, retry.Policy, task) (int, error)

var entries = map[string]entry{
	"Do": retry.Do[int],
	"Async": func(ctx context.Context, p retry.Policy, f task) (int, error) {
		return retry.Async(ctx, p, f).Wait(context.WithoutCancel(ctx))
	},
	"Stream": func(ctx context.Context, p retry.Policy, f task) (int, error) {
		return retry.Stream(observable.FromFunc(f), p).First(ctx)
	},
	"Resume": func(ctx context.Context, p retry.Policy, f task) (int, error) {
		return retry.Resume(p, func(int, bool) observable.Observable[int] { return observable.FromFunc(f) }).First(ctx)
	},
	"Each": func(ctx context.Context, p retry.Policy, f task) (int, error) {
		handle := func(ctx context.Context, _ int) (int, error) { return f(ctx) }
		r, err := retry.Each(observable.Just(0), p, retry.EachOptions[int]{}, handle).First(ctx)
		if err != nil {
			return 0, err
		}
		return r.Value, r.Err
	},
}

// rig runs a script through one entry point, and notes what happens.
type rig struct {
	*testing.T
	h        *testutil.Harness
	ctx      context.Context
	entry    entry
	starts   []time.Duration
	attempts []retry.Attempt
	retries  []retry.Event
	giveUps  []retry.Event
}

func everyEntry(t *testing.T, test func(r *rig), except ...string) {
	for name, e := range entries {
		if slices.Contains(except, name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) { test(&rig{T: t, h: h, ctx: h.Context(), entry: e}) })
		})
	}
}

// run has attempt n do script[n-1]; the last one repeats.
func (r *rig) run(p retry.Policy, script ...task) (int, error) {
	p = p.OnRetry(func(_ context.Context, e retry.Event) { r.retries = append(r.retries, e) }).
		OnGiveUp(func(_ context.Context, e retry.Event) { r.giveUps = append(r.giveUps, e) })
	return r.entry(r.ctx, p, func(ctx context.Context) (int, error) {
		r.starts, r.attempts = append(r.starts, r.h.Elapsed()), append(r.attempts, retry.AttemptFrom(ctx))
		return script[min(len(r.starts), len(script))-1](ctx)
	})
}

func (r *rig) cancelAt(d time.Duration) {
	ctx, cancel := context.WithCancel(r.ctx)
	r.ctx = ctx
	time.AfterFunc(d, cancel)
}

func fail(err error) task { return func(context.Context) (int, error) { return 0, err } }

func succeed(context.Context) (int, error) { return 7, nil }

func hang(ctx context.Context) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

func after(d time.Duration, f task) task {
	return func(ctx context.Context) (int, error) {
		time.Sleep(d)
		return f(ctx)
	}
}

func every(d time.Duration, retries int) retry.Policy {
	return retry.MaxRetries(retries).WithBackoff(backoff.Constant(d))
}

func at(times ...time.Duration) []time.Duration { return times }
