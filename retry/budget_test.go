package retry_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

func TestOutageDoesNotMultiplyTheLoad(t *testing.T) {
	everyEntry(t, func(r *rig) {
		p := every(ms, 5).WithBudget(retry.NewBudget(retry.BudgetOptions{Burst: 10, Ratio: 0.1, PerSecond: 1e-9}))
		var err error
		for range 1000 {
			_, err = r.run(p, fail(errFlaky))
		}
		assert.Len(r, r.starts, 1109)
		assert.ErrorIs(r, err, retry.ErrBudget)
	}, "Each")
}

func TestBudgetRefillsUpToItsBurst(t *testing.T) {
	everyEntry(t, func(r *rig) {
		p := every(0, 999).WithBudget(retry.NewBudget(retry.BudgetOptions{}))
		for _, c := range []struct {
			rest    time.Duration
			retries int
		}{{0, 100}, {s, 10}, {time.Hour, 100}} {
			r.h.Advance(c.rest)
			r.retries = nil
			_, _ = r.run(p, fail(errFlaky))
			assert.Len(r, r.retries, c.retries)
		}
	}, "Each")
}

func TestItemsGetTokensInOrder(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		p := every(0, 1).WithBudget(retry.NewBudget(retry.BudgetOptions{Burst: 1, Ratio: 1e-15, PerSecond: 500}))
		each := func(values ...int) *testutil.Recorder[int] {
			rec := testutil.Record(h, inputs(retry.Each(observable.FromSlice(values), p, options{}, failing)))
			h.Advance(0)
			return rec
		}
		first, leaver, last := each(1, 2, 3), each(4), each(5)
		leaver.Cancel()
		_, err := retry.Do(h.Context(), p, fail(errFlaky))
		assert.ErrorIs(t, err, retry.ErrBudget, "nobody jumps the line")
		first.Expect("1-2-(3|)")
		last.Expect("------(5|)")
	})
}

func TestFirstAttemptsPayForWaitingItems(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		p := every(0, 1).WithBudget(retry.NewBudget(retry.BudgetOptions{Burst: 1, Ratio: 0.5, PerSecond: 1e-300}))
		_, _ = retry.Do(h.Context(), p, fail(errFlaky))
		rec := testutil.Record(h, inputs(retry.Each(observable.Just(1), p, options{}, failing)))
		h.Advance(time.Hour)
		require.NoError(t, retry.Run(h.Context(), p, func(context.Context) error { return nil }))
		rec.Expect("1h (1|)")
	})
}

func TestItemGivesUpWaitingForAToken(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		p := every(0, 9).WithMaxElapsed(s).WithBudget(retry.NewBudget(retry.BudgetOptions{Burst: 1, PerSecond: 0.001}))
		r, err := retry.Each(observable.Just(1), p, options{}, failing).First(h.Context())
		require.NoError(t, err)
		assert.Equal(t, &retry.Error{Attempts: 2, Elapsed: s, Reason: retry.ErrExhausted, Last: errFlaky}, r.Err)
	})
}

func TestTokenOfARetryThatNeverRanGoesBack(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		p := every(s/2, 1).WithBudget(retry.NewBudget(retry.BudgetOptions{Burst: 1, Ratio: 1e-9, PerSecond: 1e-9}))
		rec := testutil.Record(h, retry.Each(observable.Just(0, 1), p, options{}, func(ctx context.Context, v int) (int, error) {
			if v == 1 {
				return hang(ctx) // so that the retry of 0 is due, and has no worker
			}
			return 0, errFlaky
		}))
		h.Advance(s)
		rec.Cancel()
		h.Advance(0)
		_, err := retry.Do(h.Context(), p, fail(errFlaky))
		assert.ErrorIs(t, err, retry.ErrExhausted)
	})
}
