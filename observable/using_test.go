package observable_test

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/testutil"
)

type words = observable.Observable[string]

func TestUsingReleasesBetweenItsGoroutinesAndItsEnd(t *testing.T) {
	cancelledAt := func(n time.Duration) func(*testutil.Harness, words) *testutil.Recorder[string] {
		return func(h *testutil.Harness, src words) *testutil.Recorder[string] {
			rec := testutil.Record(h, src)
			h.Advance(n * time.Millisecond)
			rec.Cancel()
			return rec
		}
	}
	through := func(apply func(words) words) func(*testutil.Harness, words) *testutil.Recorder[string] {
		return func(h *testutil.Harness, src words) *testutil.Recorder[string] { return testutil.Record(h, apply(src)) }
	}
	for _, c := range []struct {
		name, want string
		log        []string
		record     func(*testutil.Harness, words) *testutil.Recorder[string]
	}{
		{"completion", "--a---|", []string{"left at 5ms", "released at 6ms: <nil>"}, testutil.Record[string]},
		{"cancelled in use", "--a--#", []string{"left at 4ms", "released at 5ms: context canceled"}, cancelledAt(3)},
		{"cancelled in open", "---#", []string{"released at 3ms: context canceled"}, cancelledAt(1)},
		{"downstream leaves", "--a-|", []string{"left at 3ms", "released at 4ms: context canceled"},
			through(func(s words) words { return operators.Take(s, 1) })},
		{"drained in use", "--a--|", []string{"left at 4ms", "released at 5ms: <nil>"},
			through(func(s words) words { return drainedAt(3, s) })},
		{"drained in open", "---|", []string{"released at 3ms: context canceled"},
			through(func(s words) words { return drainedAt(1, s) })},
	} {
		t.Run(c.name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				var log []string
				src := observable.Using(func(ctx context.Context) (context.Context, error) {
					return ctx, nap(h.Context(), 2) // It succeeds, whatever happens meanwhile.
				}, func(context.Context) words {
					return observable.Create(func(ctx context.Context, emit func(string) error) error {
						err := emit("a")
						_, _ = nap(ctx, 2), nap(h.Context(), 1)
						log = append(log, fmt.Sprint("left at ", h.Elapsed()))
						return err
					})
				}, func(ctx context.Context) {
					_ = nap(h.Context(), 1)
					log = append(log, fmt.Sprintf("released at %v: %v", h.Elapsed(), ctx.Err()))
				})
				c.record(h, src).Expect(c.want)
				assert.Equal(t, c.log, log)
			})
		})
	}
}

func TestUsingHasNothingToReleaseIfOpenFails(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		src := observable.Using(func(ctx context.Context) (int, error) { return 0, fmt.Errorf("%w, %w", errBoom, nap(ctx, 2)) },
			func(int) words { panic("used") }, func(int) { t.Error("released") })
		drained := testutil.Record(h, drainedAt(1, src))
		testutil.Record(h, src).ExpectOf("--#", testutil.Legend[string]{Err: errBoom})
		drained.Expect("-|")
	})
}

func TestUsingReleasesAfterAPanicAndFromTheInsideOut(t *testing.T) {
	var released []string
	using := func(name string, use func() words) words {
		return observable.Using(func(context.Context) (string, error) { return name, nil },
			func(string) words { return use() }, func(name string) { released = append(released, name) })
	}
	_, err := using("connection", func() words {
		return using("cursor", func() words { panic("mine") })
	}).ToSlice(t.Context())
	assert.ErrorAs(t, err, new(*observable.PanicError))
	assert.Equal(t, []string{"cursor", "connection"}, released)
}

func TestUsingLeaksNothingWhenACancellationRaces(t *testing.T) {
	var opened, released atomic.Int64
	src := observable.Using(func(context.Context) (int64, error) { return opened.Add(1), nil },
		func(int64) words { return observable.Never[string]() }, func(int64) { released.Add(1) })
	for i := range 2000 {
		sub := src.Subscribe(t.Context(), func(string) {})
		for range i % 8 {
			runtime.Gosched()
		}
		sub.Cancel()
		<-sub.Done()
		if !assert.Equal(t, opened.Load(), released.Load()) {
			return
		}
	}
	assert.NotZero(t, opened.Load())
}

func TestMistakesInSourcesPanic(t *testing.T) {
	open := func(context.Context) (int, error) { return 0, nil }
	testkit.Mistakes(t, map[string]func(){
		"Unfold: step is nil":       func() { observable.Unfold[int, int](0, nil) },
		"Using: release is nil":     func() { observable.Using(open, func(int) words { return observable.Just("") }, nil) },
		"NewReplaySubject: n is -1": func() { observable.NewReplaySubject[int](-1) },
	})
}
