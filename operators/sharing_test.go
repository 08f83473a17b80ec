package operators_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/testutil"
)

// consumers collect a stream without a pause, and with one after each value.
var consumers = map[string]func(numbers, context.Context) ([]int, error){
	"ToSlice": numbers.ToSlice,
	"ForEach": func(src numbers, ctx context.Context) (got []int, err error) {
		err = src.ForEach(ctx, func(v int) error { got = append(got, v); return nil })
		return got, err
	},
}

func TestBranchesKeepInStep(t *testing.T) {
	for name, consume := range consumers {
		s := op.Share(observable.Range(0, 1000))
		got, err := consume(op.TakeUntil(s, op.Filter(s, func(v int) bool { return v == 40 })), t.Context())
		require.NoError(t, err)
		assert.Equal(t, upTo(40), got, name)

		got, err = consume(op.Merge(s, s), t.Context())
		require.NoError(t, err)
		for i, v := range got {
			require.Equal(t, i/2, v, name)
		}
	}
}

func TestGroupsCanBeSharedAndReadFromAnotherGoroutine(t *testing.T) {
	steps := map[string]func(numbers) numbers{
		"Share": func(g numbers) numbers {
			s := op.Share(g)
			return op.Zip(s, op.Skip(s, 1), func(a, b int) int { return b - a })
		},
		"Create": func(g numbers) numbers {
			return observable.Create(func(ctx context.Context, emit func(int) error) error {
				return op.Skip(g, 1).ForEach(ctx, func(int) error { return emit(3) })
			})
		},
	}
	for stepName, step := range steps {
		for name, consume := range consumers {
			got, err := consume(op.GroupBy(observable.Range(0, 900), 3, func(v int) int { return v % 3 }, func(_ int, g numbers) numbers { return step(g) }), t.Context())
			require.NoError(t, err)
			assert.Len(t, got, 897, "%s, %s", stepName, name)
			assert.Subset(t, []int{3}, got)
		}
	}
}

func TestPublishersAreServedInTurn(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var subject observable.Subject[int]
		var served [20]int
		go func() {
			_ = op.Skip(subject.Observable(), 64).ForEach(h.Context(), func(p int) error { served[p]++; time.Sleep(ms); return nil })
		}()
		h.Advance(0)
		for p := range served {
			go func() {
				for subject.Publish(h.Context(), p) == nil {
					continue
				}
			}()
		}
		h.Advance(4 * time.Second)
		for p, n := range served {
			assert.InDelta(t, 200, n, 70, "publisher %d", p)
		}
		subject.Complete()
		h.Advance(time.Second)
	})
}

func TestTimeoutIgnoresTimeThatOthersHoldUpItsSource(t *testing.T) {
	feed := op.Concat(observable.Range(0, 200), observable.Never[int]())
	timeout := testutil.Legend[int]{Err: op.ErrTimeout}
	quiet := func(src numbers) numbers { return op.Skip(op.Timeout(src, 5*ms), 1000) }
	slow := func(src numbers) numbers {
		return op.ConcatMap(src, func(v int) numbers {
			return op.Skip(op.Delay(observable.Just(v), map[int]time.Duration{0: time.Second}[v]), 1)
		})
	}
	t.Run("another subscriber", func(t *testing.T) {
		testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
			shared := op.Share(feed)
			rec := testutil.Record(h, quiet(op.Buffer(shared, 1)))
			testutil.Record(h, slow(shared))
			rec.ExpectOf("1s -----#", timeout)
		})
	})
	t.Run("another group", func(t *testing.T) {
		testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
			testutil.Record(h, op.GroupBy(feed, 2, func(v int) bool { return v == 1 }, func(lone bool, g numbers) numbers {
				if lone {
					return quiet(g)
				}
				return slow(g)
			})).ExpectOf("1s -----#", timeout)
		})
	})
	t.Run("but not its own branch or group", func(t *testing.T) {
		testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
			shared := op.Share(feed)
			branch := testutil.Record(h, quiet(op.Zip(shared, op.Flatten(op.Batch(shared, 200, 0)), add)))
			group := testutil.Record(h, op.GroupBy(feed, 1, func(int) int { return 0 }, func(_ int, g numbers) numbers { return quiet(slow(g)) }))
			branch.ExpectOf("-----#", timeout)
			group.ExpectOf("-----#", timeout)
		})
	})
}

func pagesFrom(n, last int) numbers {
	return op.ConcatMap(observable.FromFunc(func(context.Context) (int, error) { return n, nil }), func(page int) numbers {
		if page == last {
			return observable.Just(page)
		}
		return op.Concat(observable.Just(page), pagesFrom(page+1, last))
	})
}

func TestRecursionDeliversEveryPage(t *testing.T) {
	got, err := pagesFrom(0, 9999).ToSlice(t.Context())
	require.NoError(t, err)
	assert.Equal(t, upTo(10_000), got)
}

// The cost of a page should be the same at both depths.
func BenchmarkRecursion(b *testing.B) {
	for _, pages := range []int{3000, 30_000} {
		b.Run(fmt.Sprint(pages), func(b *testing.B) {
			for b.Loop() {
				_, _ = pagesFrom(1, pages).ToSlice(b.Context())
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*pages), "ns/page")
		})
	}
}
