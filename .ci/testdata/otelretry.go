// This program shows that otelretry can be used from outside the repository.
package main

import (
	"context"
	"fmt"
	"io"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/otelretry"
)

func main() {
	spans := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(trace.NewTracerProvider(trace.WithSpanProcessor(spans)))
	err := retry.Run(context.Background(), otelretry.Instrument(retry.MaxRetries(1), "read"), func(context.Context) error { return io.EOF })
	fmt.Println(len(spans.Ended()), "spans:", err)
}
