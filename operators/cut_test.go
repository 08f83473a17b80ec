package operators_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/testutil"
)

func TestPublishedValuesEnterAtAnyDepth(t *testing.T) {
	for name, stage := range map[string]func(numbers) numbers{
		"ConcatMap": func(s numbers) numbers { return op.ConcatMap(s, func(v int) numbers { return observable.Just(v) }) },
		"Flatten":   func(s numbers) numbers { return op.Flatten(op.Sliding(s, 1)) },
	} {
		for _, depth := range []int{1, 8, 40, 400} {
			t.Run(fmt.Sprint(name, "/", depth), func(t *testing.T) {
				testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
					entered, stop := 0, make(chan struct{})
					src := op.Tap(holding(upTo(60)...).Observable(), func(int) { entered++ })
					for range depth {
						src = stage(src)
					}
					require.NoError(t, op.TakeUntil(src, observable.FromChan(stop)).ForEach(h.Context(), func(v int) error {
						if v == 0 {
							close(stop)
						}
						time.Sleep(ms)
						return nil
					}))
					assert.Equal(t, 60, entered)
				})
			})
		}
	}
}

func TestCutDoesNotWaitForAnInnerStreamWithNoEnd(t *testing.T) {
	endless := observable.Range(0, math.MaxInt)
	for _, inner := range []numbers{endless, op.Repeat(observable.Just(1), math.MaxInt), op.Zip(endless, endless, add), op.Skip(endless, math.MaxInt)} {
		for _, consume := range consumers {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				busy := op.ConcatMap(holding(1, 2).Observable(), func(int) numbers { return inner })
				_, err := consume(op.TakeUntil(busy, observable.Timer(0)), h.Context())
				assert.NoError(t, err)
			})
		}
	}
}

func TestCutsDoNotWaitForEachOther(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		stuck := op.ConcatMap(holding(1, 2).Observable(), func(int) numbers { return observable.Never[int]() })
		cut := op.TakeUntil(stuck, observable.Timer(3*ms))
		testutil.Record(h, op.Merge(cut, cut, op.TakeUntil(cut, observable.Timer(3*ms)))).Expect("---|")
	})
}

func TestSignalDoesNotOvertakeAPublishBehindAReplay(t *testing.T) {
	for name, stage := range map[string]func(numbers) numbers{
		"Subject": same[numbers], "ShareReplay": func(s numbers) numbers { return op.ShareReplay(s, 1) },
	} {
		testutil.Explore(t, 20, func(t *testing.T, h *testutil.Harness) {
			subject, stop := holding(0), make(chan struct{})
			src := stage(subject.Observable())
			testutil.Record(h, src)
			h.Advance(0)
			rec := testutil.Record(h, op.TakeUntil(src, observable.FromChan(stop)))
			require.NoError(t, subject.Publish(h.Context(), 1))
			close(stop)
			h.Advance(0)
			assert.Equal(t, upTo(2), valuesOf(rec), name)
		})
	}
}
