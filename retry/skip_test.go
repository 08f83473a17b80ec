package retry_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

func observing(p retry.Policy, outcomes *[]error) retry.Policy {
	return p.OnAttempt(func(ctx context.Context, _ retry.Attempt) (context.Context, func(error)) {
		return ctx, func(err error) { *outcomes = append(*outcomes, err) }
	})
}

func TestSkipIsASuccess(t *testing.T) {
	for name, p := range map[string]retry.Policy{
		"plain": every(s, 3), "late": every(s, 3).WithAttemptTimeout(s), "hedged": every(s, 3).WithHedge(time.Hour, 1),
		"behind a breaker": protected(retry.BreakerOptions{}),
	} {
		t.Run(name, func(t *testing.T) {
			everyEntry(t, func(r *rig) {
				skip := after(2*s, func(context.Context) (int, error) { return 5, fmt.Errorf("a duplicate: %w", retry.ErrSkip) })
				var outcomes []error
				for _, p := range []retry.Policy{p, observing(p, &outcomes)} {
					v, err := r.run(p, skip)
					require.NoError(r, err)
					assert.Equal(r, 5, v)
				}
				assert.Len(r, r.starts, 2)
				assert.Equal(r, []error{nil}, outcomes)
			}, "Stream", "Resume")
		})
	}
}

func TestSkipThatIsJoinedIsAFailure(t *testing.T) {
	everyEntry(t, func(r *rig) {
		_, err := r.run(every(s, 1), fail(errors.Join(retry.ErrSkip, errFlaky)))
		assert.ErrorIs(r, err, retry.ErrExhausted)
	})
}

func TestSkipSaysNothingOfTheService(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b := breakerEvery(10*s, retry.BreakerOptions{})
		p := retry.Policy{}.WithBreaker(b)
		_ = callThrough(r.ctx, b, 9, fail(errFlaky))
		_, _ = r.run(p, fail(retry.ErrSkip))
		_ = callThrough(r.ctx, b, 1, fail(errFlaky))
		require.True(r, b.IsOpen(), "it does not end a run of failures")
		r.h.Advance(10 * s)
		_, _ = r.run(p, fail(retry.ErrSkip))
		require.True(r, b.IsOpen())
		_, err := r.run(p, succeed)
		assert.NoError(r, err)
		assert.Equal(r, at(0, 10*s, 10*s), r.starts, "the probe is given back")
	})
}

func TestSkipGivesBackItsTurn(t *testing.T) {
	everyEntry(t, func(r *rig) {
		p := retry.Policy{}.WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 1, Concurrent: 1}))
		for _, f := range []task{succeed, fail(retry.ErrSkip), fail(retry.ErrSkip), succeed, succeed} {
			_, _ = r.run(p, f)
		}
		assert.Equal(r, at(0, s, s, s, 2*s), r.starts)
	})
}

func TestSkipInABatch(t *testing.T) {
	for name, c := range map[string]struct {
		err    error
		failed []int
		takes  time.Duration
	}{
		"the whole":       {retry.ErrSkip, nil, 0},
		"every item":      {retry.BatchError{0: retry.ErrSkip, 1: retry.ErrSkip}, nil, 0},
		"one item":        {retry.BatchError{0: retry.ErrSkip}, nil, s},
		"beside an error": {retry.BatchError{0: retry.ErrSkip, 1: errFatal}, []int{1, 3}, s},
	} {
		inBulk(t, func(b *bulk) {
			var outcomes []error
			p := observing(retry.Policy{}, &outcomes).WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 1}))
			assert.Len(b, b.run(observable.Range(0, 4), p, options{}, 2, func([]int) error { return c.err }), 4, name)
			assert.Equal(b, c.failed, b.dead, name)
			assert.Equal(b, c.takes, b.h.Elapsed(), name)
			assert.Equal(b, c.failed == nil, outcomes[0] == nil, name)
		})
	}
}

func TestSkippedItemsOfABatchAreNoEvidence(t *testing.T) {
	inBulk(t, func(b *bulk) {
		b.run(observable.Range(0, 400), protected(retry.BreakerOptions{}), options{}, 4, func(batch []int) error {
			errs := retry.BatchError{}
			for i, v := range batch {
				errs[i] = []error{retry.ErrSkip, map[bool]error{true: errFlaky}[b.h.Elapsed() < 5*time.Minute]}[v%2]
			}
			return errs
		})
		assert.Empty(b, b.dead)
	})
}

func TestSkipDoesNotCutAStreamShortInSilence(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		src := testutil.Cold(h, testutil.Next(0, 1), testutil.Error[int](0, retry.ErrSkip))
		_, err := retry.Stream(src.Observable(), retry.MaxRetries(0)).ToSlice(h.Context())
		assert.ErrorIs(t, err, retry.ErrSkip)

		_, err = retry.Stream(observable.Fail[int](retry.ErrSkip), retry.Forever().WithRetryOnComplete()).ToSlice(h.Context())
		assert.NoError(t, err, "before a value, it is a completion")
	})
}
