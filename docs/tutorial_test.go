package docs_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

func Example_firstStream() {
	ctx := context.Background()

	numbers := observable.Just(1, 2, 3, 4)
	even := operators.Filter(numbers, func(n int) bool { return n%2 == 0 })
	values, err := even.ToSlice(ctx) // [2 4]

	fmt.Println(values, err)
	// Output: [2 4] <nil>
}

func storeAll(readings <-chan float64, stop <-chan struct{}, store func(context.Context, []float64) error) observable.Observable[Stored] {
	valid := operators.Filter(observable.FromChan(readings), func(r float64) bool { return r >= 0 })
	batches := operators.Batch(valid, 100, time.Second)

	policy := retry.MaxRetries(5).WithBackoff(backoff.Exponential(time.Second, time.Minute))
	opts := retry.EachOptions[[]float64]{Workers: 4, Stop: stop}
	return retry.Each(batches, policy, opts, func(ctx context.Context, batch []float64) (int, error) {
		return len(batch), store(ctx, batch)
	})
}

type Stored = retry.Result[[]float64, int]

func Example_storeAll() {
	ctx, readings, stop := context.Background(), make(chan float64, 2), make(chan struct{})
	readings <- -1
	readings <- 7
	close(readings)
	store := func(_ context.Context, batch []float64) error { _, err := fmt.Println(batch); return err }

	err := storeAll(readings, stop, store).ForEach(ctx, func(r Stored) error {
		if r.Err != nil {
			log.Printf("gave up on %d readings: %v", len(r.Input), r.Err)
		}
		return nil
	})

	fmt.Println(err)
	// Output:
	// [7]
	// <nil>
}

func TestStoreAll(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		readings, stop := make(chan float64), make(chan struct{})
		go func() {
			readings <- 20.5
			readings <- 21
			close(stop)
		}()
		store := func(context.Context, []float64) error {
			if h.Elapsed() < 10*time.Second {
				return errors.New("the store is down")
			}
			return nil
		}

		results, err := storeAll(readings, stop, store).ToSlice(h.Context())

		require.NoError(t, err)
		assert.Equal(t, []Stored{{Input: []float64{20.5, 21}, Value: 2, Attempts: 5}}, results)
		assert.Equal(t, 15*time.Second, h.Elapsed()) // 1 + 2 + 4 + 8
	})
}
