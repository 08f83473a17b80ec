package retry_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

type (
	options = retry.EachOptions[int]
	result  = retry.Result[int, int]
)

func failing(context.Context, int) (int, error) { return 0, errFlaky }

func parity(v int) string { return strconv.Itoa(v % 2) }

func inputs(results observable.Observable[result]) observable.Observable[int] {
	return operators.Map(results, func(r result) int { return r.Input })
}

func TestWaitingItemsHoldNoWorker(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		goroutines := runtime.NumGoroutine()
		rec := testutil.Record(h, retry.Each(observable.Range(0, 110), every(30*s, 1), options{}, func(ctx context.Context, v int) (int, error) {
			if v < 10 && retry.AttemptFrom(ctx).Number == 1 {
				return 0, errFlaky
			}
			time.Sleep(10 * ms)
			return -v, nil
		}))
		h.Advance(s)
		assert.Len(t, rec.Events(), 100)
		assert.LessOrEqual(t, runtime.NumGoroutine(), goroutines+2, "nor a goroutine")
		h.Advance(time.Minute)
		assert.Equal(t, testutil.Next(30100*ms, result{Input: 9, Value: -9, Attempts: 2}), rec.Events()[109])
	})
}

func TestOutageStopsTheIntake(t *testing.T) {
	for want, opts := range map[int]options{5: {MaxPending: 5}, 1024: {}, 2000: {Workers: 2000}} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			taken := 0
			src := operators.Tap(observable.Range(0, 9999), func(int) { taken++ })
			testutil.Record(h, retry.Each(src, every(s, 99), opts, failing))
			h.Advance(3 * s)
			assert.Equal(t, want, taken)
		})
	}
}

func TestKeysKeepOrderAndWorkersTheirLimit(t *testing.T) {
	testutil.Explore(t, 20, func(t *testing.T, h *testutil.Harness) {
		const keys = 5
		var seen [keys][]int
		started := make(chan int, 3)
		opts := options{Workers: 3, Key: func(v int) string { return strconv.Itoa(v % keys) }}
		_, err := retry.Each(observable.Range(0, 50), every(s, 2), opts, func(ctx context.Context, v int) (int, error) {
			seen[v%keys] = append(seen[v%keys], v)
			assert.Less(t, len(started), 3, "a fourth worker")
			started <- v
			time.Sleep(s)
			<-started
			if retry.AttemptFrom(ctx).Number <= v%4 {
				return 0, errFlaky
			}
			return v, nil
		}).ToSlice(h.Context())
		require.NoError(t, err)
		for _, order := range seen {
			assert.IsNonDecreasing(t, order)
			assert.GreaterOrEqual(t, len(order), 10)
		}
	})
}

func TestDeadLetterComesBeforeTheKeyMovesOn(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var letters []string
		opts := options{Key: parity, DeadLetter: func(ctx context.Context, v int, err error) error {
			letters = append(letters, fmt.Sprint(v, " ", retry.AttemptFrom(ctx).Number, " ", err))
			time.Sleep(5 * ms)
			return nil
		}}
		results := retry.Each(observable.Just(0, 2, 1, 3), every(ms, 1), opts, func(_ context.Context, v int) (int, error) {
			if v == 3 {
				panic("bug")
			}
			return 0, map[int]error{0: errFlaky}[v]
		})
		testutil.Record(h, inputs(results)).Expect("1----3----(02|)")
		assert.Equal(t, []string{"3 1 panic: bug", "0 2 retries exhausted after 2 attempts: flaky"}, letters)
	})
}

func TestFailedDeadLetterEndsTheStream(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var handled []int
		opts := options{Workers: 4, Key: parity, DeadLetter: func(context.Context, int, error) error { return errFatal }}
		results, err := retry.Each(observable.Range(0, 4), retry.Policy{}, opts, func(ctx context.Context, v int) (int, error) {
			if handled = append(handled, v); v == 1 {
				return hang(ctx)
			}
			return 0, errFlaky
		}).ToSlice(h.Context())
		assert.ErrorIs(t, err, errFatal)
		assert.Empty(t, results)
		assert.Equal(t, []int{0, 1}, handled)
		assert.Zero(t, h.Elapsed())
	})
}

func TestStopDrains(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		stop := make(chan struct{})
		src := testutil.MarblesOf(h, "12--3", testutil.Legend[int]{Values: map[rune]int{'1': 1, '2': 2, '3': 3}})
		results := inputs(retry.Each(src.Observable(), every(5*ms, 1), options{Stop: stop}, failing))
		rec := testutil.Record(h, results)
		h.Advance(2 * ms)
		close(stop)
		rec.Expect("-----1(2|)")
		assert.Equal(t, []testutil.Event[int]{testutil.Complete[int](h.Elapsed())}, settled(h, results))
		src.ExpectSubscriptions("^-!")
	})
}

func settled[T any](h *testutil.Harness, src observable.Observable[T]) []testutil.Event[T] {
	rec := testutil.Record(h, src)
	h.Advance(0)
	return rec.Events()
}

func TestNothingIsTakenOnceStopIsClosed(t *testing.T) {
	for range 200 {
		stop := make(chan struct{})
		results, err := retry.Each(observable.Range(0, 9), retry.Policy{}, options{MaxPending: 1, Stop: stop}, func(context.Context, int) (int, error) {
			close(stop)
			return 0, nil
		}).ToSlice(t.Context())
		require.NoError(t, err)
		require.Len(t, results, 1)
	}
}

func TestCancelledItemsLeaveNoTrace(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		ctx, cancel := context.WithTimeout(h.Context(), s)
		defer cancel()
		p := every(time.Hour, 1).OnGiveUp(func(context.Context, retry.Event) { t.Error("gave up") })
		opts := options{DeadLetter: func(context.Context, int, error) error { return errors.New("dead letter") }}
		results, err := retry.Each(observable.Range(0, 3), p, opts, func(ctx context.Context, v int) (int, error) {
			if v == 1 {
				<-ctx.Done()
			}
			return 0, errFlaky
		}).ToSlice(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, s, h.Elapsed(), "the deadline is the stream's, so items wait up to it")
		assert.Empty(t, results)
	})
}

func TestItemGivesUpWaitingForAWorker(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		rec := testutil.Record(h, retry.Each(observable.Range(0, 2), every(s, 9).WithMaxElapsed(5*s), options{}, func(ctx context.Context, v int) (int, error) {
			if v == 1 {
				return hang(ctx)
			}
			return 0, errFlaky
		}))
		h.Advance(time.Hour)
		want := result{Attempts: 1, Err: &retry.Error{Attempts: 1, Elapsed: 5 * s, Reason: retry.ErrExhausted, Last: errFlaky}}
		assert.Equal(t, []testutil.Event[result]{testutil.Next(5*s, want)}, rec.Events())
	})
}

func TestQuietKeysHoldNoMemory(t *testing.T) {
	const items = 300_000
	before := testkit.LiveHeap()
	results := retry.Each(observable.Range(0, items), retry.Policy{}, options{Key: strconv.Itoa}, failing)
	require.NoError(t, results.ForEach(t.Context(), func(r result) error {
		if r.Input == items-2000 {
			assert.Less(t, testkit.LiveHeap()-before, int64(2<<20))
		}
		return nil
	}))
}

func TestPanicUpstreamDoesNotRepeatACall(t *testing.T) {
	for range 100 {
		var calls [3]atomic.Int32
		src := operators.Tap(observable.Range(0, 9), func(v int) {
			if v == 2 {
				panic("bug")
			}
		})
		_, err := retry.Each(src, retry.Policy{}, options{MaxPending: 2}, func(_ context.Context, v int) (int, error) {
			calls[v].Add(1)
			return 0, nil
		}).ToSlice(t.Context())
		require.ErrorAs(t, err, new(*observable.PanicError))
		require.EqualValues(t, 1, calls[1].Load())
	}
}

func TestFailedDeadLetterOfAPanicCanBeCaught(t *testing.T) {
	opts := options{DeadLetter: func(context.Context, int, error) error { return errFatal }}
	_, err := retry.Each(observable.Just(1), retry.Policy{}, opts, func(context.Context, int) (int, error) { panic("bug") }).ToSlice(t.Context())
	assert.ErrorContains(t, err, "panic: bug")
	assert.NotErrorAs(t, err, new(*observable.PanicError))
}

func TestRetriesAndFreshItemsTakeTurns(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var order []int
		_, err := retry.Each(observable.Range(0, 1000), every(0, 3).WithMaxElapsed(30*s), options{}, func(_ context.Context, v int) (int, error) {
			order = append(order, v)
			time.Sleep(100 * ms)
			return 0, map[int]error{0: errFlaky}[v]
		}).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Equal(t, []int{0, 0, 1, 0, 2, 0, 3, 4}, order[:8])
	})
}

type explosive struct{ error }

func (explosive) Unwrap() error { panic("bug") }

func TestOneItemCannotEndTheStream(t *testing.T) {
	crash := func(v int) {
		if v == 2 {
			panic("bug")
		}
	}
	fails := func(err error) func(context.Context, int) (int, error) {
		return func(_ context.Context, v int) (int, error) { return 0, map[int]error{2: err}[v] }
	}
	for name, c := range map[string]struct {
		opts   options
		policy retry.Policy
		err    error
	}{
		"Key":       {opts: options{Key: func(v int) string { crash(v); return "" }}},
		"Size":      {opts: options{Size: func(v int) int { crash(v); return 1 }}},
		"PolicyFor": {opts: options{PolicyFor: func(v int) retry.Policy { crash(v); return retry.Policy{} }}},
		"Context":   {opts: options{Context: func(ctx context.Context, v int) context.Context { crash(v); return ctx }}},
		"If":        {policy: every(0, 1).If(func(error) bool { panic("bug") }), err: errFlaky},
		"OnRetry":   {policy: every(0, 1).OnRetry(func(context.Context, retry.Event) { panic("bug") }), err: errFlaky},
		"its error": {err: explosive{errFlaky}},
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			var dead []int
			c.opts.DeadLetter = func(_ context.Context, v int, err error) error {
				assert.ErrorAs(t, err, new(*observable.PanicError), name)
				dead = append(dead, v)
				return nil
			}
			results, err := retry.Each(observable.Range(0, 5), c.policy, c.opts, fails(c.err)).ToSlice(h.Context())
			require.NoError(t, err, name)
			assert.Len(t, results, 5, name)
			assert.Equal(t, []int{2}, dead, name)
		})
	}
}

func TestNoMoreHooksRunThanThereAreWorkers(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		slow := func(context.Context, retry.Event) { time.Sleep(s) }
		_, err := retry.Each(observable.Range(0, 10), every(0, 1).OnRetry(slow).OnGiveUp(slow), options{Workers: 2}, failing).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Equal(t, 10*s, h.Elapsed())
	})
}

func TestBytesPauseTheSource(t *testing.T) {
	for want, opts := range map[int]options{3: {MaxBytes: 250 << 20}, 1: {MaxBytes: 1}, 2: {MaxBytes: 200 << 20}} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			taken := 0
			opts.Size = func(int) int { return 100 << 20 }
			rec := testutil.Record(h, retry.Each(operators.Tap(observable.Range(0, 9), func(int) { taken++ }), every(s, 1), opts, failing))
			h.Advance(0)
			assert.Equal(t, want, taken)
			h.Advance(time.Minute)
			assert.Len(t, rec.Events(), 10)
		})
	}
}

func TestRetryDoesNotQueueBehindOtherTenants(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var order []int
		opts := options{PolicyFor: func(int) retry.Policy { return every(ms, 1).WithLimiter(retry.NewLimiter(retry.LimiterOptions{})) }}
		_, err := retry.Each(observable.Range(0, 500), retry.Policy{}, opts, func(_ context.Context, v int) (int, error) {
			order = append(order, v)
			time.Sleep(100 * ms)
			return 0, map[int]error{0: errFlaky}[v]
		}).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Contains(t, order[1:4], 0)
	})
}

func TestStopLetsNoItemPassOneThatItLeavesUnfinished(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		stop := make(chan struct{})
		time.AfterFunc(time.Minute, func() { close(stop) })
		p := every(s, 1).WithBreaker(retry.NewBreaker(retry.BreakerOptions{}))
		results, err := retry.Each(observable.Just(1, 3, 5), p, options{Key: parity, Stop: stop}, func(_ context.Context, v int) (int, error) {
			assert.Equal(t, 1, v)
			return 0, errFlaky
		}).ToSlice(h.Context())
		assert.ErrorContains(t, err, "left 3 of the items unfinished")
		assert.ErrorIs(t, err, retry.ErrOpen)
		require.Len(t, results, 3)
		for i, r := range results {
			assert.Equal(t, 2*i+1, r.Input)
			assert.ErrorIs(t, r.Err, retry.ErrOpen)
		}
	})
}
