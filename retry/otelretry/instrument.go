package otelretry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/rebound-go/rebound/retry"
)

// lastNumber stands for itself and every later attempt, since Forever has no last one.
const lastNumber = 100

// The bounds of the histograms' buckets, in seconds.
var (
	attemptBounds = []float64{0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300}
	waitBounds    = []float64{0, 0.01, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, 21600}
)

// Instrument returns p with a span for each attempt, and with metrics for attempts, waits,
// outcomes and p's breaker, whether that is added before or after. It
// uses the global providers, unless options say otherwise.
//
// name is the spans' name, and an attribute of every metric. Take it from a small, fixed
// set, as "payments" is and a tenant's ID is not. Any number of policies may share one.
//
// The attempt runs under its span, so the spans of the task or of an HTTP request nest
// there. A hedge's copies share their attempt's span, and a batch is one attempt. A stream's
// span lasts as long as that attempt's subscription. A span has the attributes rebound.name,
// rebound.outcome, error.type and rebound.attempt, where 100 stands for any later attempt
// too. Its status has a failure's text, cut to 1,024 bytes. When the policy gives up, it adds
// the event rebound.give_up to the caller's span, which is all that a trace shows of a call
// that an open breaker refused. An error with a method ErrorType() string names its own
// error.type.
//
// The metric rebound.wait.duration leaves out waits for a limiter, a budget or a breaker.
// In rebound.outcomes:
//
//   - The outcome permanent stands for a Permanent error, one that If rejects, and a request
//     that is not safe to repeat.
//   - A batch is one success if all its items succeed. Otherwise only the items that give up
//     are counted.
//   - Work that is cancelled before it has failed has no outcome. Nor has an item that is
//     cancelled in Each or a consumer.
//   - A stream that is stopped early, as by Take, has succeeded if it gave a value.
//   - To the HTTP transport, a status that is not retried, such as 404, is a success.
func Instrument(p retry.Policy, name string, opts ...Option) retry.Policy {
	must(name != "", "Instrument", "name is empty")
	c := newConfig(opts)
	r := newRecorder(c, name)
	watch := func(b *retry.Breaker) func(bool) { return watchBreaker(c, name, b) }
	return p.OnBreaker(watch).OnAttempt(r.startAttempt).OnRetry(r.wait).OnGiveUp(r.giveUp)
}

// recorder has the hooks of one instrumented policy.
type recorder struct {
	name     attribute.KeyValue
	tracer   trace.Tracer
	attempts metric.Float64Histogram
	waits    metric.Float64Histogram
	outcomes metric.Int64Counter

	// The series that every healthy call adds to.
	named, firstSuccess metric.MeasurementOption
}

func newRecorder(c config, name string) *recorder {
	meter := c.meter()
	r := &recorder{
		name:   nameKey.String(name),
		tracer: c.tracer(),
		attempts: made(meter.Float64Histogram("rebound.attempt.duration", metric.WithUnit("s"),
			metric.WithDescription("How long each attempt took."), metric.WithExplicitBucketBoundaries(attemptBounds...))),
		waits: made(meter.Float64Histogram("rebound.wait.duration", metric.WithUnit("s"),
			metric.WithDescription("The wait that the policy chose before each retry."), metric.WithExplicitBucketBoundaries(waitBounds...))),
		outcomes: made(meter.Int64Counter("rebound.outcomes", metric.WithUnit("{call}"),
			metric.WithDescription("Calls and items that succeeded, or gave up."))),
	}
	r.named, r.firstSuccess = labels(r.name), labels(r.name, retriedKey.Bool(false), succeeded)
	return r
}

func (r *recorder) startAttempt(ctx context.Context, a retry.Attempt) (context.Context, func(error)) {
	ctx, span := r.tracer.Start(ctx, r.name.Value.AsString(), trace.WithAttributes(r.name, attemptKey.Int(min(a.Number, lastNumber))))
	start, retried := time.Now(), a.Number > 1
	return ctx, func(err error) {
		defer span.End()
		took := time.Since(start).Seconds()
		if err != nil {
			r.attempts.Record(ctx, took, r.describeFailure(ctx, span, retried, err))
			return
		}
		series := r.firstSuccess
		if retried {
			series = labels(r.name, retriedKey.Bool(true), succeeded)
		}
		span.SetAttributes(succeeded)
		r.attempts.Record(ctx, took, series)
		r.outcomes.Add(ctx, 1, series)
	}
}

// describeFailure puts an attempt's error on its span, and returns the series for it.
// An attempt that was only cancelled is no error.
func (r *recorder) describeFailure(ctx context.Context, span trace.Span, retried bool, err error) metric.MeasurementOption {
	if echoesCancellation(ctx, err) {
		span.SetAttributes(canceled)
		return labels(r.name, retriedKey.Bool(retried), canceled)
	}
	kind := errorType(err)
	if span.IsRecording() {
		span.SetAttributes(failed, kind)
		span.SetStatus(codes.Error, errorText(err))
	}
	return labels(r.name, retriedKey.Bool(retried), failed, kind)
}

func (r *recorder) wait(ctx context.Context, e retry.Event) {
	r.waits.Record(ctx, e.Delay.Seconds(), r.named)
}

// giveUp also tells the caller's span, since a call that a guard refused has none of its own.
func (r *recorder) giveUp(ctx context.Context, e retry.Event) {
	why := reason(ctx, e.Err)
	r.outcomes.Add(ctx, 1, labels(r.name, retriedKey.Bool(e.Attempt > 1), why))
	trace.SpanFromContext(ctx).AddEvent("rebound.give_up", trace.WithAttributes(r.name, why))
}
