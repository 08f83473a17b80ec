package retry_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

func (l *callLog) startedBy(d time.Duration) int {
	return len(slices.DeleteFunc(slices.Clone(l.times), func(t time.Duration) bool { return t > d }))
}

func TestWaitersStartSlowly(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b, log := retry.NewBreaker(retry.BreakerOptions{}), callLog{h: r.h}
		b.SetPaused(true)
		for i := range 50 {
			r.launch(r.ctx, retry.Policy{}.WithBreaker(b), log.task(i, after(time.Minute, succeed)))
		}
		b.SetPaused(false)
		require.NoError(r, callThrough(r.ctx, b, 1, succeed), "a call does not wait")
		r.h.Advance(2 * time.Minute)
		for second, want := range []int{2, 4, 8, 16, 32, 50} {
			assert.Equal(r, want, log.startedBy(time.Duration(second)*s+999*ms))
		}
	}, callerEntries...)
}

func TestSlowStartLimitsWhatRunsAtOnceAndNotTheRate(t *testing.T) {
	inBulk(t, func(b *bulk) {
		breaker := retry.NewBreaker(retry.BreakerOptions{})
		breaker.SetPaused(true)
		breaker.SetPaused(false)
		_, err := retry.EachBatch(observable.Range(0, 800), retry.Policy{}.WithBreaker(breaker), options{Workers: 8}, 10, 0, func(_ context.Context, batch []int) error {
			assert.Len(b, batch, 10)
			time.Sleep(10 * ms)
			return nil
		}).ToSlice(b.h.Context())
		require.NoError(b, err)
		assert.Equal(b, 400*ms, b.h.Elapsed())
	})
}

func TestPausedBreakerLetsNothingThrough(t *testing.T) {
	everyEntry(t, func(r *rig) {
		var changes []bool
		b := retry.NewBreaker(retry.BreakerOptions{OnChange: func(open bool) { changes = append(changes, open) }})
		p := retry.Policy{}.WithBreaker(b)
		underWay := r.launch(r.ctx, p, after(s, succeed))
		b.SetPaused(true)
		b.SetPaused(true)
		require.NoError(r, underWay())
		time.AfterFunc(3*day, func() { b.SetPaused(false) })
		_, err := r.run(p, succeed)
		r.h.Advance(3 * day)
		assert.Equal(r, errors.Is(err, retry.ErrOpen), len(r.starts) == 0)
		assert.Subset(r, at(3*day+s), r.starts)
		assert.Equal(r, []bool{true, false}, changes)
	})
}

func TestPausedTimeDoesNotCountTowardPatience(t *testing.T) {
	assert.Equal(t, time.Hour+10*time.Minute, firstGiveUp(t, func(*testutil.Harness) observable.Observable[result] {
		p := protected(retry.BreakerOptions{})
		time.AfterFunc(4*time.Minute, func() { p.Breaker().SetPaused(true) })
		time.AfterFunc(64*time.Minute, func() { p.Breaker().SetPaused(false) })
		return retry.Each(endless(1), p, options{}, failing)
	}))
}

// hintOf returns the wait that an outer policy makes after err, which may be up to a tenth more than its hint.
func hintOf(ctx context.Context, err error) (delay time.Duration) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	_, _ = retry.Do(ctx, every(0, 1).OnRetry(func(_ context.Context, e retry.Event) { delay = e.Delay; cancel() }), fail(err))
	return delay
}

func assertHint(t *testing.T, h *testutil.Harness, want time.Duration, err error) {
	t.Helper()
	assert.InDelta(t, want+want/20, hintOf(h.Context(), err), float64(want/20))
}

func TestErrOpenSaysWhenToComeBack(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		b := tripped(h.Context(), t, retry.NewBreaker(retry.BreakerOptions{Cooldown: backoff.Exponential(10*s, 5*time.Minute)}))
		h.Advance(4 * s)
		assertHint(t, h, 6*s, callThrough(h.Context(), b, 1, succeed))
		b.SetPaused(true)
		assertHint(t, h, 5*time.Minute, callThrough(h.Context(), b, 1, succeed))
	})
}

func TestCallFailsAtOnceIfItsTurnIsBeyondMaxWait(t *testing.T) {
	everyEntry(t, func(r *rig) {
		p := retry.Policy{}.WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 0.1, MaxWait: 6 * s}))
		_, _ = r.run(p, succeed)
		_, err := r.run(p, succeed)
		if r.h.Elapsed() > 0 {
			assert.NoError(r, err, "items and streams wait")
			assert.Contains(r, waiterEntries, r.Name()[len(t.Name())+1:])
			return
		}
		assert.ErrorIs(r, err, context.DeadlineExceeded)
		assert.EqualError(r, err, "the limiter has no turn within MaxWait")
		assertHint(r.T, r.h, 10*s, err)
		r.h.Advance(4 * s)
		_, err = r.run(p, succeed)
		assert.NoError(r, err)
		assert.Equal(r, at(0, 10*s), r.starts)
	})
}

func TestCallWaitsForAPlaceNoLongerThanMaxWait(t *testing.T) {
	everyEntry(t, func(r *rig) {
		p := retry.Policy{}.WithLimiter(retry.NewLimiter(retry.LimiterOptions{Concurrent: 1, MaxWait: s}))
		first := r.launch(r.ctx, p, after(time.Minute, succeed))
		_, err := r.run(p, succeed)
		assert.ErrorIs(r, err, context.DeadlineExceeded)
		assert.Equal(r, s, r.h.Elapsed())
		assert.NoError(r, first())
	}, waiterEntries...)
}

func TestRefusalInsideAnAttemptCountsForNoGuardAndNoItem(t *testing.T) {
	for name, refusing := range map[string]func(*rig) retry.Policy{
		"a breaker": func(r *rig) retry.Policy {
			return retry.Policy{}.WithBreaker(tripped(r.ctx, r.T, breakerEvery(time.Minute, retry.BreakerOptions{})))
		},
		"MaxWait": func(r *rig) retry.Policy {
			p := retry.Policy{}.WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 1.0 / 60, MaxWait: s}))
			_, _ = retry.Do(r.ctx, p, succeed)
			return p
		},
	} {
		t.Run(name, func(t *testing.T) {
			everyEntry(t, func(r *rig) {
				inner, b, l := refusing(r), retry.NewBreaker(retry.BreakerOptions{}), retry.NewLimiter(retry.LimiterOptions{})
				_ = callThrough(r.ctx, b, 9, fail(errFlaky))
				wait := r.launch(r.ctx, retry.Policy{}.WithBreaker(b).WithLimiter(l), func(ctx context.Context) (int, error) { return retry.Do(ctx, inner, succeed) })
				assert.False(r, b.IsOpen())
				assert.Zero(r, heldFor(r, l))
				assert.Equal(r, r.Name() == t.Name()+"/Each", wait() == nil)
			})
		})
	}
}

func TestAdaptiveLimitFallsByATenthAndRisesByOne(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		p := retry.Policy{}.WithLimiter(retry.NewLimiter(retry.LimiterOptions{Concurrent: 10, Adaptive: true}))
		calls := func(n int, err error) {
			for range n {
				_, _ = retry.Do(h.Context(), p, fail(err))
			}
		}
		limit := func() int {
			log, start := callLog{h: h}, h.Elapsed()
			_, err := retry.Each(observable.Range(0, 20), p, options{Workers: 20}, func(ctx context.Context, v int) (int, error) {
				return log.task(v, after(s, fail(retry.ErrSkip)))(ctx)
			}).ToSlice(h.Context())
			require.NoError(t, err)
			return log.startedBy(start)
		}
		for _, step := range []struct {
			calls int
			err   error
			want  int
		}{
			{50, nil, 10}, {5, errFlaky, 10}, {1, errDown, 9}, {1, context.DeadlineExceeded, 8}, {7, nil, 8}, {1, nil, 9},
			{100, errDown, 1}, {1, nil, 2}, {2, nil, 3},
		} {
			calls(step.calls, step.err)
			assert.Equal(t, step.want, limit(), "%+v", step)
		}
	})
	testkit.Mistakes(t, map[string]func(){
		"Adaptive needs Concurrent": func() { retry.NewLimiter(retry.LimiterOptions{Adaptive: true}) },
		"MaxWait":                   func() { retry.NewLimiter(retry.LimiterOptions{MaxWait: -1}) },
		"NewBreaker":                func() { new(retry.Breaker).SetPaused(true) },
	})
}

func TestFailingBatchesStayWithinTheirBudget(t *testing.T) {
	inBulk(t, func(b *bulk) {
		calls, p := 0, every(100*ms, 3).WithBudget(retry.NewBudget(retry.BudgetOptions{Ratio: 1e-9}))
		testutil.Record(b.h, retry.EachBatch(observable.Range(0, 5000), p, options{MaxPending: 5000}, 500, 0, func(context.Context, []int) error {
			calls++
			return errFlaky
		}))
		b.h.Advance(11 * s)
		const firstAttempts, burst, perSecond = 10, 100, 10
		assert.LessOrEqual(b, calls, firstAttempts+burst+11*perSecond)
		assert.Greater(b, calls, 200)
	})
}

func TestHalvesThatWaitForTokensStillFindTheBadItem(t *testing.T) {
	inBulk(t, func(b *bulk) {
		p := retry.Policy{}.WithBudget(retry.NewBudget(retry.BudgetOptions{Burst: 1, Ratio: 1e-9, PerSecond: 1}))
		b.run(observable.Range(0, 8), p, options{}, 8, func(batch []int) error { return map[bool]error{true: errFlaky}[slices.Contains(batch, 5)] })
		assert.Equal(b, []int{5}, b.dead)
		assert.Len(b, b.calls, 7)
		assert.Equal(b, 5*s, b.h.Elapsed())
	})
}

func TestHalvesWaitABackoffUntilSomePartSucceeds(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		bad  []int
		want []string
	}{
		"a known error":     {errDown, []int{3}, []string{"[0 1 2 3] 0s", "[0 1] 1s", "[2 3] 1s", "[2] 1s", "[3] 1s"}},
		"both halves fail":  {errFlaky, []int{0, 1, 2}, []string{"[0 1 2 3] 0s", "[0 1] 0s", "[0] 0s", "[1] 0s", "[2 3] 0s", "[2] 1s", "[3] 1s"}},
		"but one succeeded": {errFlaky, []int{0, 2}, []string{"[0 1 2 3] 0s", "[0 1] 0s", "[0] 0s", "[1] 0s", "[2 3] 0s", "[2] 0s", "[3] 0s"}},
	} {
		inBulk(t, func(b *bulk) {
			b.run(observable.Range(0, 4), every(s, 0), options{}, 4, func(batch []int) error {
				return map[bool]error{true: c.err}[slices.ContainsFunc(batch, func(v int) bool { return slices.Contains(c.bad, v) })]
			})
			assert.Equal(b, c.want, b.calls, name)
		})
	}
}

func TestProbeKeepsItsPlaceThroughASlowLimiter(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		log := callLog{h: h}
		p := every(s, 1).WithBreaker(breakerEvery(s, retry.BreakerOptions{})).WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 0.25}))
		testutil.Record(h, retry.Each(observable.Range(0, 30), p, options{}, log.downUntil(day)))
		h.Advance(5 * time.Minute)
		for v := range 30 {
			assert.NotEmpty(t, log.timesOf(v), "untried work goes first")
		}
	})
}

func TestCallThatFailsBeforeMaxWaitRefusesItUsesARetry(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		inner := every(0, 1).WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 1, MaxWait: s / 2}))
		ctx, cancel := context.WithTimeout(h.Context(), time.Minute)
		defer cancel()
		results, err := retry.Each(observable.Just(0), every(2*s, 1), options{}, func(ctx context.Context, _ int) (int, error) {
			return retry.Do(ctx, inner, fail(errFlaky))
		}).ToSlice(ctx)
		require.NoError(t, err)
		assert.ErrorIs(t, results[0].Err, errFlaky)
		assert.Equal(t, 2, results[0].Attempts)
	})
}
