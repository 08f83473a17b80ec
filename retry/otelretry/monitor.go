package otelretry

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel/metric"

	"github.com/rebound-go/rebound/retry"
)

// Observe publishes the counts of m under name, until stop is called. It takes one
// [retry.Snapshot] for each collection, and adds nothing to an item's work.
//
// Give each monitor a name of its own, from a small, fixed set. Subscriptions that are to
// be counted together should share the monitor.
func Observe(m *retry.Monitor, name string, opts ...Option) (stop func()) {
	must(m != nil, "Observe", "m is nil")
	must(name != "", "Observe", "name is empty")
	meter, named := newConfig(opts).meter(), nameKey.String(name)
	pending := made(meter.Int64ObservableUpDownCounter("rebound.items.pending", metric.WithUnit("{item}"),
		metric.WithDescription("The items in this process now.")))
	finished := made(meter.Int64ObservableCounter("rebound.items.finished", metric.WithUnit("{item}"),
		metric.WithDescription("The items that have succeeded, given up or been parked.")))
	retries := made(meter.Int64ObservableCounter("rebound.items.retries", metric.WithUnit("{attempt}"),
		metric.WithDescription("The attempts at items that had failed before.")))
	oldest := made(meter.Float64ObservableGauge("rebound.items.oldest", metric.WithUnit("s"),
		metric.WithDescription("The time since the oldest pending item was accepted.")))
	lag := made(meter.Int64ObservableGauge("rebound.commit.lag", metric.WithUnit("{item}"),
		metric.WithDescription("The offsets that are finished behind an unfinished message.")))
	failing := made(meter.Int64ObservableGauge("rebound.source.failing",
		metric.WithDescription("1 while the broker cannot be read or written, or parking fails.")))

	registration := made(meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		s := m.Snapshot()
		for state, n := range map[string]int{"queued": s.Queued, "running": s.Running, "waiting": s.Waiting} {
			o.ObserveInt64(pending, int64(n), labels(named, stateKey.String(state)))
		}
		for outcome, n := range map[string]int64{"succeeded": s.Succeeded, "gave_up": s.GaveUp, "parked": s.Parked} {
			o.ObserveInt64(finished, n, labels(named, outcomeKey.String(outcome)))
		}
		o.ObserveInt64(retries, s.Retries, labels(named))
		o.ObserveFloat64(oldest, s.Oldest.Seconds(), labels(named))
		o.ObserveInt64(lag, s.CommitLag, labels(named))
		o.ObserveInt64(failing, oneIf(s.SourceErr != nil), labels(named))
		return nil
	}, pending, finished, retries, oldest, lag, failing))
	return sync.OnceFunc(func() { unregister(registration) })
}

func unregister(registration metric.Registration) {
	if registration != nil { // A provider that refused the callback may have given none.
		report(registration.Unregister())
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
