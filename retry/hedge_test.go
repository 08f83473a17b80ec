package retry_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

// taking does f after d, unless it is cancelled first.
func taking(d time.Duration, f task) task {
	return func(ctx context.Context) (int, error) {
		select {
		case <-time.After(d):
			return f(ctx)
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func TestHedgedAttempt(t *testing.T) {
	lingering := func(ctx context.Context) (int, error) {
		defer time.Sleep(5 * s)
		return hang(ctx)
	}
	for name, c := range map[string]struct {
		extra  int
		copies []task
		starts []time.Duration
		ends   time.Duration
		err    error
	}{
		"quick success":      {2, []task{taking(s, succeed)}, at(0), s, nil},
		"quick failure":      {2, []task{taking(s, fail(errFlaky))}, at(0), s, errFlaky},
		"turned off":         {0, []task{taking(9*s, succeed)}, at(0), 9 * s, nil},
		"the original wins":  {2, []task{taking(9*s, succeed), hang}, at(0, 2*s, 4*s), 9 * s, nil},
		"a copy wins":        {2, []task{hang, taking(s, succeed)}, at(0, 2*s), 3 * s, nil},
		"losers are awaited": {2, []task{lingering, taking(s, succeed)}, at(0, 2*s), 8 * s, nil},
		"one failure":        {2, []task{taking(3*s, fail(errFlaky)), hang, succeed}, at(0, 2*s, 4*s), 4 * s, nil},
		"all fail":           {1, []task{taking(9*s, fail(errFlaky)), fail(errFlaky)}, at(0, 2*s), 9 * s, errFlaky},
		"Permanent":          {2, []task{hang, fail(retry.Permanent(errFlaky))}, at(0, 2*s), 2 * s, errFlaky},
		"rejected by If":     {2, []task{taking(3*s, fail(errFatal)), hang}, at(0, 2*s), 3 * s, errFatal},
	} {
		t.Run(name, func(t *testing.T) {
			everyEntry(t, func(r *rig) {
				_, err := r.run(every(s, 0).If(isFlaky).WithHedge(s, 9).WithHedge(2*s, c.extra), c.copies...)
				assert.ErrorIs(r, err, c.err)
				assert.Equal(r, c.ends, r.h.Elapsed())
				r.h.Advance(time.Minute)
				assert.Equal(r, c.starts, r.starts)
			})
		})
	}
}

func TestPanicOfACopyEndsTheAttempt(t *testing.T) {
	everyEntry(t, func(r *rig) {
		_, err := r.run(every(s, 3).WithHedge(s, 2), hang, func(context.Context) (int, error) { panic("bug") })
		assert.ErrorAs(r, err, new(*observable.PanicError))
		assert.Equal(r, s, r.h.Elapsed())
	})
}

func TestCopiesAreOneAttempt(t *testing.T) {
	everyEntry(t, func(r *rig) {
		observed := 0
		p := every(s, 1).WithHedge(2*s, 1).WithAttemptTimeout(5 * s).OnAttempt(func(ctx context.Context, _ retry.Attempt) (context.Context, func(error)) {
			observed++
			return ctx, nil
		})
		_, err := r.run(p, hang)
		assert.ErrorIs(r, err, retry.ErrExhausted)
		assert.ErrorIs(r, err, context.DeadlineExceeded)
		require.Equal(r, at(0, 2*s, 6*s, 8*s), r.starts)
		assert.Equal(r, []int{1, 2}, []int{r.attempts[1].Number, r.attempts[3].Number})
		assert.Len(r, r.retries, 1)
		assert.Equal(r, 2, observed)
	})
}

func TestCancellationEndsEveryCopy(t *testing.T) {
	everyEntry(t, func(r *rig) {
		r.cancelAt(1500 * ms)
		_, err := r.run(every(s, 3).WithHedge(s, 5), hang)
		assert.ErrorIs(r, err, context.Canceled)
		r.h.Advance(time.Minute)
		assert.Equal(r, at(0, s), r.starts)
	})
}

func TestCopyIsSkippedWithoutATokenOrATurn(t *testing.T) {
	for name, c := range map[string]struct {
		policy func() retry.Policy
		starts []time.Duration
	}{
		"budget": {func() retry.Policy {
			return every(s, 0).WithBudget(retry.NewBudget(retry.BudgetOptions{Burst: 1, Ratio: 1e-9, PerSecond: 1e-9}))
		}, at(0, s)},
		"rate":       {func() retry.Policy { return limitedTo(limits{PerSecond: 0.4}) }, at(0, 3*s)},
		"concurrent": {func() retry.Policy { return limitedTo(limits{Concurrent: 2}) }, at(0, s)},
	} {
		t.Run(name, func(t *testing.T) {
			everyEntry(t, func(r *rig) {
				_, err := r.run(c.policy().WithHedge(s, 4), taking(time.Minute, succeed), hang)
				assert.NoError(r, err)
				assert.Equal(r, c.starts, r.starts)
			})
		})
	}
}

func TestSkippedCopyKeepsNoToken(t *testing.T) {
	everyEntry(t, func(r *rig) {
		budget := retry.NewBudget(retry.BudgetOptions{Burst: 1, Ratio: 1e-9, PerSecond: 1e-9})
		p := limitedTo(limits{Concurrent: 1}).WithBudget(budget).WithMaxRetries(1).WithHedge(s, 2)
		_, err := r.run(p, taking(5*s, fail(errFlaky)), succeed)
		assert.NoError(r, err)
		assert.Equal(r, at(0, 5*s), r.starts)
	})
}

func TestCopyThatHasFailedFreesItsPlace(t *testing.T) {
	everyEntry(t, func(r *rig) {
		_, err := r.run(limitedTo(limits{Concurrent: 2}).WithHedge(s, 2), taking(time.Minute, succeed), fail(errFlaky), succeed)
		assert.NoError(r, err)
		assert.Equal(r, at(0, s, 2*s), r.starts)
	})
}

func TestHintOfAnyCopyIsKept(t *testing.T) {
	hinted, plain := fail(retry.After(errFlaky, time.Minute)), fail(errFlaky)
	for name, copies := range map[string][]task{
		"original, first": {taking(2*s, hinted), taking(2*s, plain), succeed},
		"original, last":  {taking(3*s, hinted), taking(s, plain), succeed},
		"copy, first":     {taking(3*s, plain), taking(s, hinted), succeed},
		"copy, last":      {taking(2*s, plain), taking(2*s, hinted), succeed},
	} {
		t.Run(name, func(t *testing.T) {
			everyEntry(t, func(r *rig) {
				_, err := r.run(every(s, 1).WithHedge(s, 1), copies...)
				require.NoError(r, err)
				assert.Greater(r, r.starts[2], time.Minute)
			})
		})
	}
}

func TestNoCopyStartsAfterAHint(t *testing.T) {
	everyEntry(t, func(r *rig) {
		_, err := r.run(every(s, 0).WithHedge(s, 5), taking(9*s, succeed), fail(retry.After(errFlaky, time.Minute)))
		assert.NoError(r, err)
		assert.Equal(r, at(0, s), r.starts)
	})
}

func TestProbeIsNotHedged(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b := tripped(r.ctx, r.T, breakerEvery(time.Minute, retry.BreakerOptions{}))
		r.h.Advance(time.Minute)
		_, err := r.run(every(s, 0).WithBreaker(b).WithHedge(s, 3), taking(10*s, succeed))
		assert.NoError(r, err)
		assert.Len(r, r.starts, 1)
	})
}

func TestStreamFollowsTheFirstCopyWithAValue(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		slow, quick := testutil.Marbles(h, "------x|"), testutil.Marbles(h, "-a------b|")
		left := []*testutil.Source[string]{slow, quick}
		src := observable.Defer(func() observable.Observable[string] {
			next := left[0]
			left = left[1:]
			return next.Observable()
		})
		testutil.Record(h, retry.Stream(src, every(s, 0).WithHedge(2*ms, 3))).Expect("---a------b|")
		slow.ExpectSubscriptions("^--!")
	})
}

func TestHedgedStreamKeepsOnePlace(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		p := limitedTo(limits{Concurrent: 2})
		testutil.Record(h, retry.Stream(attempts(h, "-", "a"), p.WithHedge(s, 1))).Expect("1s a")
		ctx, cancel := context.WithTimeout(h.Context(), s)
		defer cancel()
		_, err := retry.Do(ctx, p, succeed)
		assert.NoError(t, err)
	})
}

func TestHedgingCutsTheTail(t *testing.T) {
	everyEntry(t, func(r *rig) {
		const calls, usual = 1000, 10 * ms
		random := rand.New(rand.NewPCG(1, 2))
		var made atomic.Int32
		took := make([]time.Duration, calls)
		for i := range took {
			start := r.h.Elapsed()
			_, err := r.entry(r.ctx, every(s, 0).WithHedge(2*usual, 2), func(ctx context.Context) (int, error) {
				made.Add(1)
				if random.IntN(20) == 0 {
					return taking(100*usual, succeed)(ctx)
				}
				return taking(usual, succeed)(ctx)
			})
			require.NoError(r, err)
			took[i] = r.h.Elapsed() - start
		}
		slices.Sort(took)
		median, tail := took[calls/2], took[calls*99/100]
		r.Logf("median %v, 99th percentile %v, %d calls for %d", median, tail, made.Load(), calls)
		assert.Less(r, tail, 5*median)
		assert.Less(r, int(made.Load()), calls*110/100)
	})
}

func TestRefusedCopyDoesNotHideAFailure(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		inner := retry.Policy{}.WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 0.1, MaxWait: s}))
		ctx, cancel := context.WithTimeout(h.Context(), time.Hour)
		defer cancel()
		results, err := retry.Each(observable.Just(0), retry.MaxRetries(0).WithHedge(s, 1), options{}, func(ctx context.Context, _ int) (int, error) {
			return retry.Do(ctx, inner, after(2*s, fail(errFlaky)))
		}).ToSlice(ctx)
		require.NoError(t, err)
		assert.ErrorIs(t, results[0].Err, errFlaky)
	})
}
