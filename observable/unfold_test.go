package observable_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/testutil"
)

// nap waits for n milliseconds, or for ctx to end.
func nap(ctx context.Context, n time.Duration) error {
	_, err := observable.Timer(n * time.Millisecond).First(ctx)
	return err
}

func drainedAt[T any](n time.Duration, src observable.Observable[T]) observable.Observable[T] {
	return operators.DrainOn(src, observable.Timer(n*time.Millisecond))
}

func TestUnfoldDiagrams(t *testing.T) {
	upToThree := func(result func(page int, err error) error) observable.Observable[int] {
		return observable.Unfold(1, func(ctx context.Context, page int) (int, int, bool, error) {
			return page, page + 1, page < 3, result(page, nap(ctx, 2))
		})
	}
	heeding := upToThree(func(_ int, err error) error { return err })
	for want, src := range map[string]observable.Observable[int]{
		"--1-2-(3|)": heeding,
		"--1|":       drainedAt(3, heeding),
		"--1(2|)":    drainedAt(3, upToThree(func(int, error) error { return nil })),
		"--1-2-(3|) 1s": drainedAt(3, operators.ConcatMap(observable.Just(0), func(int) observable.Observable[int] {
			return heeding
		})),
		"--1-#": upToThree(func(page int, _ error) error { return map[int]error{2: errBoom}[page] }),
	} {
		testutil.Run(t, func(_ *testing.T, h *testutil.Harness) { testutil.Record(h, src).Expect(want) })
	}
}

func TestUnfoldStepsOnlyWhenAValueIsWanted(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		steps := 0
		endless := observable.Unfold(1, func(ctx context.Context, n int) (int, int, bool, error) {
			steps++
			return n, n + 1, true, nap(ctx, 2)
		})
		rec := testutil.Record(h, operators.Take(endless, 2))
		h.Advance(time.Millisecond)
		rec.Pause()
		h.Advance(5 * time.Millisecond)
		assert.Equal(t, 1, steps)
		rec.Resume()
		rec.Expect("------1-(2|)")
		assert.Equal(t, 2, steps)
	})
}

func TestUnfoldTakesFlatMemory(t *testing.T) {
	pages := 1_000_000
	if testing.Short() {
		pages = 50_000
	}
	src := observable.Unfold(1, func(_ context.Context, n int) (int, int, bool, error) { return n, n + 1, n < pages, nil })
	seen, before, growth := 0, testkit.LiveHeap(), int64(0)
	require.NoError(t, src.ForEach(t.Context(), func(page int) error {
		seen++
		if page == pages-1 {
			growth = testkit.LiveHeap() - before
		}
		return nil
	}))
	assert.Equal(t, pages, seen)
	assert.Less(t, growth, int64(256<<10))
	t.Logf("%d pages: the heap grew by %d KB", pages, growth>>10)
}
