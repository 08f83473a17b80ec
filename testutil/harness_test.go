package testutil_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

const s = time.Second

func TestAdvanceRunsWhatIsDueAndNoMore(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		h.Advance(s)
		src := testutil.Cold(h, testutil.Next(0, 1), testutil.Next(s, 2), testutil.Complete[int](s+1))
		rec := testutil.Record(h, src.Observable())
		assert.Empty(t, rec.Events())
		h.Advance(s)
		assert.Equal(t, []testutil.Event[int]{testutil.Next(s, 1), testutil.Next(2*s, 2)}, rec.Events())
		assert.Equal(t, []testutil.Span{{From: s, Open: true}}, src.Subscriptions())
		h.Advance(1)
		assert.Equal(t, []testutil.Span{{From: s, To: 2*s + 1}}, src.Subscriptions())
	})
}

func TestTimeMovesWhileTheBodyBlocks(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		const decade = 10 * 366 * 24 * time.Hour
		_, err := observable.Timer(decade).First(h.Context())
		assert.NoError(t, err)
		assert.Equal(t, decade, h.Elapsed())
	})
}

func TestCleanupsStillHaveAClock(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		sub := observable.Interval(s).Subscribe(context.WithoutCancel(h.Context()), func(int) {})
		t.Cleanup(func() {
			sub.Cancel()
			<-sub.Done()
			assert.Error(t, h.Context().Err())
		})
	})
}

func TestPausedScriptWaitsInOrder(t *testing.T) {
	testutil.Explore(t, 20, func(_ *testing.T, h *testutil.Harness) {
		rec := testutil.Record(h, testutil.Marbles(h, "(ab)c|").Observable())
		rec.Pause()
		h.Advance(s)
		rec.Resume()
		rec.Expect("1s (abc|)")
	})
}

// simultaneous has three timers, and then three tasks, end at one instant.
func simultaneous(h *testutil.Harness) string {
	var sources []observable.Observable[int]
	for v := range 3 {
		sources = append(sources, testutil.Cold(h, testutil.Next(s, v), testutil.Complete[int](s)).Observable(),
			observable.FromFunc(func(context.Context) (int, error) { time.Sleep(2 * s); return 3 + v, nil }))
	}
	values, err := operators.Merge(sources...).ToSlice(h.Context())
	return fmt.Sprint(values, err)
}

func TestOneInstantKeepsTheOrderOfCreation(t *testing.T) {
	for range 200 {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) { assert.Equal(t, "[0 1 2 3 4 5] <nil>", simultaneous(h)) })
	}
}

func TestExploreReachesEveryOrderAndRepeatsEach(t *testing.T) {
	var passes [2][]string
	orders := map[string]bool{}
	for i := range passes {
		testutil.Explore(t, 300, func(_ *testing.T, h *testutil.Harness) {
			order := simultaneous(h)
			passes[i], orders[order] = append(passes[i], order), true
		})
	}
	assert.Equal(t, passes[0], passes[1])
	assert.Len(t, orders, 36)
}

func TestCodeMayUseAContextOfItsOwn(t *testing.T) {
	testutil.Explore(t, 50, func(t *testing.T, h *testutil.Harness) {
		src := testutil.Marbles(h, "(ab) 1s c|")
		slow := func(_ context.Context, v string) (string, error) {
			time.Sleep(s)
			return v, nil
		}
		results := retry.Each(src.Observable(), retry.MaxRetries(1), retry.EachOptions[string]{Workers: 4}, slow)
		got, err := results.ToSlice(context.Background())
		assert.NoError(t, err)
		assert.Len(t, got, 3)
		src.ExpectSubscriptions("^---- 1s !")
	})
}

func TestAdvanceRunsWhatIsDueOnAnotherContext(t *testing.T) {
	testutil.Explore(t, 50, func(t *testing.T, h *testutil.Harness) {
		var seen atomic.Int32
		testutil.Marbles(h, "1s (abc|)").Observable().Subscribe(context.Background(), func(string) { seen.Add(1) })
		h.Advance(s - 1)
		assert.Zero(t, seen.Load())
		h.Advance(1)
		assert.EqualValues(t, 3, seen.Load())
	})
}

func TestLegend(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		legend := testutil.Legend[[]int]{Values: map[rune][]int{'x': {1, 2}}, Err: errors.ErrUnsupported}
		testutil.Record(h, testutil.MarblesOf(h, "x 2s x-#", legend).Observable()).ExpectOf("x 2s x-#", legend)
	})
}

func TestMistakesPanic(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		testkit.Mistakes(t, map[string]func(){
			"testutil.Cold: events[1] is at": func() { testutil.Cold(h, testutil.Next(s, 1), testutil.Next(0, 2)) },
			"testutil.Cold: events go on":    func() { testutil.Cold(h, testutil.Complete[int](0), testutil.Next(0, 2)) },
			"Harness.Advance: d":             func() { h.Advance(-1) },
		})
	})
}
