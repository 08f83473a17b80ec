package otelretry_test

import (
	"context"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/otelretry"
)

// BenchmarkCall is one call that succeeds at once. Nothing is exported.
func BenchmarkCall(b *testing.B) {
	p, meters := retry.MaxRetries(3), otelretry.WithMeterProvider(newSDK(b).meters)
	sampling := func(s sdktrace.Sampler) otelretry.Option {
		return otelretry.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSampler(s)))
	}
	run := func(name string, p retry.Policy) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := retry.Run(context.Background(), p, succeed); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("plain", p)
	run("metrics", otelretry.Instrument(p, "work", meters, sampling(sdktrace.NeverSample())))
	run("metrics and spans", otelretry.Instrument(p, "work", meters, sampling(sdktrace.AlwaysSample())))
}
