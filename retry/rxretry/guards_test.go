package rxretry_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reactivex/rxgo/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/rxretry"
	"github.com/rebound-go/rebound/testutil"
)

func TestChainWaitsForAnOpenBreakerAndClosesIt(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		breaker := retry.NewBreaker(retry.BreakerOptions{Cooldown: backoff.Constant(10 * time.Second)})
		var builds atomic.Int32
		var chains []<-chan rxgo.Item
		for range 20 {
			chains = append(chains, rxretry.Retry(h.Context(), twice.WithBreaker(breaker), func(context.Context) chain {
				builds.Add(1)
				if h.Elapsed() < time.Minute {
					return deferred()
				}
				return rxgo.Just(7)()
			}).Observe())
			h.Advance(0)
		}
		h.Advance(59 * time.Second)
		require.True(t, breaker.IsOpen())
		assert.EqualValues(t, 10+5, builds.Load(), "ten to open it, and a probe for each cooldown")
		for _, items := range chains {
			assert.Equal(t, rxgo.Of(7), <-items)
		}
		assert.Equal(t, time.Minute, h.Elapsed())
		assert.False(t, breaker.IsOpen())
	})
}

func TestChainTakesATurnForEachAttempt(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var starts []time.Duration
		p := twice.WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 0.1, Concurrent: 1}))
		item := <-rxretry.Retry(h.Context(), p, func(context.Context) chain {
			starts = append(starts, h.Elapsed())
			return deferred()
		}).Observe()
		assert.ErrorIs(t, item.E, retry.ErrExhausted)
		assert.Equal(t, []time.Duration{0, 10 * time.Second, 20 * time.Second}, starts)
	})
}

func TestSilentChainIsHedgedAndCancelled(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var first context.Context
		items := rxretry.Retry(h.Context(), twice.WithHedge(time.Second, 1), func(ctx context.Context) chain {
			if first != nil {
				return rxgo.Just(7)()
			}
			first = ctx
			return rxgo.Defer([]rxgo.Producer{func(context.Context, chan<- rxgo.Item) { <-ctx.Done() }})
		}).Observe()
		assert.Equal(t, rxgo.Of(7), <-items)
		assert.Equal(t, time.Second, h.Elapsed())
		assert.ErrorIs(t, first.Err(), context.Canceled)
	})
}
