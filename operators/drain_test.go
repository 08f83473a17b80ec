package operators_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

type numbers = observable.Observable[int]

func upTo(n int) []int {
	values := make([]int, n)
	for i := range values {
		values[i] = i
	}
	return values
}

func valuesOf[T any](rec *testutil.Recorder[T]) (values []T) {
	for _, e := range rec.Events() {
		if !e.Done {
			values = append(values, e.Value)
		}
	}
	return values
}

func TestDrainDiagrams(t *testing.T) {
	again := retry.Forever().WithBackoff(backoff.Constant(2 * ms))
	inner := func(a, b text) text { return op.MergeMap(a, 9, func(string) text { return b }) }
	for _, c := range []struct {
		name, a, b, want string // the drain comes at 3 ms
		apply            func(a, b text) text
	}{
		{"an open batch", "ab---c", "", "---(2|)", func(a, _ text) text { return sizes(a, 5, 0) }},
		{"delayed values", "ab---c", "", "-----a(b|)", func(a, _ text) text { return op.Delay(a, 5*ms) }},
		{"a partial result", "ab---c", "", "---(b|)", func(a, _ text) text { return op.TakeLast(a, 1) }},
		{"no later source", "a", "b|", "a--|", func(a, b text) text { return op.Concat(a, b) }},
		{"a retry in its wait", "a-#", "", "a--|", func(a, _ text) text { return retry.Stream(a, again) }},
		{"a signal's wait", "a-#", "", "a--|", func(a, b text) text { return op.RetryWhen(a, func(error, int) text { return b }) }},
		{"no new round", "a", "", "a--|", func(a, _ text) text { return retry.Stream(a, again.WithRetryOnComplete()) }},
		{"an inner stream", "a", "-----x-y|", "-----x-y|", inner},
		{"an inner Concat", "a", "----x|", "----x----x|", func(a, b text) text { return inner(a, op.Concat(b, b)) }},
		{"an inner Repeat", "a", "----x|", "----x|", func(a, b text) text { return inner(a, op.Repeat(b, 9)) }},
		{"an inner retry", "a", "-x#", "-x---x#", func(a, b text) text { return inner(a, retry.Stream(b, again.WithMaxElapsed(3*ms))) }},
		{"an inner live feed", "a", "-x", "-x-|", func(a, b text) text { return inner(a, op.Share(b)) }},
		{"a fallback", "#", "-----x|", "-----x|", func(a, b text) text { return op.Catch(a, func(error) text { return b }) }},
		{"a signal", "a", "-------x", "-----(a|)", func(a, b text) text { return op.TakeUntil(op.Delay(a, 5*ms), b) }},
		{"Sample's ticks", "ab", "", "------a-|", func(a, _ text) text {
			return op.Sample(op.ConcatMap(op.Buffer(a, 1), func(v string) text { return op.Delay(observable.Just(v), 4*ms) }), 6*ms)
		}},
		{"a race that nobody has won", "a", "", "-----(a|)", func(a, b text) text { return op.Race(b, op.Delay(a, 5*ms)) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
				src := c.apply(testutil.Marbles(h, c.a).Observable(), testutil.Marbles(h, c.b).Observable())
				testutil.Record(h, op.DrainOn(src, observable.Timer(3*ms))).Expect(c.want)
			})
		})
	}
}

func TestDrainEndsEverySource(t *testing.T) {
	var subject observable.Subject[int]
	untilStopped := func(v int, err error) numbers {
		return observable.FromFunc(func(ctx context.Context) (int, error) { <-ctx.Done(); return v, err })
	}
	for want, sources := range map[string][]numbers{
		"---|": {
			observable.Never[int](), observable.Interval(time.Hour), subject.Observable(), untilStopped(0, errBoom),
			op.Map(observable.Timer(time.Hour), time.Time.Second),
			observable.Create(func(ctx context.Context, emit func(int) error) error { <-ctx.Done(); return emit(1) }),
		},
		"---(7|)": {untilStopped(7, nil)},
		"-----(1|)": {observable.FromSeq(func(yield func(int) bool) {
			time.Sleep(5 * ms)
			if yield(1) {
				t.Error("the iterator was asked for more")
			}
		})},
	} {
		for _, src := range sources {
			testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
				testutil.Record(h, op.DrainOn(src, observable.Timer(3*ms))).Expect(want)
			})
		}
	}
	count, err := op.DrainOn(op.Reduce(observable.Range(0, math.MaxInt), 0, func(n, _ int) int { return n + 1 }), observable.Timer(0)).ToSlice(t.Context())
	require.NoError(t, err)
	assert.Len(t, count, 1)
}

func TestFailedSignalDrainsFirst(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		testutil.Record(h, op.DrainOn(sizes(testutil.Marbles(h, "ab").Observable(), 5, 0), testutil.Marbles(h, "---#").Observable())).Expect("---(2#)")
	})
}

func TestStopDeliversWhatEarlierStagesHold(t *testing.T) {
	ch, stop := make(chan int), make(chan struct{})
	go func() {
		defer close(stop)
		for v := range 250 {
			ch <- v
		}
	}()
	results, err := retry.Each(op.Batch(observable.FromChan(ch), 100, 0), retry.Policy{}, retry.EachOptions[[]int]{Stop: stop},
		func(_ context.Context, batch []int) (int, error) { return len(batch), nil }).ToSlice(t.Context())
	require.NoError(t, err)
	require.Len(t, results, 3)
	assert.Equal(t, 50, results[2].Value)
}

func TestStopDoesNotOvertakeAPublish(t *testing.T) {
	stops := map[string]func(numbers, observable.Observable[struct{}]) numbers{
		"DrainOn": op.DrainOn[int, struct{}], "TakeUntil": op.TakeUntil[int, struct{}],
	}
	between := map[string]func(numbers) numbers{
		"nothing": same[numbers], "Share": op.Share[int],
		"two Shares": func(s numbers) numbers { return op.Share(op.Share(s)) },
		"ConcatMap":  func(s numbers) numbers { return op.ConcatMap(s, func(v int) numbers { return observable.Just(v) }) },
	}
	for stopName, stopped := range stops {
		for stageName, stage := range between {
			t.Run(stopName+"/"+stageName, func(t *testing.T) {
				testutil.Explore(t, 20, func(t *testing.T, h *testutil.Harness) {
					var subject observable.Subject[int]
					var got []int
					stop, done := make(chan struct{}), make(chan error)
					go func() {
						done <- stopped(stage(subject.Observable()), observable.FromChan(stop)).ForEach(h.Context(), func(v int) error {
							got = append(got, v)
							time.Sleep(ms)
							return nil
						})
					}()
					h.Advance(0)
					for v := range 50 {
						require.NoError(t, subject.Publish(h.Context(), v))
					}
					close(stop)
					require.NoError(t, <-done)
					assert.Equal(t, upTo(50), got)
				})
			})
		}
	}
}

func TestCutDoesNotWaitForAStageThatIsFull(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var subject observable.Subject[int]
		stuck := op.ConcatMap(subject.Observable(), func(int) numbers { return observable.Never[int]() })
		rec := testutil.Record(h, op.TakeUntil(stuck, observable.Timer(3*ms)))
		require.NoError(t, subject.Publish(h.Context(), 1))
		require.NoError(t, subject.Publish(h.Context(), 2))
		rec.Expect("---|")
	})
}

func TestShareDrainsItsSourceWithItsLastSubscriber(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		shared := op.Share(sizes(testutil.Marbles(h, "abc").Observable(), 5, 0))
		early := testutil.Record(h, op.DrainOn(shared, observable.Timer(ms)))
		first := testutil.Record(h, op.DrainOn(shared, observable.Timer(4*ms)))
		second := testutil.Record(h, op.DrainOn(shared, observable.Timer(4*ms)))
		early.Expect("-|")
		first.Expect("----(3|)")
		second.Expect("----(3|)")
	})
}

func TestRetryLosesOnlyTheValueThatFailed(t *testing.T) {
	ch := make(chan int, 100)
	for v := range 100 {
		ch <- v
	}
	close(ch)
	src := op.ConcatMap(observable.FromChan(ch), func(v int) numbers {
		return observable.FromFunc(func(context.Context) (int, error) { return v, map[int]error{5: errBoom}[v] })
	})
	got, err := retry.Stream(src, retry.MaxRetries(1).WithBackoff(backoff.Constant(0))).ToSlice(t.Context())
	require.NoError(t, err)
	assert.Len(t, got, 99)
}

func TestValueReceivedAsAnAttemptEndsGoesToTheNext(t *testing.T) {
	testutil.Explore(t, 20, func(t *testing.T, h *testutil.Harness) {
		ch := make(chan int)
		go func() {
			defer close(ch)
			for v := range 50 {
				time.Sleep(ms)
				ch <- v
			}
		}()
		got, err := retry.Stream(op.Timeout(observable.FromChan(ch), ms), retry.Forever().WithBackoff(backoff.Constant(0))).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Equal(t, upTo(50), got)
	})
}

func TestEmitReportsTheValueThatEndedTheStream(t *testing.T) {
	var outcomes []error
	_, err := op.Take(observable.Create(func(ctx context.Context, emit func(int) error) error {
		outcomes = append(outcomes, emit(1), ctx.Err(), emit(2), ctx.Err(), emit(3))
		return nil
	}), 2).ToSlice(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []error{nil, nil, nil, context.Canceled, context.Canceled}, outcomes)

	asked := 0
	endless := op.Take(observable.FromSeq(func(yield func(int) bool) {
		for asked = 1; yield(asked); {
			asked++
		}
	}), 2)
	_, _ = endless.ToSlice(t.Context())
	assert.Equal(t, 2, asked)
	_ = endless.ForEach(t.Context(), func(int) error { return nil })
	assert.Equal(t, 2, asked)
}
