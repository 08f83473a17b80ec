package natsretry_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/retry/natsretry"
)

func TestAdapterSuite(t *testing.T) {
	slow(t)
	consumertest.CheckAdapter(t, func(t *testing.T) consumertest.Adapter[jetstream.Msg] {
		t.Parallel()
		r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Second})
		return consumertest.Adapter[jetstream.Msg]{
			Consume: func(p retry.Policy, opts options, handle func(context.Context, jetstream.Msg) (struct{}, error)) observable.Observable[retry.Result[jetstream.Msg, struct{}]] {
				return natsretry.Consume(r.consumer, p, opts, handle)
			},
			Publish: func(payload string) error {
				_, err := r.js.Publish(t.Context(), "in", []byte(payload))
				return err
			},
			Payload: func(m jetstream.Msg) string { return string(m.Data()) },
			Lease:   time.Second,
			Parking: natsretry.ParkIn(r.js, "PARKED"),
		}
	})
}
