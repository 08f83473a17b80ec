package docs_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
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
	"github.com/rebound-go/rebound/retry/httpretry"
	"github.com/rebound-go/rebound/testutil"
)

type Order struct{ ID, Customer string }

func TestPolicyAndEach(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var logged strings.Builder
		var parked []Order
		logger, shutdown := slog.New(slog.NewTextHandler(&logged, nil)), make(chan struct{})
		orders := observable.Just(Order{"1", "a"})
		charge := func(context.Context, Order) (int, error) { return 0, io.EOF }
		park := func(_ context.Context, o Order, _ error) error { parked = append(parked, o); return nil }

		budget := retry.NewBudget(retry.BudgetOptions{}) // one for each service that you call
		policy := retry.MaxRetries(5).
			WithBackoff(backoff.Jitter(backoff.Exponential(time.Second, time.Minute), 0.5)).
			WithAttemptTimeout(10 * time.Second).
			WithBudget(budget).
			WithLogger(logger)

		results := retry.Each(orders, policy, retry.EachOptions[Order]{
			Workers:    8,
			Key:        func(o Order) string { return o.Customer },
			DeadLetter: park,
			Stop:       shutdown,
		}, charge)

		r, err := results.First(h.Context())
		require.NoError(t, err)
		assert.Equal(t, 6, r.Attempts)
		assert.Len(t, parked, 1)
		assert.Equal(t, 5, strings.Count(logged.String(), "retrying"))
	})
}

func download(ctx context.Context, p retry.Policy, url string) ([]byte, error) {
	return retry.Do(ctx, p, func(ctx context.Context) ([]byte, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return nil, retry.Permanent(err)
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return nil, err
		}
		defer func() { _ = resp.Body.Close() }()
		if err := httpretry.Check(resp); err != nil {
			return nil, err
		}
		return io.ReadAll(resp.Body) // inside the attempt, so a broken body is retried too
	})
}

func Example_download() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	defer server.Close()
	body, err := download(context.Background(), retry.MaxRetries(3), server.URL)
	fmt.Println(string(body), err)
	// Output: hello <nil>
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
