package operators_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

// readLines emits 100 values, one each millisecond.
func readLines(_ context.Context, emit func(int) error) error {
	for line := range 100 {
		time.Sleep(ms)
		if err := emit(line); err != nil {
			return err
		}
	}
	return nil
}

func drainedMidway(src numbers) numbers { return op.DrainOn(src, observable.Timer(25*ms+ms/2)) }

// innerPlaces run the stream from work for one accepted value.
var innerPlaces = map[string]func(work func() numbers) numbers{
	"ConcatMap":  func(work func() numbers) numbers { return op.ConcatMap(observable.Just(0), ignoring[int](work)) },
	"ExhaustMap": func(work func() numbers) numbers { return op.ExhaustMap(observable.Just(0), ignoring[int](work)) },
	"Catch": func(work func() numbers) numbers {
		return op.Catch(observable.Fail[int](errBoom), ignoring[error](work))
	},
	"GroupBy": func(work func() numbers) numbers {
		return op.GroupBy(observable.Just(0), 1, same, func(int, numbers) numbers { return work() })
	},
	"a Share within": func(work func() numbers) numbers {
		return op.ConcatMap(observable.Just(0), func(int) numbers { return op.Share(work()) })
	},
	"a Share around": func(work func() numbers) numbers {
		return op.Share(op.ConcatMap(observable.Just(0), ignoring[int](work)))
	},
}

func ignoring[T any](work func() numbers) func(T) numbers { return func(T) numbers { return work() } }

func TestDrainThatCutsAnInnerCreateShortSaysSo(t *testing.T) {
	for name, inner := range innerPlaces {
		t.Run(name, func(t *testing.T) {
			testutil.Explore(t, 5, func(t *testing.T, h *testutil.Harness) {
				seen := func(context.Context, retry.Event) { t.Error("a retry saw the error") }
				guarded := func(src numbers) numbers {
					return op.Catch(retry.Stream(src, retry.MaxRetries(3).OnRetry(seen).OnGiveUp(seen)), func(error) numbers { return observable.Just(-1) })
				}
				cut := inner(func() numbers { return guarded(observable.Create(readLines)) })
				held := op.Delay(observable.Just(25), time.Second)
				got, err := guarded(drainedMidway(op.Merge(guarded(cut), held))).ToSlice(h.Context())
				assert.Equal(t, upTo(26), got, "the drain goes on")
				require.ErrorContains(t, err, "Generate")
				assert.ErrorContains(t, err, "cutshort_test.go")
				assert.NotErrorIs(t, err, context.Canceled, "a caller may ignore that at a shutdown")
			})
		})
	}
}

func TestBranchesOfAShareReportEachCutOnce(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		shared := op.ShareAfter(op.MergeMap(observable.Range(0, 2), 2, func(int) numbers { return observable.Create(readLines) }), 2)
		_, err := drainedMidway(op.Merge(shared, shared)).ToSlice(h.Context())
		require.Error(t, err)
		assert.Equal(t, 2, strings.Count(err.Error(), "cut short the inner Create"))
	})
}

func TestDrainLetsAnInnerGenerateFinish(t *testing.T) {
	file := func() numbers { return observable.Generate(readLines) }
	for name, inner := range innerPlaces {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			got, err := drainedMidway(inner(file)).ToSlice(h.Context())
			require.NoError(t, err, name)
			assert.Equal(t, upTo(100), got, name)
		})
	}
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		failing := observable.Generate(func(context.Context, func(int) error) error { time.Sleep(time.Second); return errBoom })
		_, err := drainedMidway(innerPlaces["ConcatMap"](func() numbers { return failing })).ToSlice(h.Context())
		assert.Equal(t, errBoom, err, "its failure is an ordinary one")
	})
}

func TestCreateThatBeginsInADrainSaysSo(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		attempts := 0
		_, err := retry.Do(h.Context(), retry.MaxRetries(3), func(ctx context.Context) ([]int, error) {
			attempts++
			return drainedMidway(op.ConcatMap(op.Delay(observable.Just(0), time.Second), func(int) numbers {
				return observable.Create(func(ctx context.Context, _ func(int) error) error {
					assert.Error(t, ctx.Err())
					return errBoom
				})
			})).ToSlice(ctx)
		})
		require.ErrorContains(t, err, "Generate")
		assert.ErrorIs(t, err, errBoom)
		assert.Equal(t, 1, attempts)
	})
}

func TestStopOfEachReportsACreateThatItCutsShort(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		stop := make(chan struct{})
		time.AfterFunc(25*ms+ms/2, func() { close(stop) })
		lines := innerPlaces["ConcatMap"](func() numbers { return observable.Create(readLines) })
		results, err := retry.Each(lines, retry.Policy{}, retry.EachOptions[int]{Stop: stop}, func(_ context.Context, v int) (int, error) {
			time.Sleep(3 * ms)
			return v, nil
		}).ToSlice(h.Context())
		assert.Len(t, results, 25)
		assert.ErrorContains(t, err, "Generate")
	})
}

func TestDrainEndsAFeedWithoutAnError(t *testing.T) {
	file := func() numbers { return observable.Create(readLines) }
	for name, src := range map[string]numbers{
		"outside an inner stream":          file(),
		"Generate outside an inner stream": observable.Generate(readLines),
		"a producer that returns nil": innerPlaces["ConcatMap"](func() numbers {
			return observable.Create(func(ctx context.Context, emit func(int) error) error { _ = readLines(ctx, emit); return nil })
		}),
		"SwitchMap": op.SwitchMap(observable.Just(0), ignoring[int](file)),
		"deep in SwitchMap": op.SwitchMap(observable.Just(0), func(int) numbers {
			return retry.Stream(innerPlaces["a Share within"](file), retry.Policy{})
		}),
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			got, err := drainedMidway(src).ToSlice(h.Context())
			require.NoError(t, err, name)
			assert.Equal(t, upTo(25), got, name)
		})
	}
}
