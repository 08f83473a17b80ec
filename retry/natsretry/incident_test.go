package natsretry_test

import (
	"context"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/incident"
)

func TestHealthCheckTellsAnOutageFromPoison(t *testing.T) {
	slow(t)
	incident.CheckLive(t, func(t *testing.T, messages, workers int, p retry.Policy, handle func(int) error) []int {
		var config jetstream.ConsumerConfig
		if workers == 1 {
			config.MaxAckPending = 1
		}
		r := newRig(t, config)
		r.publish(messages)
		r.start(p, options{Workers: workers, DeadLetter: natsretry.DeadLetterTo(r.js, "dead")}, func(_ context.Context, m jetstream.Msg) (int, error) {
			return 0, handle(number(m))
		})
		r.awaitInfo("every ack", func(i *jetstream.ConsumerInfo) bool { return i.AckFloor.Stream == uint64(messages) })
		return r.deadNumbers()
	})
}
