package docs_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reactivex/rxgo/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/rxretry"
	"github.com/rebound-go/rebound/testutil"
)

func TestTableCoversAllOfRxGo(t *testing.T) {
	page, err := os.ReadFile("rxgo.md")
	require.NoError(t, err)
	var firstColumn, withoutEquivalent string
	for row := range strings.Lines(string(page)) {
		if cells := strings.Split(row, "|"); len(cells) > 2 {
			firstColumn += cells[1]
			if strings.HasPrefix(cells[2], " none") {
				withoutEquivalent += cells[1]
			}
		}
	}
	names := strings.Fields("Amb CombineLatest Concat Create Defer Empty FromChannel FromEventSource Interval Just JustItem Merge Never Range Start Thrown Timer")
	for _, kind := range []reflect.Type{reflect.TypeFor[rxgo.Observable](), reflect.TypeFor[rxgo.Single](), reflect.TypeFor[rxgo.OptionalSingle]()} {
		for method := range kind.Methods() {
			names = append(names, method.Name)
		}
	}
	compared := strings.Fields(strings.Join(slices.Collect(maps.Keys(table())), " "))
	for _, name := range names {
		assert.Contains(t, firstColumn, "`"+name+"`")
		if !strings.Contains(withoutEquivalent, "`"+name+"`") {
			assert.Contains(t, compared, name, "it is not run beside its equivalent")
		}
	}
}

func Example_rxretry() {
	ctx := context.Background()
	chain := rxretry.Retry(ctx, retry.MaxRetries(3), func(ctx context.Context) rxgo.Observable {
		return rxgo.Range(1, 3, rxgo.WithContext(ctx)) // built anew for each attempt
	})
	fmt.Println(chain.ToSlice(0))
	// Output: [1 2 3] <nil>
}

// contains stops the source at the first match.
func contains[T any](src observable.Observable[T], match func(T) bool) observable.Observable[bool] {
	found := operators.Map(operators.Take(operators.Filter(src, match), 1), func(T) bool { return true })
	return operators.DefaultIfEmpty(found, false)
}

func average(src observable.Observable[float64]) observable.Observable[float64] {
	type total struct{ sum, count float64 }
	totals := operators.Scan(src, total{}, func(t total, v float64) total { return total{t.sum + v, t.count + 1} })
	return operators.Map(operators.TakeLast(totals, 1), func(t total) float64 { return t.sum / t.count })
}

// toMap keeps its state inside Defer, so that each subscription has its own.
func toMap[T any, K comparable](src observable.Observable[T], key func(T) K) observable.Observable[map[K]T] {
	return observable.Defer(func() observable.Observable[map[K]T] {
		return operators.Reduce(src, map[K]T{}, func(m map[K]T, v T) map[K]T { m[key(v)] = v; return m })
	})
}

// gaps gives the time between values.
func gaps[T any](src observable.Observable[T]) observable.Observable[time.Duration] {
	return observable.Defer(func() observable.Observable[time.Duration] {
		last := time.Now()
		return operators.Map(src, func(T) time.Duration {
			gap := time.Since(last)
			last = last.Add(gap)
			return gap
		})
	})
}

// poll subscribes to src, and again a pause after each completion.
func poll[T any](src observable.Observable[T], pause time.Duration, times int) observable.Observable[T] {
	later := operators.ConcatMap(observable.Timer(pause), func(time.Time) observable.Observable[T] { return src })
	return operators.Concat(src, operators.Repeat(later, times-1))
}

// sampleOn gives the latest value of src whenever trigger emits, if a new one has
// come. It ends when either stream does.
func sampleOn[T, U any](src observable.Observable[T], trigger observable.Observable[U]) observable.Observable[T] {
	type state struct {
		latest     T
		fresh, due bool
	}
	type step func(state) state
	end := observable.Just[step](nil)
	values := operators.Map(src, func(v T) step {
		return func(state) state { return state{latest: v, fresh: true} }
	})
	ticks := operators.Map(trigger, func(U) step {
		return func(s state) state { return state{latest: s.latest, due: s.fresh} }
	})
	steps := operators.Merge(operators.Concat(values, end), operators.Concat(ticks, end))
	steps = operators.TakeWhile(steps, func(f step) bool { return f != nil })
	states := operators.Scan(steps, state{}, func(s state, f step) state { return f(s) })
	return operators.Map(operators.Filter(states, func(s state) bool { return s.due }), func(s state) T { return s.latest })
}

// inSequence puts values that are numbered from first back in order.
func inSequence[T any](src observable.Observable[T], first int, number func(T) int) observable.Observable[T] {
	return observable.Defer(func() observable.Observable[T] {
		early, next := map[int]T{}, first
		return operators.Flatten(operators.Map(src, func(v T) (due []T) {
			early[number(v)] = v
			for v, ok := early[next]; ok; v, ok = early[next] {
				delete(early, next)
				due, next = append(due, v), next+1
			}
			return due
		}))
	})
}

func TestRecipes(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		same := func(v int) int { return v }
		legend := testutil.Legend[bool]{Values: map[rune]bool{'y': true, 'n': false}}
		failsLater := operators.Concat(observable.Just(2), observable.Fail[int](io.EOF))
		testutil.Record(h, contains(failsLater, func(v int) bool { return v == 2 })).ExpectOf("(y|)", legend)
		testutil.Record(h, contains(observable.Just(1), func(v int) bool { return v == 2 })).ExpectOf("(n|)", legend)
		testutil.Record(h, average(observable.Just(1.0, 5))).Expect("(3|)")
		testutil.Record(h, inSequence(observable.Just(2, 3, 1, 4), 1, same)).Expect("(1234|)")
		testutil.Record(h, toMap(observable.Just(7), same)).
			ExpectOf("(m|)", testutil.Legend[map[int]int]{Values: map[rune]map[int]int{'m': {7: 7}}})

		polled := testutil.Record(h, poll(observable.Just("a"), 2*time.Millisecond, 3))
		sampled := testutil.Record(h, sampleOn(testutil.Marbles(h, "ab--c").Observable(), testutil.Marbles(h, "--xx-x|").Observable()))
		between := testutil.Record(h, operators.Map(gaps(testutil.Marbles(h, "-a--b").Observable()), time.Duration.Milliseconds))
		polled.Expect("a-a-(a|)")
		between.Expect("-1--3")
		sampled.Expect("--b--c|")
	})
}
