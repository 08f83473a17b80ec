package brokertest_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/retry/otelretry"
)

func startJetStream(t *testing.T) jetstream.JetStream {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	require.NoError(t, err)
	s.Start()
	t.Cleanup(s.WaitForShutdown)
	t.Cleanup(s.Shutdown)
	require.True(t, s.ReadyForConnections(time.Minute))
	conn, err := nats.Connect(s.ClientURL())
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	return js
}

func TestTraceGoesOnInJetStream(t *testing.T) {
	t.Parallel()
	ctx, js := patient(t), startJetStream(t)
	consumerOf := func(subject string) jetstream.Consumer {
		stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: subject})
		require.NoError(t, err)
		c, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "kitchen"})
		require.NoError(t, err)
		return c
	}
	orders, letters := consumerOf("orders"), consumerOf("dead")
	_, err := js.PublishMsg(ctx, &nats.Msg{Subject: "orders", Data: []byte("tea"), Header: nats.Header{"traceparent": {traceparent}}})
	require.NoError(t, err)

	opts := retry.EachOptions[jetstream.Msg]{DeadLetter: natsretry.DeadLetterTo(js, "dead"), Parking: natsretry.ParkIn(js, "parked")}
	opts.Context = otelretry.TraceFromHeaders(jetstream.Msg.Headers)
	follow(ctx, t, broker[jetstream.Msg]{
		opts: opts,
		consume: func(p retry.Policy, opts retry.EachOptions[jetstream.Msg], handle func(context.Context, jetstream.Msg) (int, error)) observable.Observable[retry.Result[jetstream.Msg, int]] {
			return natsretry.Consume(orders, p, opts, handle)
		},
		replay: func(ctx context.Context) error {
			letter, err := letters.Next()
			if err != nil {
				return err
			}
			return natsretry.Replay(ctx, js, letter)
		},
	})
}
