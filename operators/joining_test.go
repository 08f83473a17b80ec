package operators_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/testutil"
)

// holding returns a replay subject that has had the values.
func holding(values ...int) *observable.Subject[int] {
	subject := observable.NewReplaySubject[int](len(values))
	for _, v := range values {
		_ = subject.Publish(context.Background(), v)
	}
	return subject
}

func subscribed(src numbers, ctx context.Context) (got []int, err error) { //nolint:revive // It has the form of a method.
	sub := src.Subscribe(ctx, func(v int) { got = append(got, v) })
	<-sub.Done()
	return got, sub.Err()
}

func TestReplayComesAsItsSubscriberJoins(t *testing.T) {
	config, long, events := holding(10).Observable(), holding(upTo(1000)...).Observable(), observable.Just(1, 2, 3)
	ended := holding(7, 8)
	ended.Complete()
	for name, c := range map[string]struct {
		src  numbers
		want []int
	}{
		"WithLatestFrom":   {op.WithLatestFrom(events, config, add), []int{11, 12, 13}},
		"a long replay":    {op.WithLatestFrom(events, long, add), []int{1000, 1001, 1002}},
		"behind a Share":   {op.WithLatestFrom(events, op.Share(op.ShareReplay(long, 1)), add), []int{1000, 1001, 1002}},
		"a shared signal":  {op.SkipUntil(events, op.Share(config)), []int{1, 2, 3}},
		"a shared end":     {op.WithLatestFrom(events, op.Share(ended.Observable()), add), []int{9, 10, 11}},
		"SkipUntil":        {op.SkipUntil(events, config), []int{1, 2, 3}},
		"TakeUntil":        {op.TakeUntil(events, config), nil},
		"Race":             {op.Race(ended.Observable(), events), []int{7, 8}},
		"its own signal":   {op.TakeUntil(long, op.Filter(long, func(v int) bool { return v == 3 })), []int{0, 1, 2}},
		"an inner stream":  {op.ConcatMap(events, func(v int) numbers { return op.WithLatestFrom(observable.Just(v), config, add) }), []int{11, 12, 13}},
		"within its value": {op.ConcatMap(ended.Observable(), func(int) numbers { return ended.Observable() }), []int{7, 8, 7, 8}},
	} {
		for _, consume := range []func(numbers, context.Context) ([]int, error){consumers["ToSlice"], consumers["ForEach"], subscribed} {
			testutil.Explore(t, 3, func(t *testing.T, h *testutil.Harness) {
				got, err := consume(c.src, h.Context())
				require.NoError(t, err, name)
				assert.Equal(t, c.want, got, name)
			})
		}
	}
}

func TestBranchesThatCatchUpTogetherAllEnd(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var subject observable.Subject[int]
		lagging := slices.Repeat([]numbers{subject.Observable()}, 9)
		rec := testutil.Record(h, op.Merge(append(lagging, op.Buffer(subject.Observable(), 99))...))
		rec.Pause()
		for v := range 60 {
			require.NoError(t, subject.Publish(h.Context(), v))
		}
		subject.Complete()
		h.Advance(ms)
		rec.Resume()
		h.Advance(ms)
		assert.Len(t, valuesOf(rec), 600)
		assert.Len(t, rec.Events(), 601)
	})
}

// The cost of a group should be the same at both sizes. Each joins a replaying source, gets
// one more value from it, and leaves.
func BenchmarkGroupsThatJoinAReplay(b *testing.B) {
	for name, consume := range consumers {
		for _, groups := range []int{3000, 30_000} {
			b.Run(fmt.Sprint(name, "/", groups), func(b *testing.B) {
				for b.Loop() {
					config := holding(0)
					keys := op.Finally(observable.Range(0, groups), func(error) { _ = config.Publish(b.Context(), 1) })
					got, _ := consume(op.GroupBy(keys, groups, same, func(_ int, g numbers) numbers {
						return op.CombineLatest(op.Take(config.Observable(), 2), g, add)
					}), b.Context())
					require.Len(b, got, 2*groups)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*groups), "ns/group")
			})
		}
	}
}

// The cost of a group should be the same at both sizes. All wait for one signal, and leave one by one.
func BenchmarkGroupsThatShareASignal(b *testing.B) {
	var subject observable.Subject[int]
	for name, signal := range map[string]numbers{
		"FromChan": observable.FromChan(make(chan int)), "Subject": subject.Observable(), "Share": op.Share(subject.Observable()),
	} {
		for _, groups := range []int{1000, 10_000} {
			b.Run(fmt.Sprint(name, "/", groups), func(b *testing.B) {
				for b.Loop() {
					got, _ := op.GroupBy(observable.Range(0, groups), groups, same, func(_ int, g numbers) numbers {
						return op.TakeUntil(g, signal)
					}).ToSlice(b.Context())
					require.Len(b, got, groups)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*groups), "ns/group")
			})
		}
	}
}
