package otelretry_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/httpretry"
	"github.com/rebound-go/rebound/retry/otelretry"
)

// globalSDK is a new SDK that has been made the global one.
func globalSDK(t *testing.T) *sdk {
	s := newSDK(t)
	otel.SetTracerProvider(s.tracers)
	otel.SetMeterProvider(s.meters)
	otel.SetTextMapPropagator(propagation.TraceContext{})
	return s
}

func TestGlobalsAsDocumented(t *testing.T) {
	s, breaker, monitor := globalSDK(t), newBreaker(), new(retry.Monitor)

	policy := otelretry.Instrument(retry.MaxRetries(2).WithBreaker(breaker), "orders")
	stop := otelretry.Observe(monitor, "orders")
	defer stop()

	opts := retry.EachOptions[headers]{Monitor: monitor, Context: otelretry.TraceFromHeaders(itself[headers])}
	handle := func(context.Context, []headers) error { return nil }
	handle = otelretry.LinkTraces(opts.Context, handle)
	require.NoError(t, firstErr(t.Context(), retry.EachBatch(observable.Just(headers{"traceparent": {traceparent(1)}}), policy, opts, 10, 0, handle)))

	require.Len(t, s.spans.Ended(), 1)
	assert.Equal(t, "orders", s.spans.Ended()[0].Name())
	assert.Equal(t, sender(1), s.spans.Ended()[0].Parent())
	assert.Equal(t, series{"name=orders": 0}, s.metric("rebound.breaker.open"))
	assert.Equal(t, 1.0, s.metric("rebound.items.finished")["name=orders,outcome=succeeded"])
}

func TestClientAsDocumented(t *testing.T) {
	s, server := globalSDK(t), httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	policy := otelretry.Instrument(retry.MaxRetries(3), "payments")
	client := &http.Client{Transport: httpretry.NewTransport(otelhttp.NewTransport(http.DefaultTransport), policy)}

	require.EqualError(t, get(t.Context(), client.Transport, server.URL), "HTTP 404 Not Found")
	spans := s.spans.Started()
	require.Len(t, spans, 2)
	assert.Equal(t, spans[0].SpanContext(), spans[1].Parent())
	assert.Equal(t, series{"name=payments,outcome=succeeded,retried=false": 1}, s.metric("rebound.outcomes"))
}
