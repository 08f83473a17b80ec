package operators_test

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/testutil"
)

const ms = time.Millisecond

type text = observable.Observable[string]

var errBoom = errors.New("boom")

func same[T any](v T) T { return v }

func sizes(src text, size int, maxWait time.Duration) text {
	return op.Map(op.Batch(src, size, maxWait), func(b []string) string { return strconv.Itoa(len(b)) })
}

func first(a, _ string) string { return a }

func TestDiagrams(t *testing.T) {
	for _, c := range []struct {
		name, a, b, want, aSpan string
		apply                   func(a, b text) text
	}{
		{"batches of one", "abc|", "", "111|", "^--!", func(a, _ text) text { return sizes(a, 1, 0) }},
		{"no empty batch", "a 1s |", "", "---1 997ms |", "^ 1s !", func(a, _ text) text { return sizes(a, 5, 3*ms) }},
		{"the wait restarts with each batch", "ab-c----|", "", "-2----1-|", "^-------!", func(a, _ text) text { return sizes(a, 2, 3*ms) }},
		{"a batch precedes the error", "ab#", "", "--(2#)", "^-!", func(a, _ text) text { return sizes(a, 5, 0) }},
		{"no phantom value", "7 499ms |", "", "100ms 7 399ms |", "^ 499ms !", func(a, _ text) text { return op.Debounce(a, 100*ms) }},
		{"zip ends with its spent side", "1 9ms |", "20ms 2", "20ms (1|)", "^ 9ms !", func(a, b text) text { return op.Zip(a, b, first) }},
		{"a value on the dot is in time", "--a-b", "", "--a-b-#", "^-----!", func(a, _ text) text { return op.Timeout(a, 2*ms) }},
		{"a signal fires by completing", "a-b-c", "---|", "a-b|", "^--!", op.TakeUntil[string, string]},
		{"a signal's error ends the stream", "a-b", "-#", "-#", "^!", op.SkipUntil[string, string]},
		{"the loser is cancelled", "---a", "-b-c|", "-b-c|", "^!", func(a, b text) text { return op.Race(a, b) }},
		{"held values outlast the source's error", "ab#", "--x|", "--x--x#", "^-!", func(a, b text) text {
			return op.ConcatMap(op.Buffer(a, 64), func(string) text { return b })
		}},
		{"an inner error does not wait", "ab---|", "--#", "--#", "^-!", func(a, b text) text {
			return op.MergeMap(a, 2, func(string) text { return b })
		}},
		{"a group reopens", "aaba|", "", "a-ba|", "^---!", func(a, _ text) text {
			return op.GroupBy(a, 2, same, func(_ string, g text) text { return op.Throttle(op.Take(g, 2), time.Hour) })
		}},
		{"too many groups", "abc", "", "--(ab#)", "^-!", func(a, _ text) text {
			return op.GroupBy(a, 2, same, func(_ string, g text) text { return op.TakeLast(g, 1) })
		}},
		{"a group has one reader", "a", "", "(a#)", "(^!)", func(a, _ text) text {
			return op.GroupBy(a, 2, same, func(_ string, g text) text { return op.Merge(g, g) })
		}},
		{"a group may be ignored", "ab|", "", "ab|", "^-!", func(a, _ text) text {
			return op.GroupBy(a, 1, same, func(k string, _ text) text { return observable.Just(k) })
		}},
		{"the signal's error is final", "a#", "--#", "a--#", "^!", func(a, b text) text {
			return op.RetryWhen(a, func(error, int) text { return b })
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
				a := testutil.Marbles(h, c.a)
				testutil.Record(h, c.apply(a.Observable(), testutil.Marbles(h, c.b).Observable())).Expect(c.want)
				a.ExpectSubscriptions(c.aSpan)
			})
		})
	}
}

func TestSynchronousSourcesKeepRxJSOrder(t *testing.T) {
	untouched := observable.Defer(func() text { panic("subscribed") })
	ab, twice := observable.Just("a", "b"), func(v string) text { return observable.Just(v, v) }
	given := make(chan int)
	close(given)
	for want, sources := range map[string][]text{
		"aabb": {op.SwitchMap(ab, twice), op.ExhaustMap(ab, twice), op.MergeMap(ab, 2, twice)},
		"abcc": {op.Merge(op.Concat(observable.Just("a"), observable.Just("b")), twice("c"))},
		"ab": {
			op.Race(ab, untouched), op.SkipUntil(ab, observable.Just(0)), op.Buffer(ab, 0), op.SkipLast(ab, 0),
			op.ExhaustMap(ab, func(v string) text { return op.Finally(observable.Just(v), func(error) {}) }),
		},
		"": {
			op.TakeUntil(untouched, observable.Just(0)), op.TakeUntil(untouched, observable.FromChan(given)),
			op.Take(untouched, 0), op.TakeLast(untouched, 0), op.Repeat(untouched, 0),
			op.Concat[string](), op.Merge[string](), op.Race[string](),
		},
	} {
		for i, src := range sources {
			got, err := src.ToSlice(t.Context())
			assert.NoError(t, err, "%q, source %d", want, i)
			assert.Equal(t, want, strings.Join(got, ""), "source %d", i)
		}
	}
}

func TestPausedSiblingsResumeInTurn(t *testing.T) {
	endless := func(v string) text { return op.Repeat(observable.Just(v), math.MaxInt) }
	got := ""
	require.NoError(t, op.Take(op.Merge(endless("a"), endless("b"), endless("c")), 60).ForEach(t.Context(), func(v string) error {
		got += v
		return nil
	}))
	for _, v := range []string{"a", "b", "c"} {
		assert.InDelta(t, 20, strings.Count(got, v), 1, got)
	}
}

func TestTimeoutIgnoresPausedTime(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		// Zip adds a second gate between the recorder and the timeout.
		rec := testutil.Record(h, op.Zip(op.Timeout(observable.Never[int](), 5*ms), observable.Never[int](), add))
		h.Advance(2 * ms)
		rec.Pause()
		h.Advance(time.Second)
		rec.Resume()
		rec.ExpectOf("1s -----#", testutil.Legend[int]{Err: op.ErrTimeout})
	})
}

func TestSignalsAreNeverPaused(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		src := testutil.Marbles(h, "-a")
		rec := testutil.Record(h, op.TakeUntil(src.Observable(), testutil.Marbles(h, "---x").Observable()))
		rec.Pause()
		src.ExpectSubscriptions("^--!")
	})
}

func TestHoldingLimits(t *testing.T) {
	for limit, apply := range map[int]func(numbers) numbers{
		1 + 1024: func(s numbers) numbers { return op.Delay(s, ms) },
		1 + 7:    func(s numbers) numbers { return op.Buffer(s, 7) },
		1 + 3: func(s numbers) numbers {
			return op.MapConcurrent(s, 3, func(context.Context, int) (int, error) { return 0, nil })
		},
		2: func(s numbers) numbers {
			return op.MergeMap(s, 2, func(int) numbers { return observable.Never[int]() })
		},
		64: func(s numbers) numbers { return op.Zip(s, observable.Never[int](), add) },
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			made := 0
			// The consumer takes one value, and then no more.
			src := apply(op.Tap(observable.Range(0, 5000), func(int) { made++ }))
			go func() { _ = src.ForEach(h.Context(), func(int) error { <-h.Context().Done(); return nil }) }()
			h.Advance(time.Second)
			assert.Equal(t, limit, made)
		})
	}
}

func TestMapConcurrentKeepsOrderUpToAnError(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var started []int
		rec := testutil.Record(h, op.MapConcurrent(observable.Just(5, 2, 1, 9, 7), 4, func(ctx context.Context, v int) (int, error) {
			started = append(started, v)
			select {
			case <-time.After(time.Duration(v) * ms):
			case <-ctx.Done():
			}
			if v == 1 {
				return 0, errBoom
			}
			return v, nil
		}))
		rec.ExpectOf("-----(52#)", testutil.Legend[int]{Err: errBoom})
		assert.Equal(t, []int{5, 2, 1, 9}, started)
	})
}

func TestSynchronousChainsTakeConstantStack(t *testing.T) {
	const n = 1_000_000
	one := observable.Just(1)
	many := make([]observable.Observable[int], n)
	for i := range many {
		many[i] = one
	}
	for name, src := range map[string]observable.Observable[int]{
		"ConcatMap": op.ConcatMap(observable.Range(0, n), func(int) observable.Observable[int] { return one }),
		"Concat":    op.Concat(many...),
		"Repeat":    op.Repeat(one, n),
	} {
		count, deepest := 0, 0
		<-src.Subscribe(t.Context(), func(int) {
			if count++; count%997 == 0 {
				deepest = max(deepest, testkit.StackDepth())
			}
		}).Done()
		assert.Equal(t, n, count, name)
		assert.Less(t, deepest, 30, name)
	}
}

func TestStreamThatEndsInItselfDoesNotGrow(t *testing.T) {
	var poll observable.Observable[int]
	poll = op.Concat(observable.Just(1), observable.Defer(func() observable.Observable[int] { return poll }))
	before, count := testkit.LiveHeap(), 0
	require.NoError(t, op.Take(poll, 200_000).ForEach(t.Context(), func(int) error {
		if count++; count == 199_999 {
			assert.Less(t, testkit.LiveHeap()-before, int64(1<<20))
		}
		return nil
	}))
}

func TestFinallyFollowsTheSourcesGoroutines(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var ended []testutil.Event[int]
		slow := observable.Create(func(_ context.Context, emit func(int) error) error {
			defer time.Sleep(time.Second)
			return emit(1)
		})
		note := func(err error) { ended = append(ended, testutil.Event[int]{At: h.Elapsed(), Err: err}) }
		testutil.Record(h, op.Take(op.Finally(slow, note), 1)).Expect("1 999ms |")
		testutil.Record(h, op.Finally(op.Take(slow, 1), note)).Expect("1s 1 999ms |")
		assert.Equal(t, []testutil.Event[int]{{At: time.Second, Err: context.Canceled}, {At: 2 * time.Second}}, ended)
	})
}

func TestNaNKeysAreNotRemembered(t *testing.T) {
	nan := math.NaN()
	got, err := op.Distinct(observable.Just(nan, nan, nan, 1, 2, 1), 1, same).ToSlice(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []float64{1, 2, 1}, got[3:])

	got, err = op.GroupBy(observable.Just(nan, nan, nan), 1, same, func(_ float64, g observable.Observable[float64]) observable.Observable[float64] {
		return op.Take(g, 1)
	}).ToSlice(t.Context())
	require.NoError(t, err)
	assert.Len(t, got, 3)
}

func TestShareReportsAPanicInItsTeardown(t *testing.T) {
	src := op.Finally(op.Concat(observable.Just(1), observable.Never[int]()), func(error) { panic(errBoom) })
	_, err := op.Take(op.Share(src), 1).ToSlice(t.Context())
	assert.ErrorIs(t, err, errBoom)
}

func TestSynchronousWinnerLeavesNoSubscription(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		loser := testutil.Marbles(h, "x")
		testutil.Record(h, op.Race(observable.Just("a"), loser.Observable())).Expect("(a|)")
		loser.ExpectSubscriptions()
	})
}

func TestShareOpensWithTheFirstAndClosesAfterTheLast(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		src := testutil.Marbles(h, "-a-b-c-d-e")
		shared := op.Share(src.Observable())
		first := testutil.Record(h, op.Take(shared, 2))
		h.Advance(2 * ms)
		second := testutil.Record(h, op.Take(shared, 2))
		h.Advance(4 * ms)
		third := testutil.Record(h, op.Take(shared, 1))
		first.Expect("-a-(b|)")
		second.Expect("---b-(c|)")
		third.Expect("-------(a|)")
		src.ExpectSubscriptions("^----!", "------^!")
	})
}

func TestShareWaitsForTheOldConnection(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var opened []time.Duration
		shared := op.Share(observable.FromFunc(func(ctx context.Context) (int, error) {
			opened = append(opened, h.Elapsed())
			if len(opened) == 1 {
				<-ctx.Done()
				time.Sleep(3 * ms)
			}
			return 7, nil
		}))
		first := testutil.Record(h, shared)
		h.Advance(0)
		first.Cancel()
		h.Advance(ms)
		testutil.Record(h, shared).Expect("---(7|)")
		first.Expect("---#")
		assert.Equal(t, []time.Duration{0, 3 * ms}, opened)
	})
}

func TestSlowSharerHoldsUpTheRestUnlessItDrops(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		shared, dropped := op.Share(observable.Range(0, 1000)), 0
		slow, quick := testutil.Record(h, shared), testutil.Record(h, shared)
		lossy := testutil.Record(h, op.KeepLatest(shared, 10, func(int) { dropped++ }))
		slow.Pause()
		lossy.Pause()
		h.Advance(ms)
		assert.Len(t, quick.Events(), 64)
		slow.Resume()
		h.Advance(ms)
		assert.Len(t, slow.Events(), 1001)
		assert.Len(t, quick.Events(), 1001)
		assert.Equal(t, 990, dropped)
	})
}

func TestMistakesPanic(t *testing.T) {
	var zero text
	src := observable.Just("a")
	testkit.Mistakes(t, map[string]func(){
		"operators.Map: f":                func() { op.Map[string, int](src, nil) },
		"operators.Map: src":              func() { op.Map(zero, same) },
		"operators.FilterMap: f":          func() { op.FilterMap[string, int](src, nil) },
		"operators.Filter: keep":          func() { op.Filter(src, nil) },
		"operators.Take: n":               func() { op.Take(src, -1) },
		"operators.TakeUntil: signal":     func() { op.TakeUntil(src, zero) },
		"operators.Distinct: capacity":    func() { op.Distinct(src, 0, same) },
		"operators.MergeMap: n":           func() { op.MergeMap(src, 0, func(string) text { return src }) },
		"operators.SwitchMap: f":          func() { op.SwitchMap[string, int](src, nil) },
		"operators.Merge: one of sources": func() { op.Merge(src, zero) },
		"operators.Zip: b":                func() { op.Zip(src, zero, first) },
		"operators.Batch: size":           func() { op.Batch(src, 0, 0) },
		"operators.Delay: d":              func() { op.Delay(src, -1) },
		"operators.Timeout: d":            func() { op.Timeout(src, 0) },
		"operators.Repeat: times":         func() { op.Repeat(src, -1) },
		"operators.KeepLatest: onDrop":    func() { op.KeepLatest(src, 1, nil) },
		"operators.RetryWhen: signal":     func() { op.RetryWhen[string, int](src, nil) },
	})
	_, err := op.ConcatMap(src, func(string) text { return zero }).ToSlice(t.Context())
	assert.ErrorContains(t, err, "operators.ConcatMap: the result of f is the zero Observable")
}

// Zip's two sides resume each other for ever, and never run out of fuel.
func TestEndlessSiblingDoesNotHoldUpACall(t *testing.T) {
	endless := op.Filter(op.Zip(observable.Range(0, math.MaxInt), observable.Range(0, math.MaxInt), add), func(int) bool { return false })
	calls := op.MapConcurrent(observable.Range(0, 3), 1, func(_ context.Context, v int) (int, error) { return v, nil })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for range 50 {
		_, err := op.Take(op.MergeMap(calls, 3, func(v int) observable.Observable[int] {
			return op.Concat(observable.Just(v), endless)
		}), 3).ToSlice(ctx)
		require.NoError(t, err)
	}
}

// A consumer takes several values at a time from a Buffer just before it.
func TestBufferKeepsItsExactSizeForABlockingConsumer(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		made, next := 0, 0
		buffered := op.Buffer(op.Concat(op.Tap(observable.Range(0, 1000), func(int) { made++ }), observable.Fail[int](errBoom)), 200)
		err := buffered.ForEach(h.Context(), func(v int) error {
			h.Advance(ms)
			require.Equal(t, next, v)
			next++
			require.Equal(t, min(next+200, 1000), made)
			return nil
		})
		assert.Same(t, errBoom, err)
		assert.Equal(t, 1000, next)
	})
}
