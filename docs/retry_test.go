package docs_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

type Order struct{ ID, Customer string }

func Example() {
	ctx := context.Background()
	fetchPrice := func(ctx context.Context) (int, error) {
		if retry.AttemptFrom(ctx).Number == 1 {
			return 0, io.ErrUnexpectedEOF
		}
		return 42, nil
	}

	price, err := retry.Do(ctx, retry.MaxRetries(3), fetchPrice)

	fmt.Println(price, err)
	// Output: 42 <nil>
}

func TestPolicyAndEach(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var logged strings.Builder
		var dead []Order
		logger, shutdown := slog.New(slog.NewTextHandler(&logged, nil)), make(chan struct{})
		orders := observable.Just(Order{"1", "a"})
		charge := func(context.Context, Order) (int, error) { return 0, io.EOF }
		setAside := func(_ context.Context, o Order, _ error) error { dead = append(dead, o); return nil }

		budget := retry.NewBudget(retry.BudgetOptions{}) // one for each service that you call
		policy := retry.MaxRetries(5).
			WithBackoff(backoff.Jitter(backoff.Exponential(time.Second, time.Minute), 0.5)).
			WithAttemptTimeout(10 * time.Second).
			WithBudget(budget).
			WithLogger(logger)

		results := retry.Each(orders, policy, retry.EachOptions[Order]{
			Workers:    8,
			Key:        func(o Order) string { return o.Customer },
			DeadLetter: setAside,
			Stop:       shutdown,
		}, charge)

		r, err := results.First(h.Context())
		require.NoError(t, err)
		assert.Equal(t, 6, r.Attempts)
		assert.Len(t, dead, 1)
		assert.Equal(t, 5, strings.Count(logged.String(), "retrying"))
	})
}

type Row string

// database rejects the rows that are empty.
type database struct{}

func (database) Insert(_ context.Context, rows []Row) (map[int]error, error) {
	rejected := map[int]error{}
	for i, row := range rows {
		if row == "" {
			rejected[i] = io.ErrUnexpectedEOF
		}
	}
	return rejected, nil
}

func Example_batches() {
	rows, policy, db := observable.Just[Row]("a", "", "c"), retry.MaxRetries(0), database{}

	results := retry.EachBatch(rows, policy, retry.EachOptions[Row]{}, 100, time.Second,
		func(ctx context.Context, batch []Row) error {
			rejected, err := db.Insert(ctx, batch) // a map from an index to its error
			if err == nil && len(rejected) > 0 {
				return retry.BatchError(rejected)
			}
			return err // if it is not nil, no row is stored
		})

	all, err := results.ToSlice(context.Background())
	for _, r := range all {
		fmt.Printf("%q %v\n", r.Input, r.Err)
	}
	fmt.Println(err)
	// Output:
	// "a" <nil>
	// "c" <nil>
	// "" retries exhausted after 1 attempt: unexpected EOF
	// <nil>
}

func Example_shutdown() {
	ctx, orders, policy := context.Background(), observable.Just(Order{"1", "a"}), retry.Forever()
	charge := func(context.Context, Order) (int, error) { return 7, nil }
	report := func(r retry.Result[Order, int]) error { _, err := fmt.Println(r.Value); return err }

	stop, release := signal.NotifyContext(ctx, os.Interrupt)
	defer release()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(stop, func() { time.AfterFunc(30*time.Second, cancel) })

	results := retry.Each(orders, policy, retry.EachOptions[Order]{Stop: stop.Done()}, charge)
	err := results.ForEach(ctx, report)
	fmt.Println(err)
	// Output:
	// 7
	// <nil>
}
