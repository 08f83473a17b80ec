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
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
)

var orders = []string{"tea", "flaky scones", "poison", "jam"}

var errOvenOff = errors.New("the oven is off")

func main() {
	url := flag.String("server", "", "the `URL` of a NATS server with JetStream")
	flag.Parse()
	if err := run(context.Background(), *url, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, out io.Writer) error {
	if url == "" {
		embedded, stop, err := embed()
		if err != nil {
			return err
		}
		defer stop()
		url = embedded
	}
	conn, err := nats.Connect(url, nats.MaxReconnects(-1))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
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

	// While the oven is off, orders wait for it. Only a burnt one becomes a dead letter.
	breaker := retry.NewBreaker(retry.BreakerOptions{IsOutage: func(err error) bool { return errors.Is(err, errOvenOff) }})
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

func cook(ctx context.Context, msg jetstream.Msg) (string, error) {
	switch order := string(msg.Data()); {
	case order == "poison":
		return "", errors.New("burnt")
	case order == "flaky scones" && retry.AttemptFrom(ctx).Number == 1:
		return "", errOvenOff
	}
	return "served", nil
}

func embed() (url string, stop func(), err error) {
	dir, err := os.MkdirTemp("", "rebound-example")
	if err != nil {
		return "", nil, err
	}
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoSigs: true})
	if err != nil {
		return "", nil, errors.Join(err, os.RemoveAll(dir))
	}
	s.Start()
	s.ReadyForConnections(10 * time.Second) // If it is not, connecting says so.
	return s.ClientURL(), func() { s.Shutdown(); _ = os.RemoveAll(dir) }, nil
}
