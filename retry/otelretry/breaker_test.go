package otelretry_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/otelretry"
	"github.com/rebound-go/rebound/testutil"
)

func guarded(b *retry.Breaker) retry.Policy { return retry.MaxRetries(0).WithBreaker(b) }

func newBreaker() *retry.Breaker { return retry.NewBreaker(retry.BreakerOptions{}) }

func trip(ctx context.Context, t *testing.T, p retry.Policy) {
	for range 10 {
		require.Error(t, retry.Run(ctx, p, fail(errFlaky)))
	}
	require.True(t, p.Breaker().IsOpen())
}

func TestBreakerMetrics(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		s := newSDK(t)
		p := s.instrument(guarded(newBreaker()))
		expect := func(open, openings float64) {
			t.Helper()
			assert.Equal(t, series{"": open}, s.metric("rebound.breaker.open"))
			assert.Equal(t, series{"": openings}, s.metric("rebound.breaker.openings"))
		}
		expect(0, 0)
		for range 3 { // No collection sees these.
			trip(h.Context(), t, p)
			h.Advance(time.Minute)
			require.NoError(t, retry.Run(h.Context(), p, succeed))
		}
		expect(0, 3)
		trip(h.Context(), t, p)
		expect(1, 4)
	})
}

func TestOpeningByBatchesIsCounted(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		s := newSDK(t)
		_, err := retry.EachBatch(observable.Range(0, 400), s.instrument(guarded(newBreaker())), retry.EachOptions[int]{Workers: 20}, 10, 0,
			func(context.Context, []int) error {
				time.Sleep(time.Millisecond)
				if h.Elapsed() < 100*time.Millisecond { // No hook runs: the batches fail as a whole, and the first probe succeeds.
					return errFlaky
				}
				return nil
			}).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Equal(t, series{"": 1}, s.metric("rebound.breaker.openings"))
	})
}

func TestRefusedCallLeavesAnEventOnTheCallersSpan(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		s := newSDK(t)
		p := guarded(newBreaker())
		trip(h.Context(), t, p)
		ctx, caller := s.tracers.Tracer("test").Start(h.Context(), "caller")
		require.ErrorIs(t, retry.Run(ctx, s.instrument(p), succeed), retry.ErrOpen)
		caller.End()

		assert.Empty(t, s.attempts())
		events := s.spans.Ended()[0].Events()
		require.Len(t, events, 1)
		assert.Equal(t, "rebound.give_up", events[0].Name)
		assert.Equal(t, "outcome=breaker_open", describe(attribute.NewSet(events[0].Attributes...)))
		assert.Equal(t, series{"outcome=breaker_open,retried=false": 1}, s.metric("rebound.outcomes"))
	})
}

func TestBreakerCountsOnceHoweverOftenItIsInstrumented(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		s, tenants := newSDK(t), []*retry.Breaker{newBreaker(), newBreaker(), newBreaker()}
		opts := retry.EachOptions[int]{PolicyFor: func(v int) retry.Policy { return s.instrument(guarded(tenants[v%3])) }}
		testutil.Record(h, retry.Each(observable.Range(0, 90), retry.Policy{}, opts, func(_ context.Context, v int) (int, error) {
			if v%3 == 0 {
				return v, nil
			}
			return v, errFlaky
		}))
		h.Advance(time.Minute)
		assert.Equal(t, series{"": 2}, s.metric("rebound.breaker.open"))
		assert.Equal(t, series{"": 2}, s.metric("rebound.breaker.openings"))
	})
}

func TestBreakerThatIsGarbageIsForgotten(t *testing.T) {
	s := newSDK(t)
	p := s.instrument(guarded(newBreaker()))
	trip(t.Context(), t, p)
	runtime.GC()
	require.Equal(t, series{"": 1}, s.metric("rebound.breaker.open"))
	runtime.KeepAlive(p)

	assert.Eventually(t, func() bool {
		runtime.GC()
		return len(s.metric("rebound.breaker.open")) == 0
	}, time.Minute, time.Millisecond)
}

func TestPolicyWithoutABreakerHasNoneOfItsMetrics(t *testing.T) {
	s := newSDK(t)
	require.NoError(t, retry.Run(t.Context(), s.instrument(retry.Policy{}), succeed))
	assert.Empty(t, s.metric("rebound.breaker.open"))
}

func TestOpeningsAreExactAmongConcurrentCalls(t *testing.T) {
	var openings atomic.Int64
	b := retry.NewBreaker(retry.BreakerOptions{Cooldown: backoff.Constant(0), OnChange: func(open bool) {
		if open {
			openings.Add(1)
		}
	}})
	s := newSDK(t)
	var callers sync.WaitGroup
	for range 4 {
		p := otelretry.Instrument(guarded(b), "work", otelretry.WithMeterProvider(s.meters), otelretry.WithTracerProvider(noop.NewTracerProvider()))
		callers.Go(func() {
			for openings.Load() < 50 {
				_ = retry.Run(t.Context(), p, func(context.Context) error {
					if b.IsOpen() {
						return nil
					}
					return errFlaky
				})
			}
		})
	}
	callers.Wait()
	assert.Equal(t, series{"": float64(openings.Load())}, s.metric("rebound.breaker.openings"))
}

// tagged is a provider that cannot be compared.
type tagged struct {
	metric.MeterProvider
	tags []string
}

func TestBreakerMayComeAfterInstrumentAndProviderMayBeAnyValue(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		s, b := newSDK(t), newBreaker()
		meters := otelretry.WithMeterProvider(tagged{s.meters, []string{"a"}})
		otelretry.Instrument(retry.Policy{}, "work", meters).WithBreaker(b)
		p := otelretry.Instrument(retry.Policy{}, "work", meters).WithBreaker(b)
		assert.Equal(t, series{"": 0}, s.metric("rebound.breaker.open"))
		trip(h.Context(), t, p)
		assert.Equal(t, series{"": 1}, s.metric("rebound.breaker.open"))
		assert.Equal(t, series{"": 1}, s.metric("rebound.breaker.openings"))
		runtime.KeepAlive(b)
	})
}
