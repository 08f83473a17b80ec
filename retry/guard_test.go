package retry_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

func isPanic(err error) bool { return errors.As(err, new(*observable.PanicError)) }

// brittle returns a breaker whose Cooldown panics from the given round on.
func brittle(from int) *retry.Breaker {
	return retry.NewBreaker(retry.BreakerOptions{Cooldown: func(step backoff.Step) time.Duration {
		if step.Retry >= from {
			panic("bug")
		}
		return s
	}})
}

func TestPanicInCooldownEndsOnlyTheWorkThatAsked(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b, l := tripped(r.ctx, r.T, brittle(2)), retry.NewLimiter(retry.LimiterOptions{Concurrent: 1})
		p := retry.Policy{}.WithBreaker(b).WithLimiter(l)
		r.h.Advance(s)
		_, err := r.run(p, succeed)
		assert.True(r, isPanic(err), err)
		assert.Empty(r, r.starts)
		assert.Len(r, r.giveUps, 1)
		_, err = retry.Do(r.ctx, retry.Policy{}.WithLimiter(l), succeed)
		assert.NoError(r, err)
	})
}

func TestPanicInCooldownCostsOneItemInEachCooldown(t *testing.T) {
	for _, size := range []int{1, 5} {
		inBulk(t, func(b *bulk) {
			l := retry.NewLimiter(retry.LimiterOptions{Concurrent: 1})
			ctx, cancel := context.WithTimeout(b.h.Context(), 10*s)
			defer cancel()
			results, err := retry.EachBatch(observable.Range(0, 500), every(s, 9).WithBreaker(brittle(1)).WithLimiter(l), options{}, size, 0,
				func(context.Context, []int) error { return errFlaky }).ToSlice(ctx)
			require.ErrorIs(b, err, context.DeadlineExceeded)
			require.Len(b, results, 4, "at the opening, and after about 1, 3 and 7 s")
			for _, r := range results {
				assert.True(b, isPanic(r.Err), r.Err)
			}
			_, err = retry.Do(b.h.Context(), retry.Policy{}.WithLimiter(l), succeed)
			assert.NoError(b, err)
		})
	}
}

// moody is an error whose Timeout panics.
type moody struct{ error }

func (moody) Timeout() bool { panic("bug") }

func TestPanicInACopysErrorIsContained(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var calls atomic.Int32
		_, err := retry.Do(h.Context(), retry.Policy{}.WithHedge(s, 1), func(ctx context.Context) (int, error) {
			if calls.Add(1) == 1 {
				return after(2*s, fail(errFlaky))(ctx)
			}
			return after(2*s, fail(moody{errFlaky}))(ctx)
		})
		assert.True(t, isPanic(err), err)
	})
}

// heldFor returns how long a call has to wait for the limiter.
func heldFor(r *rig, l *retry.Limiter) time.Duration {
	start := r.h.Elapsed()
	_, err := retry.Do(r.h.Context(), retry.Policy{}.WithLimiter(l), succeed)
	require.NoError(r, err)
	return r.h.Elapsed() - start
}

func TestLimiterHoldsForTheHintOfAnAttemptThatItsCopyOutlives(t *testing.T) {
	everyEntry(t, func(r *rig) {
		l := retry.NewLimiter(retry.LimiterOptions{})
		_, err := r.run(retry.Policy{}.WithLimiter(l).WithHedge(s, 1), after(2*s, fail(retry.After(errFlaky, time.Minute))), after(2*s, succeed))
		require.NoError(r, err)
		assert.Equal(r, time.Minute-s, heldFor(r, l))
	})
}

func TestLimiterHoldsForAHintThatComesWithACancellation(t *testing.T) {
	everyEntry(t, func(r *rig) {
		l := retry.NewLimiter(retry.LimiterOptions{})
		r.cancelAt(s)
		_, err := r.run(retry.Policy{}.WithLimiter(l), after(2*s, fail(retry.After(errFlaky, time.Minute))))
		require.ErrorIs(r, err, context.Canceled)
		assert.Equal(r, time.Minute, heldFor(r, l))
	})
}

// tardy is a scheduler whose timers are late, as real ones are.
type tardy struct{ sched.Scheduler }

func (c tardy) AfterFunc(d time.Duration, f func()) sched.Timer {
	return c.Scheduler.AfterFunc(d+ms, f)
}

func TestLateTimersDoNotSlowARate(t *testing.T) {
	limited := func(concurrent int) retry.Policy {
		return every(0, 1).WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 10_000, Concurrent: concurrent}))
	}
	budgeted := every(0, 1).WithBudget(retry.NewBudget(retry.BudgetOptions{Burst: 1, Ratio: 1e-9, PerSecond: 5000}))
	for name, p := range map[string]retry.Policy{"rate": limited(0), "many at once": limited(64), "one at once": limited(1), "budget": budgeted} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			_, err := retry.Each(observable.Range(0, 500), p, options{Workers: 8}, failing).ToSlice(sched.With(h.Context(), tardy{sched.From(h.Context())}))
			require.NoError(t, err)
			assert.InDelta(t, 100*ms, h.Elapsed(), float64(2*ms), name)
		})
	}
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		ctx, p := sched.With(h.Context(), tardy{sched.From(h.Context())}), limited(0)
		for range 1000 {
			_, _ = retry.Do(ctx, p, succeed)
		}
		assert.InDelta(t, 100*ms, h.Elapsed(), float64(2*ms), "one caller")
	})
}

func TestGuardsStartAfreshOnANewClock(t *testing.T) {
	for _, start := range []time.Duration{0, time.Hour} {
		for name, entry := range entries {
			b := breakerEvery(time.Hour, retry.BreakerOptions{})
			p := every(0, 1).WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 0.001, Burst: 2})).
				WithBudget(retry.NewBudget(retry.BudgetOptions{Burst: 1, Ratio: 1e-9, PerSecond: 1e-9}))
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				h.Advance(start)
				_, _ = retry.Do(h.Context(), p, fail(errFlaky))
				tripped(h.Context(), t, b)
			})
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				_, err := entry(h.Context(), retry.Policy{}.WithBreaker(b), succeed)
				require.NoError(t, err, name)
				_, err = entry(h.Context(), p, fail(errFlaky))
				require.ErrorIs(t, err, retry.ErrExhausted, name)
				assert.Zero(t, h.Elapsed(), name)
			})
		}
	}
}
