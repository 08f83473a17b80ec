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
	"testing/synctest"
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

// toMap keeps its map inside Process, so that each subscription has its own.
func toMap[T any, K comparable](src observable.Observable[T], key func(T) K) observable.Observable[map[K]T] {
	return operators.Process(src, func(s *operators.Stage[map[K]T]) operators.Handlers[T] {
		all := map[K]T{}
		return operators.Handlers[T]{
			Next: func(v T) { all[key(v)] = v },
			End: func(err error) {
				if err == nil {
					s.Emit(all)
				}
				s.End(err)
			},
		}
	})
}

// gaps gives the time between values.
func gaps[T any](src observable.Observable[T]) observable.Observable[time.Duration] {
	return operators.Process(src, func(s *operators.Stage[time.Duration]) operators.Handlers[T] {
		last := time.Now()
		return operators.Handlers[T]{Next: func(T) {
			gap := time.Since(last)
			last = last.Add(gap)
			s.Emit(gap)
		}}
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
	type event struct {
		value      T
		fresh, end bool
	}
	end := observable.Just(event{end: true})
	values := operators.Map(src, func(v T) event { return event{value: v, fresh: true} })
	ticks := operators.Map(trigger, func(U) event { return event{} })
	events := operators.Merge(operators.Concat(values, end), operators.Concat(ticks, end))
	return operators.Process(events, func(s *operators.Stage[T]) operators.Handlers[event] {
		var latest event
		return operators.Handlers[event]{Next: func(e event) {
			if e.end {
				s.End(nil)
			} else if !e.fresh && latest.fresh {
				s.Emit(latest.value)
			}
			latest = e
		}}
	})
}

// inSequence puts values that are numbered from first back in order.
func inSequence[T any](src observable.Observable[T], first int, number func(T) int) observable.Observable[T] {
	return operators.Process(src, func(s *operators.Stage[T]) operators.Handlers[T] {
		early, next := map[int]T{}, first
		return operators.Handlers[T]{Next: func(v T) {
			early[number(v)] = v
			for v, ok := early[next]; ok; v, ok = early[next] {
				delete(early, next)
				next++
				s.Emit(v)
			}
		}}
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

func TestRecipesJoinAHotSourceAtOnce(t *testing.T) {
	for name, recipe := range map[string]func(ints) stream[string]{
		"toMap":      func(s ints) stream[string] { return printed(toMap(s, itself)) },
		"gaps":       func(s ints) stream[string] { return printed(gaps(s)) },
		"inSequence": func(s ints) stream[string] { return printed(inSequence(s, 7, itself)) },
		"poll":       func(s ints) stream[string] { return printed(poll(s, milli, 1)) },
		"sampleOn":   func(s ints) stream[string] { return printed(sampleOn(s, observable.Interval(milli))) },
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			var subject observable.Subject[int]
			rec := testutil.Record(h, recipe(subject.Observable()))
			require.NoError(t, subject.Publish(h.Context(), 7))
			h.Advance(milli)
			subject.Complete()
			h.Advance(0)
			require.Len(t, rec.Events(), 2, name)
			assert.NotEqual(t, "map[]", rec.Events()[0].Value, name)
		})
	}
}

func printed[T any](src stream[T]) stream[string] {
	return operators.Map(src, func(v T) string { return fmt.Sprint(v) })
}

func TestEventSourceAndSubjectDiscardWhatNobodyObserves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		items := make(chan rxgo.Item)
		source := rxgo.FromEventSource(items)
		var subject observable.Subject[int]
		for v := range 100 {
			items <- rxgo.Of(v)
			require.NoError(t, subject.Publish(t.Context(), v))
		}
		close(items)
		subject.Complete()
		synctest.Wait()

		assert.Equal(t, "[] <nil>", fmt.Sprint(source.ToSlice(0)))
		assert.Equal(t, "[] <nil>", fmt.Sprint(subject.Observable().ToSlice(t.Context())))
	})
}
