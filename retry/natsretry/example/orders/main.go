// Orders runs a flow on an embedded JetStream server. It decodes each order, asks one
// service for the customer's country, splits the order into rows, and stores those in
// batches. On the way the database is down for a while, and then the flow is cut off
// and the server restarts. No row is lost.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry/natsretry/example/internal/embedded"
)

var errCutOff = errors.New("the flow is cut off")

func main() {
	if err := run(context.Background(), newDatabase(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, db *database, out io.Writer) error {
	dir, err := os.MkdirTemp("", "rebound-orders")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	l := loader{customers: new(directory), db: db, log: log.New(out, "", 0)}

	// The first run is cancelled half way, with orders in every stage.
	err = embedded.Run(dir, func(js jetstream.JetStream) error {
		if err := publish(ctx, js); err != nil {
			return err
		}
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		db.whenItHas(allRows/2, func() { cancel(errCutOff) })
		return l.load(ctx, js, nil)
	})
	if !errors.Is(err, errCutOff) {
		return err
	}
	l.log.Printf("restart, with %d of %d rows stored", db.count(), allRows)

	// The second gets the orders that were not finished, and stops gracefully at the last row.
	return embedded.Run(dir, func(js jetstream.JetStream) error {
		stop := make(chan struct{})
		db.whenItHas(allRows, func() { close(stop) })
		if err := l.load(ctx, js, stop); err != nil {
			return err
		}
		l.log.Printf("%d of %d rows stored, after %d look-ups for %d orders", db.count(), allRows, l.customers.lookUps.Load(), orders)
		return printDeadLetter(ctx, js, l.log)
	})
}

func printDeadLetter(ctx context.Context, js jetstream.JetStream, out *log.Logger) error {
	stream, err := js.Stream(ctx, streamName)
	if err != nil {
		return err
	}
	letter, err := stream.GetLastMsgForSubject(ctx, deadSubject)
	if err == nil {
		out.Printf("dead letter %q: %s", letter.Data, letter.Header.Get("Rebound-Error"))
	}
	return err
}
