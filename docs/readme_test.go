package docs_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

// reconnecting retries a feed on I/O errors, after 1, 2 and 4 seconds.
// A minute without an error starts the count again.
func reconnecting(feed observable.Observable[string]) observable.Observable[string] {
	policy := retry.MaxRetries(3).
		If(func(err error) bool { return errors.Is(err, io.ErrUnexpectedEOF) }).
		WithBackoff(backoff.Exponential(time.Second, time.Minute)).
		WithResetAfter(time.Minute)
	return retry.Stream(feed, policy)
}

func TestReconnecting(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		feed := testutil.Cold(h, testutil.Next(0, "a"), testutil.Error[string](0, io.ErrUnexpectedEOF))

		values, err := reconnecting(feed.Observable()).ToSlice(h.Context())

		assert.Equal(t, []string{"a", "a", "a", "a"}, values)
		assert.ErrorIs(t, err, retry.ErrExhausted)
		assert.Equal(t, 7*time.Second, h.Elapsed()) // virtual seconds
	})
}

func TestReconnectingOutlivesManyDrops(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		feed := testutil.Cold(h, testutil.Next(0, "a"), testutil.Error[string](time.Hour, io.ErrUnexpectedEOF))

		values, err := operators.Take(reconnecting(feed.Observable()), 50).ToSlice(h.Context())

		assert.NoError(t, err)
		assert.Len(t, values, 50)
	})
}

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

func TestConsumerRidesOutAnOutage(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		type Message = consumertest.Message[int]
		ctx, broker, shutdown := h.Context(), consumertest.NewQueue[int](consumertest.QueueOptions{}), make(chan struct{})
		for amount := range 100 {
			broker.Publish("", amount)
		}
		ping := downUntil(h, 5*time.Minute)
		charge := func(ctx context.Context, m Message) (int, error) {
			if m.Value == 13 {
				return 0, errUnavailable
			}
			return m.Value, ping(ctx)
		}
		report := func(retry.Result[Message, int]) error { return nil }
		time.AfterFunc(time.Hour, func() { close(shutdown) })

		policy := retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{Check: ping}))
		results := consumer.Consume(broker.Source(), policy, retry.EachOptions[Message]{
			Workers:    8,
			DeadLetter: broker.DeadLetter,
			Stop:       shutdown, // close it to stop without losing anything
		}, charge)
		err := results.ForEach(ctx, report)

		assert.NoError(t, err)
		assert.Empty(t, broker.Unfinished())
		assert.Len(t, broker.DeadLetters(), 1)
	})
}
