package observable_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/testutil"
)

var errBoom = errors.New("boom")

// counting emits until it is stopped, and takes a second to leave.
func counting(left *bool) observable.Observable[int] {
	return observable.Create(func(_ context.Context, emit func(int) error) error {
		defer func() { time.Sleep(time.Second); *left = true }()
		for v := 0; ; v++ {
			if err := emit(v); err != nil {
				return err
			}
		}
	})
}

func TestConsumersReportValuesAndTheEnd(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		src := operators.Concat(observable.Range(1, 2), observable.Fail[int](errBoom))
		values, err := src.ToSlice(h.Context())
		assert.Equal(t, []int{1, 2}, values)
		assert.Same(t, errBoom, err)

		var ends []error
		for _, err := range src.All(h.Context()) {
			ends = append(ends, err)
		}
		assert.Equal(t, []error{nil, nil, errBoom}, ends)

		first, err := src.First(h.Context())
		assert.Equal(t, 1, first)
		assert.NoError(t, err)
		_, err = observable.Empty[int]().First(h.Context())
		assert.ErrorIs(t, err, observable.ErrEmpty)
	})
}

func TestLeavingWaitsForTheSource(t *testing.T) {
	for name, leave := range map[string]func(*testing.T, context.Context, observable.Observable[int]){
		"error": func(t *testing.T, ctx context.Context, src observable.Observable[int]) {
			assert.Same(t, errBoom, src.ForEach(ctx, func(int) error { return errBoom }))
		},
		"break": func(t *testing.T, ctx context.Context, src observable.Observable[int]) {
			for _, err := range src.All(ctx) {
				assert.NoError(t, err)
				break
			}
		},
		"First": func(_ *testing.T, ctx context.Context, src observable.Observable[int]) { _, _ = src.First(ctx) },
		"panic": func(t *testing.T, ctx context.Context, src observable.Observable[int]) {
			assert.PanicsWithValue(t, "mine", func() { _ = src.ForEach(ctx, func(int) error { panic("mine") }) })
		},
		"Goexit": func(_ *testing.T, ctx context.Context, src observable.Observable[int]) {
			var g sync.WaitGroup
			g.Go(func() { _ = src.ForEach(ctx, func(int) error { runtime.Goexit(); return nil }) })
			g.Wait()
		},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				left := false
				leave(t, h.Context(), counting(&left))
				assert.True(t, left)
			})
		})
	}
}

func TestCancellationIsNeverCompletion(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		ctx, cancel := context.WithCancelCause(h.Context())
		quiet := observable.Create(func(context.Context, func(int) error) error {
			cancel(errBoom)
			return nil
		})
		_, err := quiet.ToSlice(ctx)
		assert.ErrorIs(t, err, context.Canceled)
		assert.ErrorIs(t, err, errBoom, "the cause comes along")

		started := false
		_, err = observable.Defer(func() observable.Observable[int] { started = true; return quiet }).ToSlice(ctx)
		assert.ErrorIs(t, err, context.Canceled)
		assert.False(t, started)

		ctx, cancel = context.WithCancelCause(h.Context())
		err = operators.Take(observable.Just(1), 1).ForEach(ctx, func(int) error { cancel(nil); return nil })
		assert.ErrorIs(t, err, context.Canceled)

		ctx, cancel = context.WithCancelCause(h.Context())
		_, err = operators.Tap(observable.Just(1), func(int) { cancel(nil) }).ToSlice(ctx)
		assert.ErrorIs(t, err, context.Canceled)
	})
}

func TestOneSubscribersCancelSparesAnother(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		for _, ticks := range []observable.Observable[int]{observable.Interval(time.Second), operators.Share(observable.Interval(time.Second))} {
			var a, b int
			first := ticks.Subscribe(h.Context(), func(int) { a++ })
			second := ticks.Subscribe(h.Context(), func(int) { b++ })
			h.Advance(3500 * time.Millisecond)
			assert.NoError(t, first.Err())
			first.Cancel()
			h.Advance(3 * time.Second)
			assert.Equal(t, [2]int{3, 6}, [2]int{a, b})
			assert.ErrorIs(t, first.Err(), context.Canceled)
			second.Cancel()
		}
	})
}

func TestTimeMovesWhileTheConsumerSleeps(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		merged := operators.Merge(observable.Just(1), observable.FromSeq(slices.Values([]int{2})))
		require.NoError(t, merged.ForEach(h.Context(), func(int) error { time.Sleep(time.Second); return nil }))
		assert.Equal(t, 2*time.Second, h.Elapsed())
		<-merged.Subscribe(h.Context(), func(int) { time.Sleep(time.Second) }).Done()
		assert.Equal(t, 4*time.Second, h.Elapsed())
	})
}

func TestEndlessSynchronousSourceGivesWay(t *testing.T) {
	endless := operators.Filter(observable.Range(0, math.MaxInt), func(int) bool { return false })
	_, err := operators.TakeUntil(endless, observable.Timer(0)).ToSlice(t.Context())
	assert.NoError(t, err)
	first, err := operators.Merge(endless, observable.Just(7)).First(t.Context())
	assert.NoError(t, err)
	assert.Equal(t, 7, first)
}

// The producer's emit finds the queue idle, and sets off an endless stream on it.
func TestProducerIsNotTrappedInTheQueue(t *testing.T) {
	producer := observable.Create(func(_ context.Context, emit func(int) error) error {
		return errors.Join(emit(1), emit(2))
	})
	src := operators.MergeMap(producer, 2, func(v int) observable.Observable[int] {
		return operators.Filter(observable.Range(0, math.MaxInt), func(int) bool { return v == 2 })
	})
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		_, err := src.First(h.Context())
		assert.NoError(t, err)
	})
}

func TestIntervalKeepsOneTickWhilePaused(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		rec := testutil.Record(h, observable.Interval(2*time.Millisecond))
		h.Advance(2 * time.Millisecond)
		rec.Pause()
		h.Advance(7 * time.Millisecond)
		rec.Resume()
		rec.Expect("--0------12-3")
	})
}

func TestTimerEmitsTheTime(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		want := time.Now().Add(time.Hour)
		got, err := observable.Timer(time.Hour).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Equal(t, []time.Time{want}, got)
	})
}

func TestEmitWaitsForTheConsumer(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var returned []time.Duration
		var leaked func(int) error
		src := observable.Create(func(_ context.Context, emit func(int) error) error {
			for v := range 2 {
				assert.NoError(t, emit(v))
				returned = append(returned, h.Elapsed())
			}
			leaked = emit
			return nil
		})
		require.NoError(t, src.ForEach(h.Context(), func(int) error { time.Sleep(time.Second); return nil }))
		assert.Equal(t, []time.Duration{time.Second, 2 * time.Second}, returned)
		assert.Error(t, leaked(3))
	})
}

func TestEmitFromManyGoroutines(t *testing.T) {
	const goroutines, each = 8, 2000
	src := observable.Create(func(_ context.Context, emit func([2]int) error) error {
		var all sync.WaitGroup
		for g := range goroutines {
			all.Go(func() {
				for i := range each {
					assert.NoError(t, emit([2]int{g, i}))
				}
			})
		}
		all.Wait()
		return nil
	})
	var next [goroutines]int
	count := func(v [2]int) {
		assert.Equal(t, next[v[0]]%each, v[1])
		next[v[0]]++
	}
	<-src.Subscribe(t.Context(), count).Done()
	require.NoError(t, src.ForEach(t.Context(), func(v [2]int) error { count(v); return nil }))
	assert.Equal(t, slices.Repeat([]int{2 * each}, goroutines), next[:])
}

func TestFromChanReceivesOnlyWhatIsWanted(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		ch := make(chan int, 5)
		for v := range 5 {
			ch <- v
		}
		rec := testutil.Record(h, operators.Take(observable.FromChan(ch), 2))
		rec.Pause()
		h.Advance(time.Millisecond)
		assert.Len(t, ch, 5)
		rec.Resume()
		rec.Expect("-(01|)")
		assert.Len(t, ch, 3)
		testutil.Record(h, observable.FromChan[int](nil)).Expect("1h")
	})
}

func TestFromSeq2EndsAtItsFirstError(t *testing.T) {
	values, err := observable.FromSeq2(func(yield func(int, error) bool) {
		_ = yield(1, nil) && yield(0, errBoom) && yield(2, nil)
	}).ToSlice(t.Context())
	assert.Equal(t, []int{1}, values)
	assert.ErrorIs(t, err, errBoom)
}

func TestTaskContextEndsWithTheTask(t *testing.T) {
	kept, err := observable.FromFunc(func(ctx context.Context) (context.Context, error) { return ctx, ctx.Err() }).First(t.Context())
	require.NoError(t, err)
	assert.ErrorIs(t, kept.Err(), context.Canceled)
	<-kept.Done()
}

func TestPanicKeepsItsValueAndStack(t *testing.T) {
	for _, src := range []observable.Observable[int]{
		observable.FromFunc(func(context.Context) (int, error) { panic(errBoom) }),
		observable.Defer(func() observable.Observable[int] { panic(errBoom) }),
		operators.Map(observable.FromSeq(slices.Values([]int{1})), func(int) int { panic(errBoom) }),
	} {
		_, err := src.ToSlice(t.Context())
		var p *observable.PanicError
		require.ErrorAs(t, err, &p)
		assert.Equal(t, errBoom, p.Value)
		assert.Contains(t, string(p.Stack), t.Name())
		assert.EqualError(t, err, "panic: boom")
	}
}

func TestPanicAfterCancellationIsReported(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		ctx, cancel := context.WithTimeout(h.Context(), time.Second)
		defer cancel()
		_, err := observable.FromFunc(func(ctx context.Context) (int, error) { <-ctx.Done(); panic(errBoom) }).ToSlice(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorAs(t, err, new(*observable.PanicError))
	})
}

func TestRangeReachesTheLargestInt(t *testing.T) {
	values, err := observable.Range(math.MaxInt-1, 2).ToSlice(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []int{math.MaxInt - 1, math.MaxInt}, values)
}

func TestMistakesPanic(t *testing.T) {
	var zero observable.Observable[int]
	testkit.Mistakes(t, map[string]func(){
		"observable.Range: count":           func() { observable.Range(0, -1) },
		"observable.Range: start":           func() { observable.Range(math.MaxInt, 2) },
		"observable.Fail: err":              func() { observable.Fail[int](nil) },
		"observable.Defer: build":           func() { observable.Defer[int](nil) },
		"observable.Interval: d":            func() { observable.Interval(0) },
		"observable.FromFunc: task":         func() { observable.FromFunc[int](nil) },
		"observable.Generate: produce":      func() { observable.Generate[int](nil) },
		"observable.Create: produce":        func() { observable.Create[int](nil) },
		"observable.FromSeq: seq":           func() { observable.FromSeq[int](nil) },
		"Observable.Subscribe: next":        func() { observable.Just(1).Subscribe(t.Context(), nil) },
		"Observable.ForEach: f":             func() { _ = observable.Just(1).ForEach(t.Context(), nil) },
		"Observable.ToSlice: the receiver ": func() { _, _ = zero.ToSlice(t.Context()) },
	})
}
