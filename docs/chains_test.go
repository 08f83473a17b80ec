//go:build go1.27

package docs_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/reactivex/rxgo/v2"
	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

func TestChainStoresEachValueOnce(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		ctx, feed, policy, opts := h.Context(), testutil.Marbles(h, "121#"), retry.MaxRetries(1), retry.EachOptions[[]int]{}
		decode, id := strconv.Atoi, strconv.Itoa
		store := func(_ context.Context, batch []int) (string, error) { return fmt.Sprint(batch), nil }
		var stored []string
		report := func(r retry.Result[[]int, string]) error {
			stored = append(stored, r.Value)
			return r.Err
		}

		err := rebound.From(feed).Retry(policy).TryMap(decode).Distinct(10_000, id).
			Batch(100, time.Second).Each(policy, opts, store).ForEach(ctx, report)

		assert.ErrorIs(t, err, retry.ErrExhausted)
		assert.Equal(t, []string{"[1 2]"}, stored)
	})
}

func Example_chainInRxGo() {
	squares, err := rxgo.Range(1, 10).
		Filter(func(v any) bool { return v.(int)%2 == 0 }).
		Map(func(_ context.Context, v any) (any, error) { return v.(int) * v.(int), nil }).
		BufferWithCount(2).
		ToSlice(0) // a []any

	fmt.Println(squares, err)
	// Output: [[4 16] [36 64] [100]] <nil>
}

func Example_chainInRebound() {
	ctx := context.Background()

	squares, err := rebound.From(observable.Range(1, 10)).
		Filter(func(v int) bool { return v%2 == 0 }).
		Map(func(v int) int { return v * v }).
		Batch(2, 0).
		ToSlice(ctx) // a [][]int

	fmt.Println(squares, err)
	// Output: [[4 16] [36 64] [100]] <nil>
}
