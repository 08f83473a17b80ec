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
