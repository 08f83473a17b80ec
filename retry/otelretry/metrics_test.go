package otelretry_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/httpretry"
	"github.com/rebound-go/rebound/retry/otelretry"
	"github.com/rebound-go/rebound/testutil"
)

func TestOutcomeSaysWhyThePolicyGaveUp(t *testing.T) {
	nested := func(ctx context.Context) error {
		return retry.Permanent(retry.Run(ctx, everySecond(0), fail(errFlaky)))
	}
	for name, c := range map[string]struct {
		policy retry.Policy
		task   task
		want   string
	}{
		"at once":            {everySecond(1), succeed, "outcome=succeeded,retried=false"},
		"no retry left":      {everySecond(1), fail(errFlaky), "outcome=exhausted,retried=true"},
		"no time left":       {everySecond(1).WithMaxElapsed(time.Millisecond), fail(errFlaky), "outcome=exhausted,retried=false"},
		"timeouts":           {everySecond(1).WithAttemptTimeout(time.Second), hang, "outcome=exhausted,retried=true"},
		"Permanent":          {everySecond(1), fail(retry.Permanent(errFlaky)), "outcome=permanent,retried=false"},
		"If":                 {everySecond(1).If(func(error) bool { return false }), fail(errFlaky), "outcome=permanent,retried=false"},
		"an inner policy's":  {everySecond(1), nested, "outcome=permanent,retried=false"},
		"a panic in a retry": {everySecond(1), script(fail(errFlaky), explode), "outcome=panic,retried=true"},
	} {
		t.Run(name, func(t *testing.T) {
			everyEntry(t, func(t *testing.T, h *testutil.Harness, s *sdk, run entry) {
				_ = run(h.Context(), s.instrument(c.policy), c.task)
				assert.Equal(t, series{c.want: 1}, s.metric("rebound.outcomes"))
			})
		})
	}
}

func TestOutcomesOfCallsThatCannotWait(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		s := newSDK(t)
		within := func(d time.Duration) context.Context {
			ctx, cancel := context.WithTimeout(h.Context(), d)
			t.Cleanup(cancel)
			return ctx
		}
		p := s.instrument(everySecond(5))
		require.Error(t, retry.Run(within(time.Millisecond), p, fail(errFlaky)))
		require.Error(t, retry.Run(within(time.Minute), p, script(fail(errFlaky), hang)))
		require.Error(t, retry.Run(cancelAfter(h.Context(), time.Millisecond), p, fail(errFlaky)))
		require.ErrorIs(t, retry.Run(h.Context(), p.WithBudget(retry.NewBudget(retry.BudgetOptions{Burst: 1, Ratio: 1e-9, PerSecond: 1e-9})), fail(errFlaky)), retry.ErrBudget)
		assert.Equal(t, series{
			"outcome=deadline,retried=false": 2, "outcome=canceled,retried=false": 1, "outcome=budget_empty,retried=true": 1,
		}, s.metric("rebound.outcomes"))
	})
}

func TestBatchIsOneAttempt(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		s := newSDK(t)
		results, err := retry.EachBatch(observable.Range(0, 5), s.instrument(everySecond(1)), retry.EachOptions[int]{}, 5, 0,
			func(_ context.Context, batch []int) error {
				if len(batch) == 5 {
					return retry.BatchError{1: errFlaky, 2: errFlaky}
				}
				return nil
			}).ToSlice(h.Context())
		require.NoError(t, err)
		require.Len(t, results, 5)
		assert.Equal(t, "error.type=github.com/rebound-go/rebound/retry.BatchError,attempt=1,outcome=failed", s.attempts()[0])
		assert.Equal(t, series{"": 2}, s.metric("rebound.wait.duration"))
	})
}

type declinedError struct{ card string }

func (e declinedError) Error() string { return "declined: " + e.card }

func (declinedError) ErrorType() string { return "declined" }

type brokenError struct{ text string }

func (e *brokenError) Error() string { return e.text }

func TestErrorTypeLooksThroughMarksAndWords(t *testing.T) {
	for want, err := range map[string]error{
		"*fs.PathError":               retry.After(fmt.Errorf("order 7: %w", retry.Permanent(&fs.PathError{Err: errFlaky})), time.Second),
		"503":                         fmt.Errorf("order 7: %w", &httpretry.StatusError{Code: 503}),
		"*httpretry.StatusError":      &httpretry.StatusError{Code: 123456},
		"declined":                    retry.Permanent(declinedError{"4111"}),
		"timeout":                     fmt.Errorf("query: %w", context.DeadlineExceeded),
		"*retry.Error":                &retry.Error{Reason: retry.ErrExhausted, Last: errFlaky},
		"*errors.joinError":           errors.Join(errFlaky, fs.ErrClosed),
		"*otelretry_test.brokenError": (*brokenError)(nil),
	} {
		s := newSDK(t)
		require.Error(t, retry.Run(t.Context(), s.instrument(retry.MaxRetries(0)), fail(err)))
		assert.Equal(t, []string{"error.type=" + want + ",attempt=1,outcome=failed"}, s.attempts())
	}
}

func TestAttributesAreBounded(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		s := newSDK(t)
		require.Error(t, retry.Run(h.Context(), s.instrument(everySecond(299)), func(ctx context.Context) error {
			return fmt.Errorf("request %d failed", retry.AttemptFrom(ctx).Number)
		}))
		kinds := map[string]bool{}
		for _, attributes := range s.attempts() {
			kinds[attributes] = true
		}
		assert.Len(t, kinds, 100)
		assert.Equal(t, series{
			flakyFailure + "outcome=failed,retried=false": 1, flakyFailure + "outcome=failed,retried=true": 299,
		}, s.metric("rebound.attempt.duration"))
		for _, span := range s.ended() {
			assert.Empty(t, span.Events())
		}
	})
}

func TestStatusIsShortAndValidText(t *testing.T) {
	s := newSDK(t)
	require.Error(t, retry.Run(t.Context(), s.instrument(retry.MaxRetries(0)), fail(errors.New("\xff"+strings.Repeat("é", 1<<20)))))
	text := s.ended()[0].Status().Description
	assert.True(t, utf8.ValidString(text))
	assert.Len(t, text, 1024)
}

func TestMistakesPanic(t *testing.T) {
	for want, mistake := range map[string]func(){
		"otelretry.Instrument: name is empty":           func() { otelretry.Instrument(retry.Forever(), "") },
		"otelretry.Observe: m is nil":                   func() { otelretry.Observe(nil, "orders") },
		"otelretry.Observe: name is empty":              func() { otelretry.Observe(new(retry.Monitor), "") },
		"otelretry.WithTracerProvider: provider is nil": func() { otelretry.WithTracerProvider(nil) },
		"otelretry.WithMeterProvider: provider is nil":  func() { otelretry.WithMeterProvider(nil) },
		"otelretry.WithPropagator: propagator is nil":   func() { otelretry.WithPropagator(nil) },
		"otelretry.TraceFromHeaders: headers is nil":    func() { otelretry.TraceFromHeaders[int, map[string][]string](nil) },
		"otelretry.LinkTraces: traceOf is nil":          func() { otelretry.LinkTraces[int](nil, nil) },
	} {
		assert.PanicsWithValue(t, want, mistake)
	}
}
