package contract

import (
	"context"
	"go/ast"
	"go/parser"
	"go/token"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
)

type stream = observable.Observable[int]

// kit is what an entry builds its operator from.
type kit struct {
	tick     time.Duration
	callback func()                      // every callback calls it
	block    func(context.Context) error // every callback that may block calls it
	other    func() stream               // a second source, or an inner stream
	dropped  func()                      // an operator says that it dropped a value
}

type entry struct {
	name  string
	apply func(k kit, src stream) stream
	// holds, if set, says that each value in gives one out, with at most this many held.
	holds int
	// timed operators may give other values, or another order, when the consumer is slow.
	timed bool
	// shields says that the stream need not end with its source's error.
	shields bool
	// retries says that the source's subscriptions must never overlap.
	retries bool
}

func (k kit) same(v int) int     { k.callback(); return v }
func (k kit) sum(a, b int) int   { k.callback(); return a + b }
func (k kit) key(v int) int      { k.callback(); return v / 2 }
func (k kit) small(v int) bool   { k.callback(); return v < 3 }
func (k kit) inner(_ int) stream { k.callback(); return k.other() }

func (k kit) one(v int) stream {
	k.callback()
	if v%2 == 0 {
		return observable.Just(v)
	}
	return op.Delay(observable.Just(v), 3*k.tick)
}

// branches deals the values of src out to a quick branch and a slow one.
func (k kit) branches(shared stream) stream {
	quick := op.Filter(shared, func(v int) bool { return k.same(v)%3 != 0 })
	slow := op.Filter(shared, func(v int) bool { return v%3 == 0 })
	// The error comes by the slow branch, since Merge would pass it on at once.
	quick = op.Catch(quick, func(error) stream { return observable.Empty[int]() })
	return op.Merge(quick, op.ConcatMap(slow, k.one))
}

func (k kit) timer(ticks time.Duration) observable.Observable[time.Time] {
	return observable.Timer(ticks * k.tick)
}

func (k kit) delay(s backoff.Step) time.Duration { return time.Duration(k.same(s.Retry)-1) * k.tick }

func (k kit) policy() retry.Policy {
	hook := func(ctx context.Context, _ retry.Event) { _ = k.block(ctx) }
	return retry.MaxRetries(2).
		If(func(error) bool { k.callback(); return true }).
		WithBackoff(k.delay).
		OnRetry(hook).OnGiveUp(hook)
}

// each has its even items fail once, and every fifth one for good.
func (k kit) each(src stream, p retry.Policy, opts retry.EachOptions[int]) stream {
	opts.DeadLetter = func(ctx context.Context, _ int, _ error) error { _ = k.block(ctx); return nil }
	results := retry.Each(src, p, opts, func(ctx context.Context, v int) (int, error) {
		sleep(ctx, k.tick)
		if v%5 == 0 || v%2 == 0 && retry.AttemptFrom(ctx).Number == 1 {
			return 0, errFlaky
		}
		return v, nil
	})
	return op.Map(results, input[int])
}

// input passes on a panic that ended only its item, as the suite expects of any other.
func input[R any](r retry.Result[int, R]) int {
	if fault.IsPanic(r.Err) {
		panic(r.Err)
	}
	return r.Input
}

var catalogue = []entry{
	{name: "Map", holds: 1, apply: func(k kit, s stream) stream { return op.Map(s, k.same) }},
	{name: "TryMap", holds: 1, apply: func(k kit, s stream) stream {
		return op.TryMap(s, func(v int) (int, error) { return k.same(v), nil })
	}},
	{name: "Named", holds: 1, apply: func(_ kit, s stream) stream { return op.Named(s, "stage") }},
	{name: "Tap", holds: 1, apply: func(k kit, s stream) stream { return op.Tap(s, func(int) { k.callback() }) }},
	{name: "MapConcurrent", holds: 3, apply: func(k kit, s stream) stream {
		return op.MapConcurrent(s, 3, func(ctx context.Context, v int) (int, error) { _ = k.block(ctx); return v, nil })
	}},
	{name: "MapUnordered", holds: 3, timed: true, apply: func(k kit, s stream) stream {
		return op.MapUnordered(s, 3, func(ctx context.Context, v int) (int, error) { return v, k.blockIfOdd(ctx, v) })
	}},
	{name: "Scan", holds: 1, apply: func(k kit, s stream) stream { return op.Scan(s, 0, k.sum) }},
	{name: "Reduce", apply: func(k kit, s stream) stream { return op.Reduce(s, 0, k.sum) }},
	{name: "DefaultIfEmpty", apply: func(_ kit, s stream) stream { return op.DefaultIfEmpty(op.Skip(s, 4), 9) }},
	{name: "Filter", apply: func(k kit, s stream) stream { return op.Filter(s, func(v int) bool { return k.same(v)%3 != 0 }) }},
	{name: "FilterMap", apply: func(k kit, s stream) stream {
		return op.FilterMap(s, func(v int) (int, bool) { return v + 1, k.same(v)%3 != 0 })
	}},
	{name: "FilterMap/all", holds: 1, apply: func(k kit, s stream) stream {
		return op.FilterMap(s, func(v int) (int, bool) { return k.same(v), true })
	}},
	{name: "Distinct", apply: func(k kit, s stream) stream { return op.Distinct(s, 2, k.key) }},
	{name: "DistinctUntilChanged", apply: func(k kit, s stream) stream { return op.DistinctUntilChanged(s, k.key) }},
	{name: "Take", shields: true, apply: func(_ kit, s stream) stream { return op.Take(s, 3) }},
	{name: "TakeLast", apply: func(_ kit, s stream) stream { return op.TakeLast(s, 2) }},
	{name: "TakeWhile", shields: true, apply: func(k kit, s stream) stream { return op.TakeWhile(s, k.small) }},
	{name: "TakeThrough", shields: true, apply: func(k kit, s stream) stream {
		return op.TakeThrough(s, func(v int) bool { return !k.small(v) })
	}},
	{name: "TakeUntil", timed: true, shields: true, apply: func(k kit, s stream) stream { return op.TakeUntil(s, k.timer(5)) }},
	{name: "DrainOn", holds: 1, timed: true, shields: true, apply: func(k kit, s stream) stream { return op.DrainOn(s, k.timer(5)) }},
	{name: "Skip", apply: func(_ kit, s stream) stream { return op.Skip(s, 1) }},
	{name: "SkipLast", apply: func(_ kit, s stream) stream { return op.SkipLast(s, 2) }},
	{name: "SkipWhile", apply: func(k kit, s stream) stream { return op.SkipWhile(s, k.small) }},
	{name: "SkipUntil", timed: true, apply: func(k kit, s stream) stream { return op.SkipUntil(s, k.other()) }},

	{name: "ConcatMap", holds: 1, apply: func(k kit, s stream) stream { return op.ConcatMap(s, k.one) }},
	{name: "ConcatMap/many", apply: func(k kit, s stream) stream { return op.ConcatMap(s, k.inner) }},
	{name: "MergeMap", holds: 3, timed: true, apply: func(k kit, s stream) stream { return op.MergeMap(s, 3, k.one) }},
	{name: "MergeMap/many", timed: true, apply: func(k kit, s stream) stream { return op.MergeMap(s, 2, k.inner) }},
	{name: "SwitchMap", timed: true, apply: func(k kit, s stream) stream { return op.SwitchMap(s, k.inner) }},
	{name: "ExhaustMap", timed: true, apply: func(k kit, s stream) stream { return op.ExhaustMap(s, k.inner) }},
	{name: "GroupBy", holds: 68, timed: true, apply: func(k kit, s stream) stream {
		return op.GroupBy(s, 2, func(v int) int { return k.same(v) % 2 }, func(_ int, g stream) stream {
			k.callback()
			return op.Delay(op.Take(g, 2), k.tick)
		})
	}},
	{name: "GroupBy/shared", holds: 64 + 2*(64+2), timed: true, apply: func(k kit, s stream) stream {
		return op.GroupBy(s, 2, func(v int) int { return k.same(v) % 2 }, func(_ int, g stream) stream { return k.branches(op.Share(g)) })
	}},
	{name: "Concat", apply: func(k kit, s stream) stream { return op.Concat(k.other(), s, k.other()) }},
	{name: "Repeat", apply: func(_ kit, s stream) stream { return op.Repeat(s, 2) }},
	{name: "RepeatEvery", timed: true, shields: true, apply: func(k kit, s stream) stream {
		return op.DrainOn(op.RepeatEvery(s, 3*k.tick), k.timer(14))
	}},
	{name: "StartWith", apply: func(_ kit, s stream) stream { return op.StartWith(s, 8, 9) }},
	{name: "StartWith/skipped", holds: 1, apply: func(_ kit, s stream) stream { return op.Skip(op.StartWith(s, 8, 9), 2) }},
	{name: "Merge", timed: true, apply: func(k kit, s stream) stream { return op.Merge(s, k.other()) }},
	{name: "Race", timed: true, shields: true, apply: func(k kit, s stream) stream { return op.Race(s, k.other()) }},
	{name: "Zip", shields: true, apply: func(k kit, s stream) stream { return op.Zip(s, k.other(), k.sum) }},
	{name: "CombineLatest", timed: true, apply: func(k kit, s stream) stream { return op.CombineLatest(k.other(), s, k.sum) }},
	{name: "CombineLatestAll", timed: true, apply: func(k kit, s stream) stream {
		return op.Map(op.CombineLatestAll(k.other(), s, observable.Just(1)), slices.Max)
	}},
	{name: "WithLatestFrom", timed: true, apply: func(k kit, s stream) stream { return op.WithLatestFrom(s, k.other(), k.sum) }},

	{name: "Delay", holds: 1024, apply: func(k kit, s stream) stream { return op.Delay(s, 3*k.tick) }},
	{name: "Debounce", timed: true, apply: func(k kit, s stream) stream { return op.Debounce(s, k.tick) }},
	{name: "Throttle", timed: true, apply: func(k kit, s stream) stream { return op.Throttle(s, 3*k.tick) }},
	{name: "Sample", timed: true, apply: func(k kit, s stream) stream { return op.Sample(s, 3*k.tick) }},
	{name: "Timeout", apply: func(k kit, s stream) stream { return op.Timeout(s, 5*k.tick) }},
	{name: "UntilIdle", timed: true, shields: true, apply: func(k kit, s stream) stream { return op.UntilIdle(s, 3*k.tick/2) }},
	{name: "UntilIdle/groups", holds: 64 + 2*2, timed: true, apply: func(k kit, s stream) stream {
		return op.GroupBy(s, 2, func(v int) int { return k.same(v) % 2 }, func(_ int, g stream) stream {
			return op.ConcatMap(op.UntilIdle(g, k.tick), k.one)
		})
	}},
	{name: "Pace", holds: 1, apply: func(k kit, s stream) stream { return op.Pace(s, 3*k.tick) }},
	{name: "ThrottleLatest", timed: true, apply: func(k kit, s stream) stream { return op.ThrottleLatest(s, 3*k.tick) }},
	{name: "Window", timed: true, apply: func(k kit, s stream) stream {
		return op.Window(s, 4*k.tick, 2*k.tick, func(time.Time) int { return k.same(0) }, k.sum)
	}},
	{name: "Window/tiled", holds: math.MaxInt, timed: true, apply: func(k kit, s stream) stream {
		return op.Flatten(op.Window(s, 4*k.tick, 4*k.tick, func(time.Time) []int { return nil }, func(w []int, v int) []int { return append(w, v) }))
	}},
	{name: "Sliding", apply: func(_ kit, s stream) stream { return op.Map(op.Sliding(s, 2), slices.Max) }},
	{name: "Process", holds: 3, apply: func(k kit, s stream) stream { return op.Process(s, k.inThrees) }},
	{name: "Process/paused", holds: 1, apply: func(k kit, s stream) stream { return op.Process(s, k.oneByOne) }},
	{name: "Batch", timed: true, apply: func(k kit, s stream) stream {
		return op.Map(op.Batch(s, 3, 3*k.tick), func(b []int) int { return len(b) })
	}},
	{name: "Flatten", holds: 3 * 3, apply: func(k kit, s stream) stream { return op.Flatten(op.Batch(s, 3, k.tick)) }},
	{name: "Buffer", holds: 2, apply: func(_ kit, s stream) stream { return op.Buffer(s, 2) }},
	{name: "KeepLatest", holds: 3, timed: true, apply: func(k kit, s stream) stream {
		return op.KeepLatest(s, 2, func(int) { k.dropped(); k.callback() })
	}},
	{name: "Share", timed: true, apply: func(_ kit, s stream) stream {
		shared := op.Share(s)
		return op.Merge(shared, op.Take(shared, 2))
	}},
	{name: "Share/branches", holds: 64 + 2, timed: true, apply: func(k kit, s stream) stream { return k.branches(op.Share(s)) }},
	{name: "ShareAfter", holds: 64 + 2, timed: true, apply: func(k kit, s stream) stream { return k.branches(op.ShareAfter(s, 2)) }},
	{name: "ShareReplay", timed: true, apply: func(_ kit, s stream) stream {
		shared := op.ShareReplay(s, 2)
		return op.Merge(shared, op.ConcatMap(op.Take(shared, 1), func(int) stream { return op.Take(shared, 1) }))
	}},
	{name: "ShareReplay/branches", holds: 64 + 2, timed: true, apply: func(k kit, s stream) stream { return k.branches(op.ShareReplay(s, 2)) }},

	{name: "Unfold", apply: func(k kit, s stream) stream { return op.ConcatMap(s, k.countDown) }},
	{name: "Generate", holds: 1, apply: func(k kit, s stream) stream { return op.ConcatMap(s, k.generated) }},
	{name: "Generate/shared", holds: 1, apply: func(k kit, s stream) stream {
		return op.ConcatMap(s, func(v int) stream { return op.Share(k.generated(v)) })
	}},
	{name: "Using", holds: 1, apply: kit.using},
	{name: "NewReplaySubject", apply: func(k kit, s stream) stream { return op.ConcatMap(s, k.replayed) }},
	{name: "NewReplaySubject/Latest", holds: 1, apply: func(k kit, s stream) stream { return op.Process(s, k.throughLatest) }},

	{name: "Catch", shields: true, apply: func(k kit, s stream) stream {
		return op.Catch(op.Concat(s, observable.Fail[int](errFlaky)), func(error) stream { return k.inner(0) })
	}},
	{name: "Catch/shared", shields: true, apply: func(k kit, s stream) stream {
		// A panic comes out of a Share as an error, and Catch must not see it.
		return op.Catch(op.Share(op.Map(s, k.same)), func(error) stream { return observable.Just(9) })
	}},
	{name: "Finally", holds: 1, apply: func(k kit, s stream) stream { return op.Finally(s, func(error) { k.callback() }) }},
	{name: "RetryWhen", retries: true, apply: func(k kit, s stream) stream {
		return op.RetryWhen(failAtEnd(s), func(_ error, n int) observable.Observable[time.Time] {
			return op.Take(k.timer(1), min(1, 3-k.same(n)))
		})
	}},
	{name: "Stream", retries: true, apply: func(k kit, s stream) stream { return retry.Stream(failAtEnd(s), k.policy()) }},
	{name: "Stream/timeout", retries: true, apply: func(k kit, s stream) stream {
		return retry.Stream(s, retry.MaxRetries(2).WithBackoff(backoff.Constant(0)).WithAttemptTimeout(5*k.tick).WithRetryOnComplete())
	}},
	{name: "Resume", retries: true, apply: func(k kit, s stream) stream {
		return retry.Resume(k.policy(), func(int, bool) stream { k.callback(); return failAtEnd(s) })
	}},
	{name: "Each", holds: 4, timed: true, apply: func(k kit, s stream) stream {
		key := func(v int) string { return strconv.Itoa(k.same(v) % 3) }
		return k.each(s, k.policy(), retry.EachOptions[int]{Workers: 2, MaxPending: 4, Key: key})
	}},
	{name: "EachBatch", holds: 6, timed: true, apply: func(k kit, s stream) stream {
		opts := retry.EachOptions[int]{Workers: 2, MaxPending: 6}
		return op.Map(retry.EachBatch(s, k.policy(), opts, 3, 2*k.tick, func(ctx context.Context, batch []int) error {
			sleep(ctx, k.tick)
			if i := slices.IndexFunc(batch, func(v int) bool { return v%4 == 0 }); i >= 0 {
				return retry.BatchError{i: errFlaky}
			}
			return map[bool]error{true: retry.Permanent(errFlaky)}[slices.Contains(batch, 3)]
		}), input[struct{}])
	}},
	{name: "Each/budget", holds: 8, timed: true, apply: func(k kit, s stream) stream {
		return observable.Defer(func() stream {
			budget := retry.NewBudget(retry.BudgetOptions{Burst: 1, PerSecond: float64(time.Second / (4 * k.tick))})
			return k.each(s, k.policy().WithBudget(budget).WithMaxElapsed(8*k.tick), retry.EachOptions[int]{MaxPending: 8})
		})
	}},
}

func failAtEnd(s stream) stream { return op.Concat(s, observable.Fail[int](errFlaky)) }

// An operator is any exported function that returns an Observable.
func TestCatalogueHasEveryOperator(t *testing.T) {
	listed := map[string]bool{}
	for _, e := range catalogue {
		name, _, _ := strings.Cut(e.name, "/")
		listed[name] = true
	}
	found := map[string]bool{"Unfold": true, "Generate": true, "Using": true, "NewReplaySubject": true} // sources that hold or run something
	for _, pattern := range []string{"../../operators/*.go", "../../retry/*.go"} {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		for _, path := range paths {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
			require.NoError(t, err)
			for _, decl := range file.Decls {
				if fn, ok := decl.(*ast.FuncDecl); ok && isOperator(fn) {
					found[fn.Name.Name] = true
				}
			}
		}
	}
	assert.Equal(t, found, listed, "every operator needs an entry in the catalogue")
}

func isOperator(fn *ast.FuncDecl) bool {
	if fn.Recv != nil || !fn.Name.IsExported() || fn.Type.Results == nil {
		return false
	}
	generic, ok := fn.Type.Results.List[0].Type.(*ast.IndexExpr)
	if !ok {
		return false
	}
	name, ok := generic.X.(*ast.SelectorExpr)
	return ok && name.Sel.Name == "Observable"
}
