//go:build go1.27

package docs_test

import (
	"context"
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound"
	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/retry/flow"
	"github.com/rebound-go/rebound/testutil"
)

// prices reconnects to a feed after 1, 2 and 4 seconds, and parses its lines.
func prices(feed observable.Observable[string]) rebound.Stream[int] {
	policy := retry.MaxRetries(3).
		WithBackoff(backoff.Exponential(time.Second, time.Minute)).
		WithResetAfter(time.Minute) // a healthy minute starts the count again
	return rebound.From(feed).
		Retry(policy).
		TryMap(strconv.Atoi).
		Filter(func(price int) bool { return price > 0 })
}

func TestPrices(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		feed := testutil.Marbles(h, "705#").Observable()
		testutil.Record(h, prices(feed).Observable()).Expect("7-5 1s 7-5 2s 7-5 4s 7-5#")
	})
}

func TestPricesOutliveManyDrops(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		feed := testutil.Cold(h, testutil.Next(0, "7"), testutil.Error[string](time.Hour, io.ErrUnexpectedEOF))

		values, err := prices(feed.Observable()).Take(50).ToSlice(h.Context())

		assert.NoError(t, err)
		assert.Len(t, values, 50)
	})
}

func TestFlowRidesOutAnOutage(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		type Message = consumertest.Message[int]
		ctx, broker, shutdown := h.Context(), consumertest.NewQueue[int](consumertest.QueueOptions{}), make(chan struct{})
		for id := range 100 {
			broker.Publish("", id)
		}
		ping := func(context.Context) error {
			if h.Elapsed() < 5*time.Minute {
				return io.ErrUnexpectedEOF
			}
			return nil
		}
		decode := func(m Message) (Order, error) { return Order{ID: strconv.Itoa(m.Value)}, nil }
		charge := func(ctx context.Context, o Order) (Order, error) {
			if o.ID == "13" {
				return o, io.ErrUnexpectedEOF
			}
			return o, ping(ctx)
		}
		time.AfterFunc(time.Hour, func() { close(shutdown) })

		breaker := retry.NewBreaker(retry.BreakerOptions{Check: ping})
		policy := retry.MaxRetries(2).WithBreaker(breaker)
		opts := flow.Options[Message]{DeadLetter: broker.DeadLetter, Stop: shutdown}
		err := flow.From(broker.Source(), opts).
			TryMap(decode).
			Each(policy, flow.Stage[Order]{Workers: 8}, charge).
			Run(ctx)

		assert.NoError(t, err)
		assert.Empty(t, broker.Unfinished())
		assert.Len(t, broker.DeadLetters(), 1)
	})
}
