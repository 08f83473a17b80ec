package natsretry_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

// cutDialer makes no connection while it is cut.
type cutDialer struct{ cut atomic.Bool }

func (d *cutDialer) Dial(network, address string) (net.Conn, error) {
	if d.cut.Load() {
		return nil, net.ErrClosed
	}
	return net.Dial(network, address)
}

func TestAdapterSuite(t *testing.T) {
	slow(t)
	consumertest.CheckAdapter(t, func(t *testing.T) consumertest.Adapter[jetstream.Msg] {
		t.Parallel()
		config, wire := jetstream.ConsumerConfig{AckWait: time.Second}, new(cutDialer)
		url := startServer(t, &server.Options{}).ClientURL()
		r := rigOn(t, connect(t, url, nats.SetCustomDialer(wire), nats.ReconnectBufSize(-1)), 1, config)
		var latest atomic.Value // the reply subject of the one message that Revoke has to take back
		return consumertest.Adapter[jetstream.Msg]{
			Consume: func(p retry.Policy, opts options, handle func(context.Context, jetstream.Msg) (struct{}, error)) observable.Observable[retry.Result[jetstream.Msg, struct{}]] {
				return natsretry.Consume(r.consumer, p, opts, func(ctx context.Context, m jetstream.Msg) (struct{}, error) {
					latest.Store(m.Reply())
					return handle(ctx, m)
				})
			},
			Publish: func(payload string) error {
				_, err := r.js.Publish(t.Context(), "in", []byte(payload))
				return err
			},
			Payload: func(m jetstream.Msg) string { return string(m.Data()) },
			Lease:   time.Second,
			Parking: natsretry.ParkIn(r.js, "PARKED"),
			SetDown: func(down bool) {
				wire.cut.Store(down)
				if down {
					require.NoError(t, r.js.Conn().ForceReconnect())
				}
				brokertest.Await(t, "the connection to follow", func() bool { return r.js.Conn().IsConnected() != down })
			},
			Revoke: func() {
				_, err := r.js.Conn().Request(latest.Load().(string), []byte("-NAK"), brokertest.Patience)
				require.NoError(t, err)
			},
			LimitDeliveries: func(n int) {
				config.MaxDeliver = n
				r.consumer = rigOn(t, r.js, 1, config).consumer
			},
		}
	})
}
