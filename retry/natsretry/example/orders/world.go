package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	orders, customers = 300, 50
	allRows           = orders * len(products)
)

var (
	products  = [...]string{"tea", "scones", "jam"}
	countries = [...]string{"FR", "JP", "KE"}

	errDown = errors.New("the database is down")
)

// publish sends a message that is not JSON, and then the orders.
func publish(ctx context.Context, js jetstream.JetStream) error {
	if _, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: streamName, Subjects: []string{orderSubjects, deadSubject}}); err != nil {
		return err
	}
	if _, err := js.Publish(ctx, "orders.FR-0", []byte("two teas, please")); err != nil {
		return err
	}
	for id := range orders {
		n := id % customers
		o := order{ID: id, Customer: fmt.Sprint(countries[n%len(countries)], "-", n), Products: products[:]}
		payload, err := json.Marshal(o)
		if err != nil {
			return err
		}
		if _, err := js.Publish(ctx, "orders."+o.Customer, payload); err != nil {
			return err
		}
	}
	return nil
}

// directory stands for a service that knows the customers. It is always up.
type directory struct{ lookUps atomic.Int64 }

func (*directory) Ping(ctx context.Context) error { return ctx.Err() }

func (d *directory) Country(ctx context.Context, customer string) (string, error) {
	d.lookUps.Add(1)
	country, _, _ := strings.Cut(customer, "-")
	return country, ctx.Err()
}

// database stands for a table of rows. It goes down once it has a fifth of them, and comes
// back after it has failed some pings.
type database struct {
	mu          sync.Mutex
	rows        map[rowID]row
	failedPings int
	awaited     int
	reached     func() // is called once, when there are that many rows
}

func newDatabase() *database { return &database{rows: map[rowID]row{}} }

func (db *database) isDown() bool { return len(db.rows) >= allRows/5 && db.failedPings < 3 }

func (db *database) Ping(context.Context) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.isDown() {
		db.failedPings++
		return errDown
	}
	return nil
}

func (db *database) Upsert(ctx context.Context, batch []row) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.isDown() {
		return errDown
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	before := len(db.rows)
	for _, r := range batch {
		db.rows[r.ID] = r
	}
	if before < db.awaited && len(db.rows) >= db.awaited {
		db.reached()
	}
	return nil
}

func (db *database) whenItHas(rows int, f func()) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.awaited, db.reached = rows, f
}

func (db *database) count() int {
	db.mu.Lock()
	defer db.mu.Unlock()
	return len(db.rows)
}
