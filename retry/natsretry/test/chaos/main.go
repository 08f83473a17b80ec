// Chaos runs consumers of three JetStream nodes under faults that it draws at random,
// and then accounts for every message. Each node and each member is a process of its
// own, on loopback. Run it with -h for the flags.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/flow"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/chaos"
)

// The streams, and the durable consumer that the members share.
const (
	inStream, deadStream, parkedStream = "IN", "DEAD", "PARKED"
	durable                            = "chaos"
)

func main() {
	if config, ok := os.LookupEnv(nodeVariable); ok {
		if err := runNode(config); err != nil {
			log.Fatal(err)
		}
		return
	}
	chaos.Main(openCluster, consume)
}

func connect(urls string) (jetstream.JetStream, error) {
	conn, err := nats.Connect(urls, nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.ReconnectWait(200*time.Millisecond))
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn, jetstream.WithDefaultTimeout(2*time.Second))
}

func consume(ctx context.Context, m *chaos.Member) error {
	js, err := connect(m.Address)
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	c, err := retry.Do(ctx, retry.Forever().WithMaxElapsed(time.Minute), func(ctx context.Context) (jetstream.Consumer, error) {
		return js.Consumer(ctx, inStream, durable)
	})
	if err != nil {
		return err
	}
	return chaos.Consume(ctx, m, chaos.Broker[jetstream.Msg]{
		ConsumeBatch: func(p retry.Policy, opts retry.EachOptions[jetstream.Msg], size int, maxWait time.Duration, handle func(context.Context, []jetstream.Msg) error) observable.Observable[retry.Result[jetstream.Msg, struct{}]] {
			return natsretry.ConsumeBatch(c, p, opts, size, maxWait, handle)
		},
		Flow:       func(opts flow.Options[jetstream.Msg]) flow.Flow[jetstream.Msg] { return natsretry.Flow(c, opts) },
		Key:        jetstream.Msg.Subject,
		Parking:    natsretry.ParkIn(js, parkedStream),
		DeadLetter: natsretry.DeadLetterTo(js, "dead"),
		Payload:    jetstream.Msg.Data,
	})
}
