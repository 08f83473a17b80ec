package otelretry

import (
	"context"
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"weak"

	"go.opentelemetry.io/otel/metric"

	"github.com/rebound-go/rebound/retry"
)

// A policy is a value with no Close, and PolicyFor may instrument one for every item. So
// a breaker is watched once under each name, and only until it is garbage.
var watched sync.Map // of watchKey

type watchKey struct {
	meters  any
	name    string
	breaker weak.Pointer[retry.Breaker]
}

// identity returns a map's key for a provider, which may be a struct that cannot be one.
func identity(meters metric.MeterProvider) any {
	if reflect.ValueOf(meters).Comparable() {
		return meters
	}
	return fmt.Sprintf("%#v", meters)
}

// watchBreaker publishes b's state, and returns the function that counts its openings.
// If b is watched already, it returns nil.
func watchBreaker(c config, name string, b *retry.Breaker) (onChange func(open bool)) {
	key := watchKey{identity(c.meters), name, weak.Make(b)}
	if _, already := watched.LoadOrStore(key, nil); already {
		return nil
	}

	meter, named := c.meter(), labels(nameKey.String(name))
	openings := made(meter.Int64Counter("rebound.breaker.openings", metric.WithUnit("{opening}"),
		metric.WithDescription("How often a breaker has opened.")))
	openings.Add(context.Background(), 0, named) // A series that begins at 1 shows no increase.
	open := made(meter.Int64ObservableUpDownCounter("rebound.breaker.open", metric.WithUnit("{breaker}"),
		metric.WithDescription("The breakers that are open now.")))
	registration := made(meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		b := key.breaker.Value()
		o.ObserveInt64(open, oneIf(b != nil && b.IsOpen()), named)
		return nil
	}, open))

	runtime.AddCleanup(b, func(key watchKey) {
		unregister(registration)
		watched.Delete(key)
	}, key)
	return func(open bool) { openings.Add(context.Background(), oneIf(open), named) }
}
