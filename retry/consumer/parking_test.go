package consumer_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

func TestCountAndBackoffGoOnAcrossCrashes(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
		b.Publish("tenant", "fine", "poison")
		var calls journal[time.Duration]
		p := retry.MaxRetries(4).WithBackoff(backoff.Exponential(time.Hour, 24*time.Hour))
		webhooks := consumer.Consume(b.Source(), p, options{Parking: b.Parking(), DeadLetter: b.DeadLetter}, func(_ context.Context, m message) (int, error) {
			if m.Value == "fine" {
				return 0, nil
			}
			calls.add(h.Elapsed())
			return 0, errService
		})
		for range 10 {
			ctx, crash := consumertest.WithCrash(h.Context())
			subscribe(ctx, webhooks)
			h.Advance(101 * time.Minute)
			crash()
		}
		assert.Equal(t, []time.Duration{0, time.Hour, 3 * time.Hour, 7 * time.Hour, 15 * time.Hour}, calls.all())
		letters := b.DeadLetters()
		require.Len(t, letters, 1)
		assert.Equal(t, 5, letters[0].Attempts)
		assert.Equal(t, "offset 1 of partition 0", letters[0].String())
		assert.Empty(t, b.Unfinished())
	})
}

func TestFailedParkingKeepsTheMessageInTheProcess(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
		b.Publish("", "a")
		monitor := new(retry.Monitor)
		_, results := subscribe(h.Context(), consumer.Consume(b.Source(), hourly, options{Parking: b.Parking(), Monitor: monitor}, func(ctx context.Context, m message) (int, error) {
			if retry.AttemptFrom(ctx).Number > 1 {
				return succeed(ctx, m)
			}
			b.SetDown(true)
			return fail(ctx, m)
		}))
		h.Advance(time.Second)
		b.SetDown(false)
		h.Advance(time.Minute)
		assert.EqualError(t, monitor.Snapshot().SourceErr, "offset 0 of partition 0: consumertest: the broker is down")
		assert.Equal(t, 1, monitor.Snapshot().Waiting)
		h.Advance(time.Hour)
		assert.Len(t, results.all(), 1)
		assert.Empty(t, b.Unfinished())
	})
}

func TestParkedMessagesTakeNoRoom(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
		b.Publish("", numbers(2000)...)
		monitor := new(retry.Monitor)
		subscribe(h.Context(), consumer.Consume(b.Source(), hourly, options{MaxPending: 10, Parking: b.Parking(), Monitor: monitor}, fail))
		h.Advance(59 * time.Minute)
		assert.Equal(t, retry.Snapshot{Parked: 2000}, monitor.Snapshot())
		assert.Len(t, b.Unfinished(), 2000)
	})
}

func perTenant(tenants int, policy func() retry.Policy) func(message) retry.Policy {
	policies := map[string]retry.Policy{}
	for i := range tenants {
		policies[fmt.Sprint("tenant", i)] = policy()
	}
	return func(m message) retry.Policy { return policies[m.Key] }
}

func TestDeadTenantHoldsUpNoOther(t *testing.T) {
	length := 24 * time.Hour
	if testing.Short() {
		length = 2 * time.Hour
	}
	onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
		const gap = 5 * time.Minute
		stop := make(chan struct{})
		opts := options{Workers: 8, MaxPending: 10, Key: byKey, Parking: b.Parking(), DeadLetter: b.DeadLetter, Stop: stop}
		opts.PolicyFor = perTenant(100, func() retry.Policy {
			breaker := retry.NewBreaker(retry.BreakerOptions{IsOutage: func(error) bool { return true }})
			return retry.MaxRetries(8).WithBackoff(backoff.Exponential(5*time.Second, 10*time.Hour)).WithBreaker(breaker)
		})
		var delivered atomic.Int64
		sub, _ := subscribe(h.Context(), consumer.Consume(b.Source(), hourly, opts, func(ctx context.Context, m message) (int, error) {
			if m.Key == "tenant7" {
				return fail(ctx, m)
			}
			delivered.Add(1)
			return succeed(ctx, m)
		}))
		for round := 1; h.Elapsed() < length; round++ {
			for tenant := range 100 {
				b.Publish(fmt.Sprint("tenant", tenant), "event")
			}
			h.Advance(time.Second)
			require.EqualValues(t, 99*round, delivered.Load(), "a second after round %d", round)
			h.Advance(gap - time.Second)
		}
		close(stop)
		require.NoError(t, end(sub))
		assert.LessOrEqual(t, h.Elapsed()-length, 30*time.Second)
		assert.Empty(t, b.DeadLetters())
	})
}

func TestSlowTenantDoesNotStopIntake(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
		b.Publish("tenant0", numbers(100)...)
		b.Publish("tenant1", "other")
		opts := options{Workers: 4, Key: func(m message) string { return m.Value }, PolicyFor: perTenant(2, func() retry.Policy {
			return hourly.WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 1}))
		})}
		_, results := subscribe(h.Context(), consumer.Consume(b.Source(), hourly, opts, succeed))
		h.Advance(500 * time.Millisecond)
		assert.Len(t, results.all(), 2)
	})
}
