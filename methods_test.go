//go:build go1.27

package rebound_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound"
	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

const ms = time.Millisecond

type ints = observable.Observable[int]

var twice = retry.MaxRetries(1).WithBackoff(backoff.Constant(ms))

func parity(v int) int                              { return v % 2 }
func small(v int) bool                              { return v < 3 }
func pair(a, b int) int                             { return 10*a + b }
func half(v int) (int, bool)                        { return v / 2, v%2 == 0 }
func text(v int) (string, error)                    { return strconv.Itoa(v), nil }
func call(_ context.Context, v int) (string, error) { return text(v) }
func store(context.Context, []int) error            { return nil }
func slow(v int) ints                               { return op.Pace(observable.Just(v, -v), 3*ms) }
func fallback(error) ints                           { return observable.Just(9) }
func once(_ error, n int) ints                      { return observable.Range(0, 2-n) }
func minute(time.Time) int                          { return 7 }
func negate(s *op.Stage[int]) op.Handlers[int] {
	return op.Handlers[int]{Next: func(v int) { s.Emit(-v) }}
}

// A twin is one stream, built by a method and by its function.
type twin [2]observable.Observable[string]

func twinOf[T any](method rebound.Stream[T], function observable.Observable[T]) twin {
	show := func(v T) string { return fmt.Sprint(v) }
	return twin{op.Map(method.Observable(), show), op.Map(function, show)}
}

func twins(o ints) map[string]twin {
	s, other, opts := rebound.From(o), op.Take(observable.Interval(3*ms), 3), retry.EachOptions[int]{}
	return map[string]twin{
		"Batch":                twinOf(s.Batch(2, 3*ms), op.Batch(o, 2, 3*ms)),
		"Buffer":               twinOf(s.Buffer(2), op.Buffer(o, 2)),
		"Catch":                twinOf(s.Catch(fallback), op.Catch(o, fallback)),
		"CombineLatest":        twinOf(s.CombineLatest(other, pair), op.CombineLatest(o, other, pair)),
		"CombineLatestAll":     twinOf(s.CombineLatestAll(other, s), op.CombineLatestAll(o, other, o)),
		"Concat":               twinOf(s.Concat(other, s), op.Concat(o, other, o)),
		"ConcatMap":            twinOf(s.ConcatMap(slow), op.ConcatMap(o, slow)),
		"Debounce":             twinOf(s.Debounce(2*ms), op.Debounce(o, 2*ms)),
		"DefaultIfEmpty":       twinOf(s.DefaultIfEmpty(9), op.DefaultIfEmpty(o, 9)),
		"Delay":                twinOf(s.Delay(ms), op.Delay(o, ms)),
		"Distinct":             twinOf(s.Distinct(2, parity), op.Distinct(o, 2, parity)),
		"DistinctUntilChanged": twinOf(s.DistinctUntilChanged(small), op.DistinctUntilChanged(o, small)),
		"DrainOn":              twinOf(s.DrainOn(other), op.DrainOn(o, other)),
		"Each":                 twinOf(s.Each(twice, opts, call), retry.Each(o, twice, opts, call)),
		"EachBatch":            twinOf(s.EachBatch(twice, opts, 2, ms, store), retry.EachBatch(o, twice, opts, 2, ms, store)),
		"ExhaustMap":           twinOf(s.ExhaustMap(slow), op.ExhaustMap(o, slow)),
		"Filter":               twinOf(s.Filter(small), op.Filter(o, small)),
		"FilterMap":            twinOf(s.FilterMap(half), op.FilterMap(o, half)),
		"Finally":              twinOf(s.Finally(func(error) {}), op.Finally(o, func(error) {})),
		"GroupBy": twinOf(
			s.GroupBy(2, parity, func(k int, g rebound.Stream[int]) rebound.Stream[int] { return g.Scan(k, pair) }),
			op.GroupBy(o, 2, parity, func(k int, g ints) ints { return op.Scan(g, k, pair) })),
		"KeepLatest":     twinOf(s.KeepLatest(1, func(int) {}), op.KeepLatest(o, 1, func(int) {})),
		"Map":            twinOf(s.Map(small), op.Map(o, small)),
		"MapConcurrent":  twinOf(s.MapConcurrent(2, call), op.MapConcurrent(o, 2, call)),
		"MapUnordered":   twinOf(s.MapUnordered(2, call), op.MapUnordered(o, 2, call)),
		"Merge":          twinOf(s.Merge(other, s), op.Merge(o, other, o)),
		"MergeMap":       twinOf(s.MergeMap(2, slow), op.MergeMap(o, 2, slow)),
		"Named":          twinOf(s.Named("n"), op.Named(o, "n")),
		"Pace":           twinOf(s.Pace(3*ms), op.Pace(o, 3*ms)),
		"Process":        twinOf(s.Process(negate), op.Process(o, negate)),
		"Race":           twinOf(s.Race(other), op.Race(o, other)),
		"Reduce":         twinOf(s.Reduce(7, pair), op.Reduce(o, 7, pair)),
		"Repeat":         twinOf(s.Repeat(2), op.Repeat(o, 2)),
		"RepeatEvery":    twinOf(s.RepeatEvery(time.Second/10), op.RepeatEvery(o, time.Second/10)),
		"Retry":          twinOf(s.Retry(twice), retry.Stream(o, twice)),
		"RetryWhen":      twinOf(s.RetryWhen(once), op.RetryWhen(o, once)),
		"Sample":         twinOf(s.Sample(3*ms), op.Sample(o, 3*ms)),
		"Scan":           twinOf(s.Scan(7, pair), op.Scan(o, 7, pair)),
		"Share":          twinOf(s.Share(), op.Share(o)),
		"ShareAfter":     twinOf(s.ShareAfter(1), op.ShareAfter(o, 1)),
		"ShareReplay":    twinOf(s.ShareReplay(1), op.ShareReplay(o, 1)),
		"Skip":           twinOf(s.Skip(1), op.Skip(o, 1)),
		"SkipLast":       twinOf(s.SkipLast(1), op.SkipLast(o, 1)),
		"SkipUntil":      twinOf(s.SkipUntil(other), op.SkipUntil(o, other)),
		"SkipWhile":      twinOf(s.SkipWhile(small), op.SkipWhile(o, small)),
		"Sliding":        twinOf(s.Sliding(2), op.Sliding(o, 2)),
		"StartWith":      twinOf(s.StartWith(8, 9), op.StartWith(o, 8, 9)),
		"SwitchMap":      twinOf(s.SwitchMap(slow), op.SwitchMap(o, slow)),
		"Take":           twinOf(s.Take(2), op.Take(o, 2)),
		"TakeLast":       twinOf(s.TakeLast(2), op.TakeLast(o, 2)),
		"TakeThrough":    twinOf(s.TakeThrough(small), op.TakeThrough(o, small)),
		"TakeUntil":      twinOf(s.TakeUntil(other), op.TakeUntil(o, other)),
		"TakeWhile":      twinOf(s.TakeWhile(small), op.TakeWhile(o, small)),
		"Tap":            twinOf(s.Tap(func(int) {}), op.Tap(o, func(int) {})),
		"Throttle":       twinOf(s.Throttle(2*ms), op.Throttle(o, 2*ms)),
		"ThrottleLatest": twinOf(s.ThrottleLatest(2*ms), op.ThrottleLatest(o, 2*ms)),
		"Timeout":        twinOf(s.Timeout(3*ms), op.Timeout(o, 3*ms)),
		"TryMap":         twinOf(s.TryMap(text), op.TryMap(o, text)),
		"UntilIdle":      twinOf(s.UntilIdle(3*ms), op.UntilIdle(o, 3*ms)),
		"Window":         twinOf(s.Window(4*ms, 2*ms, minute, pair), op.Window(o, 4*ms, 2*ms, minute, pair)),
		"WithLatestFrom": twinOf(s.WithLatestFrom(other, pair), op.WithLatestFrom(o, other, pair)),
		"Zip":            twinOf(s.Zip(other, pair), op.Zip(o, other, pair)),
	}
}

// A generic method is compiled only when it is called, so each one must be called here.
func TestEveryMethodDoesWhatItsFunctionDoes(t *testing.T) {
	code, err := os.ReadFile("stream_methods.go")
	require.NoError(t, err)
	var names []string
	for _, m := range regexp.MustCompile(`(?m)^func \(.*?\) (\w+)`).FindAllSubmatch(code, -1) {
		names = append(names, string(m[1]))
	}
	require.Equal(t, names, slices.Sorted(maps.Keys(twins(observable.Empty[int]()))))

	for _, end := range []testutil.Event[int]{testutil.Complete[int](10 * ms), testutil.Error[int](10*ms, io.EOF)} {
		for _, name := range names {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				src := testutil.Cold(h, testutil.Next(ms, 1), testutil.Next(2*ms, 2), testutil.Next(4*ms, 3), testutil.Next(8*ms, 4), end)
				both := twins(src.Observable())[name]
				method, function := testutil.Record(h, both[0]), testutil.Record(h, both[1])
				h.Advance(time.Second)
				assert.NotEmpty(t, function.Events(), name)
				assert.Equal(t, fmt.Sprint(function.Events()), fmt.Sprint(method.Events()), name)
			})
		}
	}
}
