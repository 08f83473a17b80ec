package otelretry

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"go.opentelemetry.io/otel/metric"

	"github.com/rebound-go/rebound/retry"
)

// A policy is a value with no Close, and PolicyFor may instrument one for every item. So
// a breaker is watched once under each name, and only until it is garbage.
var watches = struct {
	sync.Mutex
	all map[watchKey]*breakerWatch
}{all: map[watchKey]*breakerWatch{}}

type watchKey struct {
	meters  metric.MeterProvider
	name    string
	breaker weak.Pointer[retry.Breaker]
}

// breakerWatch publishes one breaker's state, and counts its openings.
type breakerWatch struct {
	breaker  weak.Pointer[retry.Breaker]
	named    metric.MeasurementOption
	openings metric.Int64Counter

	mu      sync.Mutex
	wasOpen atomic.Bool // written under mu
}

// watchBreaker returns the watch of b, or nil if b is nil.
func watchBreaker(c config, name string, b *retry.Breaker) *breakerWatch {
	if b == nil {
		return nil
	}
	key := watchKey{c.meters, name, weak.Make(b)}
	watches.Lock()
	defer watches.Unlock()
	if w := watches.all[key]; w != nil {
		return w
	}

	meter := c.meter()
	w := &breakerWatch{breaker: key.breaker, named: labels(nameKey.String(name))}
	w.wasOpen.Store(b.IsOpen())
	w.openings = made(meter.Int64Counter("rebound.breaker.openings", metric.WithUnit("{opening}"),
		metric.WithDescription("How often a breaker has opened.")))
	w.openings.Add(context.Background(), 0, w.named) // A series that begins at 1 shows no increase.
	open := made(meter.Int64ObservableUpDownCounter("rebound.breaker.open", metric.WithUnit("{breaker}"),
		metric.WithDescription("The breakers that are open now.")))
	registration := made(meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		o.ObserveInt64(open, oneIf(w.isOpen()), w.named)
		return nil
	}, open))

	watches.all[key] = w
	runtime.AddCleanup(b, func(key watchKey) {
		unregister(registration)
		watches.Lock()
		defer watches.Unlock()
		delete(watches.all, key)
	}, key)
	return w
}

func (w *breakerWatch) isOpen() bool {
	b := w.breaker.Value()
	return b != nil && b.IsOpen()
}

// look counts an opening that has happened since the last look. A breaker changes only
// through attempts that began after its last change, so a look as each attempt starts
// misses none, however short.
func (w *breakerWatch) look(ctx context.Context) {
	if w == nil || w.isOpen() == w.wasOpen.Load() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	open := w.isOpen()
	wasOpen := w.wasOpen.Swap(open)
	if open && !wasOpen {
		w.openings.Add(ctx, 1, w.named)
	}
}
