package otelretry_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/trace"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/otelretry"
	"github.com/rebound-go/rebound/testutil"
)

type headers = map[string][]string

type recordHeader struct {
	Key   string
	Value []byte
}

// sender is the span that sent message n, which begins at 1.
func sender(n byte) trace.SpanContext {
	return trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{n}, SpanID: trace.SpanID{n}, TraceFlags: trace.FlagsSampled, Remote: true})
}

func traceparent(n byte) string {
	return fmt.Sprintf("00-%v-%v-01", sender(n).TraceID(), sender(n).SpanID())
}

func itself[T any](v T) T { return v }

func TestTraceIsFoundInEitherFormOfHeaders(t *testing.T) {
	s := newSDK(t)
	fromMap, fromList := otelretry.TraceFromHeaders(itself[headers], s.opts...), otelretry.TraceFromHeaderList(itself[[]recordHeader], s.opts...)
	subscription := trace.ContextWithSpanContext(t.Context(), sender(9))
	for name, c := range map[string]struct {
		list []recordHeader
		want trace.SpanContext
	}{
		"lower case":        {[]recordHeader{{"traceparent", []byte(traceparent(1))}}, sender(1)},
		"as HTTP spells it": {[]recordHeader{{"Traceparent", []byte(traceparent(1))}}, sender(1)},
		"both":              {[]recordHeader{{"Traceparent", []byte(traceparent(2))}, {"traceparent", []byte(traceparent(1))}}, sender(1)},
		"among odd ones":    {[]recordHeader{{"", nil}, {"traceparent", []byte(traceparent(1))}, {"a b\n", []byte{0xff, 0}}}, sender(1)},
		"no headers":        {nil, sender(9)},
		"a damaged one":     {[]recordHeader{{"traceparent", []byte(traceparent(1)[:30])}}, sender(9)},
		"one with no value": {[]recordHeader{{"traceparent", nil}}, sender(9)},
		"a very long one":   {[]recordHeader{{"traceparent", []byte(strings.Repeat("0", 1<<20))}}, sender(9)},
	} {
		t.Run(name, func(t *testing.T) {
			asMap := headers{}
			for _, h := range c.list {
				asMap[h.Key] = []string{string(h.Value)}
			}
			assert.Equal(t, c.want, trace.SpanContextFromContext(fromList(subscription, c.list)))
			assert.Equal(t, c.want, trace.SpanContextFromContext(fromMap(subscription, asMap)))
		})
	}
}

func TestMessagesTraceReachesItsAttemptsAndItsDeadLetter(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		s := newSDK(t)
		var inDeadLetter trace.SpanContext
		opts := retry.EachOptions[headers]{
			Context: otelretry.TraceFromHeaders(itself[headers], s.opts...),
			DeadLetter: func(ctx context.Context, _ headers, _ error) error {
				inDeadLetter = trace.SpanContextFromContext(ctx)
				return nil
			},
		}
		sent := headers{"traceparent": {traceparent(1)}, "baggage": {"tenant=acme", "plan=gold"}}
		err := firstErr(h.Context(), retry.Each(observable.Just(sent), s.instrument(everySecond(1)), opts, handler[headers](func(ctx context.Context) error {
			assert.Equal(t, "acme", baggage.FromContext(ctx).Member("tenant").Value())
			assert.Equal(t, "gold", baggage.FromContext(ctx).Member("plan").Value())
			return errFlaky
		})))
		require.ErrorIs(t, err, retry.ErrExhausted)
		require.Len(t, s.ended(), 2)
		for _, span := range s.ended() {
			assert.Equal(t, sender(1), span.Parent())
		}
		assert.Equal(t, sender(1), inDeadLetter)
	})
}

func TestBatchIsLinkedToItsMessagesTraces(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		s := newSDK(t)
		traceOf := otelretry.TraceFromHeaders(itself[headers], s.opts...)
		sent := observable.Just(headers{"traceparent": {traceparent(1)}}, nil, headers{"traceparent": {traceparent(2)}})
		handle := otelretry.LinkTraces(traceOf, func(_ context.Context, batch []headers) error {
			if len(batch) == 3 {
				return retry.BatchError{2: errFlaky}
			}
			return nil
		})
		_, err := retry.EachBatch(sent, s.instrument(everySecond(1)), retry.EachOptions[headers]{Context: traceOf}, 3, 0, handle).ToSlice(h.Context())
		require.NoError(t, err)

		spans := s.ended()
		require.Len(t, spans, 2)
		var linked []trace.SpanContext
		for _, link := range spans[0].Links() {
			linked = append(linked, link.SpanContext)
		}
		assert.Equal(t, []trace.SpanContext{sender(1), sender(2)}, linked)
		assert.False(t, spans[0].Parent().IsValid())
		assert.Equal(t, sender(2), spans[1].Parent(), "a message that is retried alone is back in its own trace")
	})
}

func TestOfTwoBaggageHeadersTheDocumentedOneCounts(t *testing.T) {
	s := newSDK(t)
	for _, ctx := range []context.Context{
		otelretry.TraceFromHeaderList(itself[[]recordHeader], s.opts...)(t.Context(), []recordHeader{{"baggage", []byte("plan=old")}, {"baggage", []byte("plan=new")}}),
		otelretry.TraceFromHeaders(itself[headers], s.opts...)(t.Context(), headers{"Baggage": {"plan=old"}, "baggage": {"plan=new"}}),
	} {
		assert.Equal(t, "new", baggage.FromContext(ctx).Member("plan").Value())
	}
}
