package operators_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

func after(d time.Duration, src numbers) numbers {
	return op.ConcatMap(observable.Timer(d), func(time.Time) numbers { return src })
}

func slowlyOpened(src numbers) numbers {
	return observable.Using(func(ctx context.Context) (int, error) {
		time.Sleep(5 * ms)
		return 0, ctx.Err()
	}, func(int) numbers { return src }, func(int) {})
}

func TestShareThatAnInnerStreamBuildsRunsToItsEnd(t *testing.T) {
	isEven := func(v int) bool { return v%2 == 0 }
	isOdd := func(v int) bool { return v%2 == 1 }
	for name, work := range map[string]func(numbers) numbers{
		"a resource that opens": func(g numbers) numbers { return op.Share(slowlyOpened(g)) },
		"a timer":               func(g numbers) numbers { return op.Share(after(5*ms, g)) },
		"two Shares":            func(g numbers) numbers { return op.Share(op.Share(slowlyOpened(g))) },
		"a late Share":          func(g numbers) numbers { return after(5*ms, op.Share(slowlyOpened(g))) },
		"a lookup": func(g numbers) numbers {
			return op.ConcatMap(op.Share(slowlyOpened(observable.Just(0))), func(int) numbers { return g })
		},
		"a late quorum": func(g numbers) numbers {
			s := op.ShareAfter(g, 2)
			return op.Merge(op.Filter(s, isEven), after(5*ms, op.Filter(s, isOdd)))
		},
		"a late replay": func(g numbers) numbers {
			s := op.ShareReplay(op.Concat(g, after(9*ms, observable.Empty[int]())), 9)
			return op.Merge(op.Filter(s, isEven), after(5*ms, op.Filter(s, isOdd)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Explore(t, 10, func(t *testing.T, h *testutil.Harness) {
				feed := op.Concat(observable.Range(0, 6), observable.Never[int]())
				for _, src := range []numbers{
					op.GroupBy(feed, 1, func(int) int { return 0 }, func(_ int, g numbers) numbers { return work(g) }),
					op.MergeMap(feed, 9, func(v int) numbers { return work(observable.Just(v)) }),
				} {
					got, err := op.DrainOn(src, observable.Timer(3*ms)).ToSlice(h.Context())
					require.NoError(t, err)
					assert.ElementsMatch(t, upTo(6), got)
				}
			})
		})
	}
}

func TestShareFromOutsideAGroupIsLive(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		feed := op.Share(testutil.Marbles(h, "-x").Observable())
		groups := op.GroupBy(testutil.Marbles(h, "a").Observable(), 1, same, func(string, text) text { return op.Share(feed) })
		testutil.Record(h, op.DrainOn(groups, observable.Timer(3*ms))).Expect("-x-|")
	})
}

func TestOneSignalDrainsAShareThoughASubscriberIsBusy(t *testing.T) {
	byDrainOn := func(src numbers, stop chan struct{}) numbers { return op.DrainOn(src, observable.FromChan(stop)) }
	for name, stopped := range map[string]func(numbers, chan struct{}) numbers{
		"DrainOn":        byDrainOn,
		"behind a Share": func(src numbers, stop chan struct{}) numbers { return byDrainOn(op.Share(src), stop) },
		"Each": func(src numbers, stop chan struct{}) numbers {
			results := retry.Each(src, retry.Policy{}, retry.EachOptions[int]{Stop: stop}, func(_ context.Context, v int) (int, error) { return v, nil })
			return op.Map(results, func(r retry.Result[int, int]) int { return r.Value })
		},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Explore(t, 20, func(t *testing.T, h *testutil.Harness) {
				// The first three values go through, and Batch holds the last two.
				s := op.ShareAfter(op.Flatten(op.Batch(op.Concat(observable.Range(0, 5), observable.Never[int]()), 3, 0)), 2)
				stop := make(chan struct{})
				quick := testutil.Record(h, byDrainOn(s, stop))
				busy := testutil.Record(h, op.Tap(stopped(s, stop), func(v int) {
					if v == 2 {
						time.Sleep(300 * ms)
					}
				}))
				h.Advance(ms)
				close(stop)
				h.Advance(time.Second)
				assert.Equal(t, upTo(5), valuesOf(quick))
				assert.Equal(t, upTo(5), valuesOf(busy))
			})
		})
	}
}

func TestDrainWaitsForNoSubscriberThatGoesOn(t *testing.T) {
	testutil.Explore(t, 20, func(_ *testing.T, h *testutil.Harness) {
		s := op.Share(testutil.Marbles(h, "a").Observable())
		testutil.Record(h, op.DrainOn(s, observable.FromChan(make(chan int)))).Pause()
		testutil.Record(h, op.DrainOn(s, observable.Timer(3*ms))).Expect("a--|")

		withoutSignal := op.Share(testutil.Marbles(h, "a").Observable())
		testutil.Record(h, op.Tap(withoutSignal, func(string) { <-h.Context().Done() }))
		start := h.Elapsed()
		_, _ = op.DrainOn(withoutSignal, observable.Timer(3*ms)).ToSlice(h.Context())
		assert.Equal(t, 3*ms, h.Elapsed()-start)
	})
}

func TestShareThatFeedsItselfLetsASubscriberDrain(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		var s text
		echo := op.Skip(op.Take(observable.Defer(func() text { return s }), 2), 2)
		s = op.Share(op.Merge(testutil.Marbles(h, "-a-------b").Observable(), echo))
		drained := testutil.Record(h, op.DrainOn(s, observable.Timer(3*ms)))
		h.Advance(2 * ms)
		other := testutil.Record(h, op.Take(s, 1))
		drained.Expect("-a-|")
		other.Expect("---------(b|)")
	})
}

func TestDrainDoesNotAskAConnectionThatWaitsForItsOwn(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		feed := op.Share(observable.Never[int]())
		s := op.Share(feed)
		drained := testutil.Record(h, op.DrainOn(s, observable.Timer(3*ms)))
		// The drain waits for this subscriber's answer. The next to be asked is the new connection of s.
		busy := op.Tap(observable.Timer(2*ms), func(time.Time) { time.Sleep(5 * ms) })
		testutil.Record(h, op.DrainOn(feed, busy))
		h.Advance(4 * ms)
		testutil.Record(h, s)
		h.Advance(time.Second)
		assert.Equal(t, []testutil.Event[int]{{At: 7 * ms, Done: true}}, drained.Events())
	})
}
