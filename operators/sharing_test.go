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
	t.Run("a subscriber further up", func(t *testing.T) {
		testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
			shared := op.Share(feed)
			rec := testutil.Record(h, quiet(op.Share(shared)))
			testutil.Record(h, slow(shared))
			rec.ExpectOf("1s -----#", timeout)
		})
	})
	t.Run("another group", func(t *testing.T) {
		testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
			through := func(stage func(numbers) numbers) *testutil.Recorder[int] {
				return testutil.Record(h, op.GroupBy(feed, 2, func(v int) bool { return v == 1 }, func(lone bool, g numbers) numbers {
					if lone {
						return quiet(stage(g))
					}
					return slow(g)
				}))
			}
			plain, shared := through(same), through(op.Share)
			plain.ExpectOf("1s -----#", timeout)
			shared.ExpectOf("1s -----#", timeout)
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

func TestSharesSignalDoesNotKeepItFromDraining(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		s := op.Share(sizes(testutil.Marbles(h, "abc").Observable(), 2, 0))
		cut := op.TakeUntil(op.Delay(s, 5*ms), op.Filter(s, func(string) bool { return false }))
		testutil.Record(h, op.DrainOn(cut, observable.Timer(3*ms))).Expect("------2-(1|)")
	})
}

func TestSubscribersThatStopTogetherAllGetWhatTheSourceHolds(t *testing.T) {
	testutil.Explore(t, 20, func(_ *testing.T, h *testutil.Harness) {
		s := op.Share(sizes(testutil.Marbles(h, "abc").Observable(), 5, 0))
		direct := testutil.Record(h, op.DrainOn(s, observable.Timer(3*ms)))
		nested := testutil.Record(h, op.DrainOn(op.Share(s), observable.Timer(3*ms)))
		direct.Expect("---(3|)")
		nested.Expect("---(3|)")
	})
}

func TestShareJoinedDuringItsOwnDrainCompletes(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		s := op.Share(op.Buffer(observable.Range(0, 1000), 100))
		again := op.ConcatMap(s, func(int) numbers { return op.Concat(op.Skip(op.Delay(observable.Just(0), ms), 1), op.Skip(s, 1000)) })
		testutil.Record(h, op.DrainOn(again, observable.Timer(ms/2))).Expect("165ms |")
	})
}

func TestNewConnectionMissesNoPublishWhileTheOldOneCloses(t *testing.T) {
	var subject observable.Subject[int]
	shared := op.Share(subject.Observable())
	for v := range 200 {
		shared.Subscribe(t.Context(), func(int) {}).Cancel()
		got := -1
		sub := op.Take(shared, 1).Subscribe(t.Context(), func(v int) { got = v })
		require.NoError(t, subject.Publish(t.Context(), v))
		<-sub.Done()
		require.Equal(t, v, got)
	}
}

func TestDrainInsideAGroupLeavesLaterValuesToTheNextGroup(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		testutil.Record(h, op.GroupBy(testutil.Marbles(h, "aa--aaa|").Observable(), 1, same, func(_ string, g text) text {
			return op.DrainOn(sizes(g, 9, 0), observable.Timer(3*ms))
		})).Expect("---2---(3|)")
	})
}

func TestCutWaitsForWhatWasPublishedBeforeAnError(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var subject observable.Subject[int]
		s := op.Share(subject.Observable())
		behindShare := testutil.Record(h, op.TakeUntil(s, observable.Timer(ms)))
		failing := testutil.Record(h, op.TakeUntil(subject.Observable(), op.Skip(subject.Observable(), 1000)))
		behindShare.Pause()
		for v := range 100 {
			if v == 50 {
				h.Advance(0)
				failing.Pause()
			}
			require.NoError(t, subject.Publish(h.Context(), v))
		}
		h.Advance(ms)
		subject.Fail(errBoom)
		h.Advance(ms)
		behindShare.Resume()
		failing.Resume()
		h.Advance(ms)
		assert.Equal(t, upTo(100), valuesOf(behindShare))
		assert.Equal(t, upTo(100), valuesOf(failing))
		assert.ErrorIs(t, failing.Events()[100].Err, errBoom)
	})
}

func TestIdleGroupKeepsTheValueThatOpenedIt(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		// Before the group is read, its time runs out in a slow callback, whose value then pauses it.
		busy := op.Skip(observable.Range(0, 300), 300)
		slow := op.Tap(observable.Just(-1), func(int) { time.Sleep(2 * ms) })
		groups := op.GroupBy(observable.Just(7), 1, same, func(_ int, g numbers) numbers {
			return op.Merge(busy, slow, op.UntilIdle(g, ms))
		})
		got, err := consumers["ForEach"](groups, h.Context())
		require.NoError(t, err)
		assert.Equal(t, []int{-1, 7}, got)
	})
}
