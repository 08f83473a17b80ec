// Package otelretry reports what retries do to OpenTelemetry. It is a separate module,
// which links the OpenTelemetry API, and neither its SDK nor a broker's client.
//
// [Instrument] gives a policy spans and metrics, and [Observe] publishes the counts of a
// [retry.Monitor]. [TraceFromHeaders] and [TraceFromHeaderList] continue the trace that
// came with a message, and [LinkTraces] links a batch to those of its messages.
//
// docs/operating.md lists the metrics and their attributes. None has unbounded values.
// The attribute error.type follows version 1.45.0 of the semantic conventions.
package otelretry
