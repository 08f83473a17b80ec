package otelretry

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// TraceFromHeaders returns a function for EachOptions.Context that continues the trace,
// and the baggage, in a message's headers. For JetStream, pass jetstream.Msg.Headers.
// The case of a header's name does not matter.
//
// The message's attempts become children of the span that sent it. Parking, a dead letter
// and a replay all keep the headers, so the trace goes on in whichever process gets the
// message next. A message with no valid trace keeps the subscription's context.
func TraceFromHeaders[M any, H ~map[string][]string](headers func(M) H, opts ...Option) func(context.Context, M) context.Context {
	must(headers != nil, "TraceFromHeaders", "headers is nil")
	return extractor(opts, func(m M, into http.Header) {
		all := headers(m)
		// Of two spellings of a name, the one in lower case is the standard's.
		for _, key := range slices.Sorted(maps.Keys(all)) {
			into[http.CanonicalHeaderKey(key)] = all[key]
		}
	})
}

// listedHeader is a header as Kafka's clients have it.
type listedHeader = struct {
	Key   string
	Value []byte
}

// TraceFromHeaderList is [TraceFromHeaders] for a list of headers, as a Kafka record has.
// Of two headers with one name, the later counts.
func TraceFromHeaderList[M any, H ~listedHeader](headers func(M) []H, opts ...Option) func(context.Context, M) context.Context {
	must(headers != nil, "TraceFromHeaderList", "headers is nil")
	return extractor(opts, func(m M, into http.Header) {
		for _, h := range headers(m) {
			into.Set(listedHeader(h).Key, string(listedHeader(h).Value))
		}
	})
}

// extractor gives the propagator a copy of a message's headers, in the form that ignores
// their case. Brokers keep it, and senders differ.
func extractor[M any](opts []Option, copyHeaders func(m M, into http.Header)) func(context.Context, M) context.Context {
	propagator := newConfig(opts).propagator
	return func(ctx context.Context, m M) context.Context {
		headers := http.Header{}
		copyHeaders(m, headers)
		return propagator.Extract(ctx, propagation.HeaderCarrier(headers))
	}
}

// LinkTraces wraps the handler of a batch, whose span cannot be the child of all its
// messages. It links the attempt's span to the trace of each instead. traceOf is what
// [TraceFromHeaders] or [TraceFromHeaderList] returned.
//
// By default, OpenTelemetry's SDK keeps 128 links on a span.
func LinkTraces[M any](traceOf func(context.Context, M) context.Context, handle func(context.Context, []M) error) func(context.Context, []M) error {
	must(traceOf != nil, "LinkTraces", "traceOf is nil")
	must(handle != nil, "LinkTraces", "handle is nil")
	return func(ctx context.Context, batch []M) error {
		if span := trace.SpanFromContext(ctx); span.IsRecording() {
			untraced := trace.ContextWithSpanContext(ctx, trace.SpanContext{})
			for _, m := range batch {
				link := trace.LinkFromContext(traceOf(untraced, m))
				if link.SpanContext.IsValid() {
					span.AddLink(link)
				}
			}
		}
		return handle(ctx, batch)
	}
}
