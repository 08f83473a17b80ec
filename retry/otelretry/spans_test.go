package otelretry_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

const flakyFailure = "error.type=*errors.errorString,"

func TestEachAttemptRunsUnderASpanOfItsOwn(t *testing.T) {
	everyEntry(t, func(t *testing.T, h *testutil.Harness, s *sdk, run entry) {
		ctx, caller := s.tracers.Tracer("test").Start(h.Context(), "caller")
		var seen []trace.SpanContext
		require.NoError(t, run(ctx, s.instrument(everySecond(5)), func(ctx context.Context) error {
			seen = append(seen, trace.SpanContextFromContext(ctx))
			time.Sleep(2 * time.Second)
			return script(fail(errFlaky), fail(errFlaky), succeed)(ctx)
		}))
		caller.End()

		require.Equal(t, []string{
			flakyFailure + "attempt=1,outcome=failed", flakyFailure + "attempt=2,outcome=failed", "attempt=3,outcome=succeeded",
		}, s.attempts())
		failure := sdktrace.Status{Code: codes.Error, Description: "flaky"}
		for i, span := range s.ended() {
			assert.Equal(t, seen[i], span.SpanContext())
			assert.Equal(t, caller.SpanContext(), span.Parent())
			assert.Equal(t, 2*time.Second, span.EndTime().Sub(span.StartTime()))
			assert.Equal(t, []sdktrace.Status{failure, failure, {}}[i], span.Status())
		}
		assert.Equal(t, series{
			flakyFailure + "outcome=failed,retried=false": 1, flakyFailure + "outcome=failed,retried=true": 1, "outcome=succeeded,retried=true": 1,
		}, s.metric("rebound.attempt.duration"))
		assert.Equal(t, 6.0, s.seconds("rebound.attempt.duration"))
		assert.Equal(t, series{"": 2}, s.metric("rebound.wait.duration"))
		assert.Equal(t, 2.0, s.seconds("rebound.wait.duration"))
		assert.Equal(t, series{"outcome=succeeded,retried=true": 1}, s.metric("rebound.outcomes"))
	})
}

func TestSpanEndsHoweverItsAttemptDoes(t *testing.T) {
	const (
		panicked = "error.type=panic,attempt=1,outcome=failed"
		flaky    = flakyFailure + "attempt=1,outcome=failed"
	)
	explodeInHook := func(context.Context, retry.Event) { panic("boom") }
	for name, c := range map[string]struct {
		policy retry.Policy
		task   task
		want   string
	}{
		"cancelled in the attempt": {everySecond(1), hang, "attempt=1,outcome=canceled"},
		"cancelled in the wait":    {everySecond(1).WithBackoff(backoff.Constant(time.Hour)), fail(errFlaky), flaky},
		"cancelled in a hedge":     {everySecond(1).WithHedge(time.Second, 3), hang, "attempt=1,outcome=canceled"},
		"fails as it is cancelled": {everySecond(1), func(ctx context.Context) error { <-ctx.Done(); return errFlaky }, flaky},
		"cancelled from inside":    {everySecond(0), fail(fmt.Errorf("query: %w", context.Canceled)), flaky},
		"timeout":                  {everySecond(0).WithAttemptTimeout(time.Second), hang, "error.type=timeout,attempt=1,outcome=failed"},
		"panic":                    {everySecond(1), explode, panicked},
		"panic in a hedge":         {everySecond(1).WithHedge(time.Second, 1), explode, panicked},
		"panic in If":              {everySecond(1).If(func(error) bool { panic("boom") }), fail(errFlaky), flaky},
		"panic in a hook":          {everySecond(1).OnRetry(explodeInHook), fail(errFlaky), flaky},
	} {
		t.Run(name, func(t *testing.T) {
			everyEntry(t, func(t *testing.T, h *testutil.Harness, s *sdk, run entry) {
				require.Error(t, run(cancelAfter(h.Context(), time.Minute), s.instrument(c.policy), c.task))
				assert.Equal(t, []string{c.want}, s.attempts())
			})
		})
	}
}

func TestSpanEndsWhenALaterOnAttemptPanics(t *testing.T) {
	for name, f := range map[string]func(context.Context, retry.Attempt) (context.Context, func(error)){
		"at the start": func(context.Context, retry.Attempt) (context.Context, func(error)) { panic("boom") },
		"at the end": func(ctx context.Context, _ retry.Attempt) (context.Context, func(error)) {
			return ctx, func(error) { panic("boom") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			everyEntry(t, func(t *testing.T, h *testutil.Harness, s *sdk, run entry) {
				require.ErrorContains(t, run(h.Context(), s.instrument(everySecond(1)).OnAttempt(f), succeed), "boom")
				assert.Len(t, s.ended(), 1)
			})
		})
	}
}

func TestSpanEndsWhenTheTaskExitsItsGoroutine(t *testing.T) {
	everyEntry(t, func(t *testing.T, h *testutil.Harness, s *sdk, run entry) {
		var caller sync.WaitGroup
		caller.Go(func() {
			_ = run(h.Context(), s.instrument(everySecond(1)), func(context.Context) error {
				runtime.Goexit()
				return nil
			})
		})
		caller.Wait()
		assert.Equal(t, []string{"error.type=panic,attempt=1,outcome=failed"}, s.attempts())
	})
}

func TestCancellationWithACauseIsNoError(t *testing.T) {
	everyEntry(t, func(t *testing.T, h *testutil.Harness, s *sdk, run entry) {
		ctx, cancel := context.WithCancelCause(h.Context())
		time.AfterFunc(time.Second, func() { cancel(errors.New("a deploy")) })
		require.Error(t, run(ctx, s.instrument(everySecond(1)), func(ctx context.Context) error {
			<-ctx.Done()
			return context.Cause(ctx)
		}))
		require.Equal(t, []string{"attempt=1,outcome=canceled"}, s.attempts())
		assert.Zero(t, s.ended()[0].Status())
	})
}

func TestHedgedCopiesShareTheirAttemptsSpan(t *testing.T) {
	everyEntry(t, func(t *testing.T, h *testutil.Harness, s *sdk, run entry) {
		var copies atomic.Int32
		require.NoError(t, run(h.Context(), s.instrument(everySecond(1).WithHedge(time.Second, 2)), func(ctx context.Context) error {
			ctx, span := s.tracers.Tracer("test").Start(ctx, "copy")
			defer span.End()
			if copies.Add(1) < 3 {
				return hang(ctx)
			}
			return nil
		}))
		require.Equal(t, []string{"attempt=1,outcome=succeeded"}, s.attempts())
		require.Len(t, s.spans.Ended(), 4)
		for _, span := range s.spans.Ended()[:3] {
			assert.Equal(t, s.ended()[0].SpanContext(), span.Parent())
		}
	})
}

func TestStreamThatItsConsumerLeavesIsNoFailure(t *testing.T) {
	for leaveAt, want := range map[time.Duration]string{time.Second: "canceled", time.Hour: "succeeded"} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			s := newSDK(t)
			feed := retry.Stream(observable.Interval(time.Minute), s.instrument(everySecond(1)))
			_, err := operators.TakeUntil(feed, observable.Timer(leaveAt)).ToSlice(h.Context())
			require.NoError(t, err)
			assert.Equal(t, []string{"attempt=1,outcome=" + want}, s.attempts())
		})
	}
}

func TestEverySpanEndsInABusyConsumer(t *testing.T) {
	var calls atomic.Uint64
	testutil.Explore(t, 20, func(t *testing.T, h *testutil.Harness) {
		s, b := newSDK(t), consumertest.NewLog[int](consumertest.LogOptions{Partitions: 4})
		b.Publish("", make([]int, 60)...)
		p := everySecond(2).WithHedge(time.Second, 2).WithAttemptTimeout(5 * time.Second).
			WithBreaker(retry.NewBreaker(retry.BreakerOptions{})).WithLimiter(retry.NewLimiter(retry.LimiterOptions{Concurrent: 6}))
		results := consumer.Consume(b.Source(), s.instrument(p), retry.EachOptions[message]{Workers: 4, DeadLetter: b.DeadLetter},
			handler[message](func(ctx context.Context) error {
				draw := rand.New(rand.NewPCG(1, calls.Add(1)))
				time.Sleep(time.Duration(draw.IntN(4)) * 500 * time.Millisecond)
				return []task{succeed, succeed, fail(errFlaky), hang, explode}[draw.IntN(5)](ctx)
			}))
		sub := results.Subscribe(cancelAfter(h.Context(), 15*time.Second), func(retry.Result[message, int]) {})
		h.Advance(5 * time.Second)
		b.Rebalance()
		<-sub.Done()
		assert.Greater(t, len(s.ended()), 10)
	})
}

func TestSpanHasOnlyAURLsSchemeAndHost(t *testing.T) {
	s := newSDK(t)
	require.Error(t, retry.Run(t.Context(), s.instrument(retry.Policy{}), fail(&url.Error{Op: "Get", URL: "https://pay.example/?token=secret", Err: errFlaky})))
	assert.Equal(t, `Get "https://pay.example": `+errFlaky.Error(), s.ended()[0].Status().Description)
}
