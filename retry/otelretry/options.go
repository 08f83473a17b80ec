package otelretry

import (
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
)

// scope is the instrumentation scope of every span and metric.
const scope = "github.com/rebound-go/rebound/retry/otelretry"

const (
	nameKey    = attribute.Key("rebound.name")
	attemptKey = attribute.Key("rebound.attempt")
	retriedKey = attribute.Key("rebound.retried")
	outcomeKey = attribute.Key("rebound.outcome")
	stateKey   = attribute.Key("rebound.state")
)

// Option replaces one of OpenTelemetry's globals. A function ignores the options that
// it has no use for, so one list can serve them all.
type Option func(*config)

// WithTracerProvider replaces [otel.GetTracerProvider].
func WithTracerProvider(provider trace.TracerProvider) Option {
	must(provider != nil, "WithTracerProvider", "provider is nil")
	return func(c *config) { c.tracers = provider }
}

// WithMeterProvider replaces [otel.GetMeterProvider].
func WithMeterProvider(provider metric.MeterProvider) Option {
	must(provider != nil, "WithMeterProvider", "provider is nil")
	return func(c *config) { c.meters = provider }
}

// WithPropagator replaces [otel.GetTextMapPropagator], which reads no header until a
// program has set it.
func WithPropagator(propagator propagation.TextMapPropagator) Option {
	must(propagator != nil, "WithPropagator", "propagator is nil")
	return func(c *config) { c.propagator = propagator }
}

type config struct {
	tracers    trace.TracerProvider
	meters     metric.MeterProvider
	propagator propagation.TextMapPropagator
}

func newConfig(opts []Option) config {
	c := config{otel.GetTracerProvider(), otel.GetMeterProvider(), otel.GetTextMapPropagator()}
	for _, opt := range opts {
		opt(&c)
	}
	return c
}

func (c config) tracer() trace.Tracer {
	return c.tracers.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL))
}

func (c config) meter() metric.Meter {
	return c.meters.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))
}

// labels returns the attributes of one series.
func labels(attrs ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(attrs...))
}

// made reports the error, if any, that came with an instrument or a registration.
func made[T any](v T, err error) T {
	report(err)
	return v
}

// report gives an error to OpenTelemetry's handler, since telemetry must not fail the work.
func report(err error) {
	if err != nil {
		otel.Handle(err)
	}
}

// must panics at a mistake in the program, as the rest of Rebound does.
func must(ok bool, fn, problem string) {
	if !ok {
		panic("otelretry." + fn + ": " + problem)
	}
}
