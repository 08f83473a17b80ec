// Example consumes orders from JetStream: some succeed at once, some after a
// retry, and one becomes a dead letter. It embeds a server, unless -server names
// one, on which it then makes and deletes a stream of its own.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/retry/natsretry/example/internal/embedded"
)

var orders = []string{"tea", "flaky scones", "poison", "jam"}

func main() {
	url := flag.String("server", "", "the `URL` of a NATS server with JetStream")
	flag.Parse()
	if err := run(context.Background(), *url, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, out io.Writer) error {
	use := func(js jetstream.JetStream) error { return serve(ctx, js, out) }
	if url != "" {
		return embedded.Connect(url, use)
	}
	dir, err := os.MkdirTemp("", "rebound-example")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	return embedded.Run(dir, use)
}

func serve(ctx context.Context, js jetstream.JetStream, out io.Writer) error {
	name := "rebound-example-" + rand.Text()
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: name, Subjects: []string{name + ".*"}})
	if err != nil {
		return err
	}
	defer func() { _ = js.DeleteStream(ctx, name) }()
	for _, order := range orders {
		if _, err := js.Publish(ctx, name+".orders", []byte(order)); err != nil {
			return err
		}
	}
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "kitchen", FilterSubject: name + ".orders"})
	if err != nil {
		return err
	}

	// While the health check fails, orders wait. Only a burnt one becomes a dead letter.
	breaker := retry.NewBreaker(retry.BreakerOptions{Check: ping})
	results := natsretry.Consume(consumer, retry.MaxRetries(2).WithBreaker(breaker), retry.EachOptions[jetstream.Msg]{
		Workers:    4,
		DeadLetter: natsretry.DeadLetterTo(js, name+".dead"),
	}, cook)
	err = operators.Take(results, len(orders)).ForEach(ctx, func(r retry.Result[jetstream.Msg, string]) error {
		_, err := fmt.Fprintf(out, "%s: %q after %d attempt(s), error %v\n", r.Input.Data(), r.Value, r.Attempts, r.Err)
		return err
	})
	if err != nil {
		return err
	}

	letter, err := stream.GetLastMsgForSubject(ctx, name+".dead")
	if err == nil {
		_, err = fmt.Fprintf(out, "dead letter %s: %s\n", letter.Data, letter.Header.Get("Rebound-Error"))
	}
	return err
}

// ping is the health check. A real one would ask the service that cook calls, as db.PingContext does.
func ping(context.Context) error { return nil }

func cook(ctx context.Context, msg jetstream.Msg) (string, error) {
	switch order := string(msg.Data()); {
	case order == "poison":
		return "", errors.New("burnt")
	case order == "flaky scones" && retry.AttemptFrom(ctx).Number == 1:
		return "", errors.New("the oven is cold")
	}
	return "served", nil
}
