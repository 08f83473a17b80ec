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
	"github.com/rebound-go/rebound/testutil"
)

// reconnecting retries a feed on I/O errors, after 1, 2 and 4 seconds.
func reconnecting(feed observable.Observable[string]) observable.Observable[string] {
	policy := retry.MaxRetries(3).
		If(func(err error) bool { return errors.Is(err, io.ErrUnexpectedEOF) }).
		WithBackoff(backoff.Exponential(time.Second, time.Minute))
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

func Example() {
	ctx := context.Background()
	send := func(_ context.Context, order int) (string, error) { return fmt.Sprint("sent ", order), nil }

	orders := operators.Filter(observable.Range(1, 4), func(n int) bool { return n%2 == 0 })
	results := retry.Each(orders, retry.MaxRetries(5), retry.EachOptions[int]{}, send)
	for r, err := range results.All(ctx) {
		fmt.Println(r.Value, r.Err, err)
	}
	// Output:
	// sent 2 <nil> <nil>
	// sent 4 <nil> <nil>
}
