package retry_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

func ExampleEachBatch() {
	insert := func(_ context.Context, rows []string) error {
		if i := slices.Index(rows, ""); i >= 0 {
			return retry.BatchError{i: retry.Permanent(errors.New("the row is empty"))}
		}
		return nil
	}
	results := retry.EachBatch(observable.Just("a", "", "c"), retry.MaxRetries(3), retry.EachOptions[string]{}, 100, time.Second, insert)
	all, err := results.ToSlice(context.Background())
	for _, r := range all {
		fmt.Printf("%q %v\n", r.Input, r.Err)
	}
	fmt.Println(err)
	// Output:
	// "a" <nil>
	// "c" <nil>
	// "" the row is empty
	// <nil>
}

// bulk runs EachBatch, and notes its calls and dead letters.
type bulk struct {
	*testing.T
	h     *testutil.Harness
	calls []string
	dead  []int
}

func inBulk(t *testing.T, test func(*bulk)) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) { test(&bulk{T: t, h: h}) })
}

func (b *bulk) run(src numbers, p retry.Policy, opts options, size int, handle func([]int) error) []retry.Result[int, struct{}] {
	opts.DeadLetter = func(_ context.Context, v int, _ error) error { b.dead = append(b.dead, v); return nil }
	results, err := retry.EachBatch(src, p, opts, size, 5*ms, func(_ context.Context, batch []int) error {
		b.calls = append(b.calls, fmt.Sprint(batch, b.h.Elapsed()))
		return handle(batch)
	}).ToSlice(b.h.Context())
	require.NoError(b, err)
	return results
}

func TestOnlyTheBadRowsAreDeadLettered(t *testing.T) {
	bad := []int{3, 4, 500, 999}
	named := func(batch []int) retry.BatchError {
		errs := retry.BatchError{}
		for i, v := range batch {
			if slices.Contains(bad, v) {
				errs[i] = errFlaky
			}
		}
		return errs
	}
	for name, fail := range map[string]func(retry.BatchError) error{
		"named":        func(e retry.BatchError) error { return e },
		"wrapped":      func(e retry.BatchError) error { return fmt.Errorf("inserting: %w", e) },
		"unnamed":      func(retry.BatchError) error { return errFlaky },
		"out of range": func(retry.BatchError) error { return retry.BatchError{100: errFlaky} },
		"joined":       func(retry.BatchError) error { return errors.Join(retry.BatchError{0: errFlaky}, errFatal) },
	} {
		inBulk(t, func(b *bulk) {
			results := b.run(observable.Range(0, 1000), every(s, 2), options{Workers: 3}, 100, func(batch []int) error {
				if errs := named(batch); len(errs) > 0 {
					return fail(errs)
				}
				return nil
			})
			assert.ElementsMatch(b, bad, b.dead, name)
			require.Len(b, results, 1000, name)
			assert.Equal(b, 3, results[999].Attempts, name)
		})
	}
}

func TestBatchIsSplitDepthFirst(t *testing.T) {
	inBulk(t, func(b *bulk) {
		b.run(observable.Range(0, 8), every(s, 1), options{}, 4, func(batch []int) error {
			if slices.Contains(batch, 1) {
				panic("bug")
			}
			return nil
		})
		assert.Equal(b, []string{"[0 1 2 3] 0s", "[0 1] 0s", "[0] 0s", "[1] 0s", "[2 3] 0s", "[4 5 6 7] 0s"}, b.calls)
	})
}

func TestItemThatFailedAloneIsRetriedAlone(t *testing.T) {
	inBulk(t, func(b *bulk) {
		b.run(observable.Range(0, 2), every(s, 1), options{}, 2, func([]int) error { return errFlaky })
		assert.Equal(b, []string{"[0 1] 0s", "[0] 0s", "[1] 0s", "[0] 1s", "[1] 1s"}, b.calls)
	})
}

func TestHalvesWaitForAHint(t *testing.T) {
	inBulk(t, func(b *bulk) {
		b.run(observable.Range(0, 4), retry.Policy{}, options{}, 4, func(batch []int) error {
			if len(batch) == 4 {
				return retry.After(errFlaky, time.Minute)
			}
			assert.Len(b, batch, 2)
			assert.GreaterOrEqual(b, b.h.Elapsed(), time.Minute)
			return nil
		})
		assert.Len(b, b.calls, 3)
	})
}

func TestWhenABatchStarts(t *testing.T) {
	for name, c := range map[string]struct {
		diagram string
		opts    options
		want    []string
	}{
		"full, late, and at the end": {"1234-----5|", options{}, []string{"[1 2 3] 2ms", "[4] 8ms", "[5] 10ms"}},
		"when the source is paused":  {"12 1s |", options{MaxPending: 2}, []string{"[1 2] 1ms"}},
		"with one item of each key":  {"(1324|)", options{Key: parity}, []string{"[1 2] 0s", "[3 4] 0s"}},
	} {
		inBulk(t, func(b *bulk) {
			src := testutil.MarblesOf(b.h, c.diagram, testutil.Legend[int]{Values: map[rune]int{'1': 1, '2': 2, '3': 3, '4': 4, '5': 5}})
			b.run(src.Observable(), retry.Policy{}, c.opts, 3, func([]int) error { return nil })
			assert.Equal(b, c.want, b.calls, name)
		})
	}
}

func TestBatchIsOneCallToTheLimiter(t *testing.T) {
	inBulk(t, func(b *bulk) {
		p := retry.Policy{}.WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 1}))
		b.run(observable.Range(0, 6), p, options{Workers: 9}, 2, func([]int) error { return nil })
		assert.Equal(b, []string{"[0 1] 0s", "[2 3] 1s", "[4 5] 2s"}, b.calls)
	})
}

func TestBatchesRideOutAnOutage(t *testing.T) {
	inBulk(t, func(b *bulk) {
		breaker := retry.NewBreaker(retry.BreakerOptions{})
		results := b.run(observable.Range(0, 5000), every(s, 1).WithBreaker(breaker), options{Workers: 2}, 100, func(batch []int) error {
			time.Sleep(10 * ms)
			if breaker.IsOpen() && b.h.Elapsed() > s {
				assert.Len(b, batch, 1, "a probe is one item")
			}
			if b.h.Elapsed() < 5*time.Minute || slices.Contains(batch, 2500) {
				return errFlaky
			}
			return nil
		})
		assert.Len(b, results, 5000)
		assert.Equal(b, []int{2500}, b.dead)
		assert.Less(b, len(b.calls), 400, "each worker splits one batch until its lone failures count")
	})
}

func TestBatchWaitCountsFromAcceptanceAndSparesARetrysTime(t *testing.T) {
	inBulk(t, func(b *bulk) {
		live := operators.Concat(observable.Just(0, 2, 4), operators.Take(operators.Skip(observable.Interval(s), 1), 1))
		b.run(live, every(ms, 1).WithMaxElapsed(3*ms), options{Key: parity}, 9, func([]int) error {
			return map[int]error{1: retry.BatchError{0: errFlaky}}[len(b.calls)]
		})
		assert.Equal(b, []string{"[0] 5ms", "[0] 6ms", "[2] 6ms", "[4] 6ms", "[1] 2s"}, b.calls)
	})
}

func TestItemThatTimedOutInABatchIsRetried(t *testing.T) {
	inBulk(t, func(b *bulk) {
		b.run(observable.Just(0, 1), every(0, 1).WithAttemptTimeout(s).If(func(error) bool { return false }), options{}, 2, func(batch []int) error {
			if len(batch) == 1 {
				return nil
			}
			time.Sleep(s)
			return retry.BatchError{1: context.DeadlineExceeded}
		})
		assert.Equal(b, []string{"[0 1] 0s", "[1] 1s"}, b.calls)
	})
}

func TestHedgedBatchGoesOnWhenACopySparesNothing(t *testing.T) {
	inBulk(t, func(b *bulk) {
		b.run(observable.Just(0), retry.Policy{}.WithHedge(s, 1), options{}, 2, func([]int) error {
			if len(b.calls) == 2 {
				return retry.BatchError{0: errFlaky}
			}
			time.Sleep(2 * s)
			return nil
		})
		assert.Empty(b, b.dead)
	})
}

func TestBadRowsThatLieTogetherDoNotOpenTheBreaker(t *testing.T) {
	inBulk(t, func(b *bulk) {
		breaker := retry.NewBreaker(retry.BreakerOptions{IsOutage: isFlaky, OnChange: func(bool) { b.Error("it opened") }})
		b.run(observable.Range(0, 100), every(s, 1).WithBreaker(breaker), options{}, 100, func(batch []int) error {
			return map[bool]error{true: errFlaky}[batch[0] < 30 && b.h.Elapsed() == 0]
		})
		assert.Empty(b, b.dead)
	})
}
