package docs_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

var errUnavailable = errors.New("unavailable")

// downUntil returns the health check of a service that comes up at that time.
func downUntil(h *testutil.Harness, up time.Duration) func(context.Context) error {
	return func(context.Context) error {
		if h.Elapsed() < up {
			return errUnavailable
		}
		return nil
	}
}

func TestOnlyPoisonGivesUpInAnOutage(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		orders, ping := observable.Range(0, 100), downUntil(h, 5*time.Minute)
		ship := func(ctx context.Context, order int) (string, error) {
			if ping(ctx) != nil || order == 50 {
				return "", errUnavailable
			}
			return "shipped", nil
		}

		breaker := retry.NewBreaker(retry.BreakerOptions{Check: ping})
		policy := retry.MaxRetries(2).WithBreaker(breaker)
		results := retry.Each(orders, policy, retry.EachOptions[int]{Workers: 32}, ship)

		require.NoError(t, results.ForEach(h.Context(), func(r retry.Result[int, string]) error {
			assert.Equal(t, r.Input == 50, r.Err != nil, r.Input)
			return nil
		}))
	})
}

func TestOnlyTheNamedErrorOpensTheBreaker(t *testing.T) {
	breaker := retry.NewBreaker(retry.BreakerOptions{
		IsOutage: func(err error) bool { return errors.Is(err, errUnavailable) },
	})

	for _, failure := range []error{errors.New("no such order"), errUnavailable} {
		assert.False(t, breaker.IsOpen())
		for range 10 {
			_ = retry.Run(t.Context(), retry.MaxRetries(0).WithBreaker(breaker), func(context.Context) error { return failure })
		}
	}
	assert.True(t, breaker.IsOpen())
}

func TestLimitedPolicy(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		limiter := retry.NewLimiter(retry.LimiterOptions{PerSecond: 10, Concurrent: 4})
		policy := retry.MaxRetries(2).WithLimiter(limiter)

		for range 11 {
			require.NoError(t, retry.Run(h.Context(), policy, func(context.Context) error { return nil }))
		}
		assert.Equal(t, time.Second, h.Elapsed())
	})
}

func TestHedgedPolicy(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		policy := retry.MaxRetries(2).WithHedge(20*time.Millisecond, 2)

		require.NoError(t, retry.Run(h.Context(), policy, func(ctx context.Context) error {
			if h.Elapsed() < 40*time.Millisecond {
				<-ctx.Done()
			}
			return ctx.Err()
		}))
		assert.Equal(t, 40*time.Millisecond, h.Elapsed())
	})
}
