package kafkaretry_test

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/retry/kafkaretry"
)

func TestAdapter(t *testing.T) {
	slow(t)
	consumertest.CheckAdapter(t, func(t *testing.T) consumertest.Adapter[*kgo.Record] {
		t.Parallel()
		c := newCluster(t, 1)
		return consumertest.Adapter[*kgo.Record]{
			Consume: func(p retry.Policy, opts options, handle func(context.Context, *kgo.Record) (struct{}, error)) observable.Observable[retry.Result[*kgo.Record, struct{}]] {
				return kafkaretry.Consume(c.options(), p, opts, handle)
			},
			Publish: func(payload string) error {
				return c.producer.ProduceSync(t.Context(), &kgo.Record{Topic: c.in, Value: []byte(payload)}).FirstErr()
			},
			Payload: ownKey,
			Parking: kafkaretry.ParkIn(c.producer, "parked"),
		}
	})
}
