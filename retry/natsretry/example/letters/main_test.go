package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

func connect(t *testing.T) jetstream.JetStream {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	require.NoError(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	require.True(t, s.ReadyForConnections(brokertest.Patience))
	conn, err := nats.Connect(s.ClientURL())
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	return js
}

func TestEachRunReplaysWhatStillFailsOnceToItsConsumerAlone(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Patience)
	defer cancel()
	js := connect(t)
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "SHOP", Subjects: []string{"in", "dead"}})
	require.NoError(t, err)
	for _, order := range []string{"poison", "mended"} {
		_, err := js.Publish(ctx, "in", []byte(order), jetstream.WithMsgID(order))
		require.NoError(t, err)
	}
	billing, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "billing", FilterSubject: "in"})
	require.NoError(t, err)
	handled := make(chan string, 100)
	opts := retry.EachOptions[jetstream.Msg]{Parking: natsretry.ParkIn(js, "PARKED"), DeadLetter: natsretry.DeadLetterTo(js, "dead")}
	sub := natsretry.Consume(billing, retry.Policy{}, opts, func(_ context.Context, msg jetstream.Msg) (int, error) {
		if string(msg.Data()) == "mended" && msg.Headers().Get("Rebound-Replays") != "" {
			return 0, nil
		}
		return 0, retry.Permanent(errors.New("burnt"))
	}).Subscribe(ctx, func(r retry.Result[jetstream.Msg, int]) { handled <- string(r.Input.Data()) })
	defer func() { sub.Cancel(); <-sub.Done() }()
	expect := func(want ...string) {
		brokertest.Await(t, "the orders", func() bool { return len(handled) >= len(want) })
		for range want {
			assert.Contains(t, want, <-handled)
		}
	}

	expect("poison", "mended")
	for earlier, want := range [][]string{{"poison", "mended"}, {"poison"}, {"poison"}, {"poison"}} {
		var out strings.Builder
		require.NoError(t, run(ctx, []string{"-server", js.Conn().ConnectedUrl(), "-subject", "dead", "-replay", "burnt", "-parking", "PARKED"}, &out))
		assert.Regexp(t, fmt.Sprintf(`cause\n%d +%[1]d +%d +"billing" +"burnt"\n$`, len(want), earlier), out.String())
		expect(want...)
	}
	assert.Empty(t, handled)
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter("*"))
	require.NoError(t, err)
	assert.Equal(t, map[string]uint64{"in": 2, "dead": 6}, info.State.Subjects, "no other consumer of the origin has more to read")
}

func TestServerHasNoDefault(t *testing.T) {
	assert.ErrorContains(t, run(t.Context(), []string{"-subject", "dead"}, nil), "give -server")
}
