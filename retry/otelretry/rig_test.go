package otelretry_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/otelretry"
)

var errFlaky = errors.New("flaky")

// sdk is the real SDK, with what it has recorded.
type sdk struct {
	t       testing.TB
	spans   *tracetest.SpanRecorder
	reader  *sdkmetric.ManualReader
	tracers *sdktrace.TracerProvider
	meters  *sdkmetric.MeterProvider
	opts    []otelretry.Option
}

func newSDK(t testing.TB) *sdk {
	s := &sdk{t: t, spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	s.tracers = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(s.spans))
	s.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(s.reader))
	s.opts = []otelretry.Option{
		otelretry.WithTracerProvider(s.tracers), otelretry.WithMeterProvider(s.meters),
		otelretry.WithPropagator(propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})),
	}
	return s
}

func (s *sdk) instrument(p retry.Policy) retry.Policy {
	return otelretry.Instrument(p, "work", s.opts...)
}

// ended returns the spans of attempts, and fails the test if any span is still open.
func (s *sdk) ended() (attempts []sdktrace.ReadOnlySpan) {
	s.t.Helper()
	assert.Len(s.t, s.spans.Ended(), len(s.spans.Started()), "every span that starts must end")
	for _, span := range s.spans.Ended() {
		if span.Name() == "work" {
			attempts = append(attempts, span)
		}
	}
	return attempts
}

// attempts describes the spans of attempts by their attributes.
func (s *sdk) attempts() (described []string) {
	s.t.Helper()
	for _, span := range s.ended() {
		described = append(described, describe(attribute.NewSet(span.Attributes()...)))
	}
	return described
}

// describe gives attributes in the order of their keys, without the name "work".
func describe(attrs attribute.Set) string {
	attrs, _ = attrs.Filter(func(kv attribute.KeyValue) bool { return kv != attribute.String("rebound.name", "work") })
	return strings.ReplaceAll(attrs.Encoded(attribute.DefaultEncoder()), "rebound.", "")
}

func (s *sdk) collect() (all []metricdata.Metrics) {
	var collected metricdata.ResourceMetrics
	require.NoError(s.t, s.reader.Collect(context.Background(), &collected))
	for _, scope := range collected.ScopeMetrics {
		all = append(all, scope.Metrics...)
	}
	return all
}

// series has a metric's values by their attributes.
type series = map[string]float64

// metric collects one metric. For a histogram it gives the counts.
func (s *sdk) metric(name string) series {
	values := series{}
	for _, m := range s.collect() {
		if m.Name != name {
			continue
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			addPoints(values, data.DataPoints)
		case metricdata.Gauge[int64]:
			addPoints(values, data.DataPoints)
		case metricdata.Gauge[float64]:
			addPoints(values, data.DataPoints)
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				values[describe(p.Attributes)] = float64(p.Count)
			}
		}
	}
	return values
}

func addPoints[N int64 | float64](values series, points []metricdata.DataPoint[N]) {
	for _, p := range points {
		values[describe(p.Attributes)] = float64(p.Value)
	}
}

// seconds adds up all that a histogram has recorded.
func (s *sdk) seconds(name string) (sum float64) {
	for _, m := range s.collect() {
		if data, ok := m.Data.(metricdata.Histogram[float64]); ok && m.Name == name {
			for _, p := range data.DataPoints {
				sum += p.Sum
			}
		}
	}
	return sum
}

func everySecond(retries int) retry.Policy {
	return retry.MaxRetries(retries).WithBackoff(backoff.Constant(time.Second))
}

type task = func(context.Context) error

func succeed(context.Context) error { return nil }

func fail(err error) task { return func(context.Context) error { return err } }

func explode(context.Context) error { panic("boom") }

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// script has attempt n do tasks[n-1]; the last one repeats.
func script(tasks ...task) task {
	return func(ctx context.Context) error { return tasks[min(retry.AttemptFrom(ctx).Number, len(tasks))-1](ctx) }
}

func cancelAfter(ctx context.Context, d time.Duration) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	time.AfterFunc(d, cancel)
	return ctx
}
