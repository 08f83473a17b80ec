package brokertest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/otelretry"
)

const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

// broker has one message, whose header is traceparent.
type broker[M any] struct {
	consume func(retry.Policy, retry.EachOptions[M], func(context.Context, M) (int, error)) observable.Observable[retry.Result[M, int]]
	opts    retry.EachOptions[M]
	replay  func(context.Context) error
}

func patient(t *testing.T) context.Context {
	otel.SetTextMapPropagator(propagation.TraceContext{})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// follow has the message parked, dead-lettered and replayed, each time by a new
// subscription, and expects all its attempts under the span that sent it.
func follow[M any](ctx context.Context, t *testing.T, b broker[M]) {
	spans, monitor := tracetest.NewSpanRecorder(), new(retry.Monitor)
	p := otelretry.Instrument(retry.MaxRetries(1).WithBackoff(backoff.Constant(300*time.Millisecond)), "orders",
		otelretry.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))))
	b.opts.Monitor, b.opts.ParkAfter = monitor, time.Millisecond
	fail := func(context.Context, M) (int, error) { return 0, errors.New("burnt") }

	stop, stopping := make(chan struct{}), b.opts
	stopping.Stop = stop
	parking := p.OnRetry(func(context.Context, retry.Event) { close(stop) })
	results, err := b.consume(parking, stopping, fail).ToSlice(ctx)
	require.NoError(t, err)
	require.Empty(t, results)
	require.EqualValues(t, 1, monitor.Snapshot().Parked)

	result, err := b.consume(p, b.opts, fail).First(ctx)
	require.NoError(t, err)
	require.ErrorIs(t, result.Err, retry.ErrExhausted)

	require.NoError(t, b.replay(ctx))
	_, err = b.consume(p, b.opts, func(context.Context, M) (int, error) { return 0, nil }).First(ctx)
	require.NoError(t, err)

	var numbers []int64
	for _, span := range spans.Ended() {
		assert.Equal(t, traceparent, "00-"+span.Parent().TraceID().String()+"-"+span.Parent().SpanID().String()+"-01")
		attrs := attribute.NewSet(span.Attributes()...)
		number, _ := attrs.Value("rebound.attempt")
		numbers = append(numbers, number.AsInt64())
	}
	assert.Equal(t, []int64{1, 2, 1}, numbers)
}
