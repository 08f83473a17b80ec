package main

import (
	"context"
	"encoding/json"
	"log"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/flow"
	"github.com/rebound-go/rebound/retry/natsretry"
)

const streamName, orderSubjects, deadSubject = "ORDERS", "orders.*", "unreadable"

type order struct {
	ID       int
	Customer string
	Products []string
	Country  string `json:"-"` // from the directory
}

// row is one product of an order.
type row struct {
	ID               rowID
	Product, Country string
}

// rowID is the same each time that an order is delivered, so a row that comes twice is stored once.
type rowID struct{ Order, Line int }

// loader moves orders from the stream to the database.
type loader struct {
	customers *directory
	db        *database
	log       *log.Logger
}

// load is one run of the flow. An order is acknowledged when all its rows are stored.
func (l loader) load(ctx context.Context, js jetstream.JetStream, stop <-chan struct{}) error {
	consumer, err := js.CreateOrUpdateConsumer(ctx, streamName, jetstream.ConsumerConfig{
		Durable:       "loader",
		FilterSubject: orderSubjects,
		AckWait:       time.Second, // After a restart, the server waits that long to deliver again.
	})
	if err != nil {
		return err
	}
	messages := natsretry.Flow(consumer, flow.Options[jetstream.Msg]{
		Key:        jetstream.Msg.Subject, // Each customer's orders keep their order.
		DeadLetter: natsretry.DeadLetterTo(js, deadSubject),
		Stop:       stop,
	})
	decoded := flow.TryMap(messages, decode)
	enriched := flow.Each(decoded, l.policy("the directory", l.customers.Ping), flow.Stage[order]{Workers: 8}, l.enrich)
	rows := flow.FlatMap(enriched, split)
	stored := flow.EachBatch(rows, l.policy("the database", l.db.Ping), flow.Stage[row]{}, 60, 20*time.Millisecond, l.db.Upsert)
	return stored.Run(ctx)
}

// policy returns one service's policy. While its check fails, its stage waits, and no
// order uses up its retries.
func (l loader) policy(service string, check func(context.Context) error) retry.Policy {
	return retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{
		Check:    check,
		Cooldown: backoff.Constant(100 * time.Millisecond), // The default suits a real service better.
		OnChange: func(open bool) {
			if open {
				l.log.Printf("%s is down", service)
			} else {
				l.log.Printf("%s is back", service)
			}
		},
	}))
}

func decode(msg jetstream.Msg) (o order, _ error) {
	err := json.Unmarshal(msg.Data(), &o)
	return o, err
}

func (l loader) enrich(ctx context.Context, o order) (_ order, err error) {
	o.Country, err = l.customers.Country(ctx, o.Customer)
	return o, err
}

func split(o order) (rows []row) {
	for line, product := range o.Products {
		rows = append(rows, row{rowID{o.ID, line}, product, o.Country})
	}
	return rows
}
