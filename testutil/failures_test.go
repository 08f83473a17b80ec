package testutil_test

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

// failures are tests that must fail, with what each must say. They run in a
// child process.
var failures = map[string]struct {
	body func(*testing.T, *testutil.Harness)
	says []string
}{
	"mismatch": {func(_ *testing.T, h *testutil.Harness) {
		testutil.Record(h, testutil.Marbles(h, "a 2s b-#").Observable()).Expect("a 2s c|")
	}, []string{
		`failures_test.go:\d+: events differ: expected c at 2.001s, got b at 2.001s`,
		`\n +time      0s  2.001s  2.002s\n +expected  a   c       \|\n +actual    a   b       -\n {12,}\^\n`,
	}},
	"late": {func(_ *testing.T, h *testutil.Harness) {
		testutil.Record(h, testutil.Marbles(h, "--a").Observable()).Expect("-a")
	}, []string{`expected a at 1ms, got a at 2ms`}},
	"extra": {func(_ *testing.T, h *testutil.Harness) {
		testutil.Record(h, testutil.Marbles(h, "a-b").Observable()).Expect("a 1s")
	}, []string{`expected nothing more, got b at 2ms`}},
	"wrongError": {func(_ *testing.T, h *testutil.Harness) {
		testutil.Record(h, observable.Fail[int](io.ErrClosedPipe)).ExpectOf("#", testutil.Legend[int]{Err: io.EOF})
	}, []string{`expected #"EOF" at 0s, got #"io: read/write`}},
	"hiddenPanic": {func(_ *testing.T, h *testutil.Harness) {
		testutil.Record(h, operators.Map(observable.Just(1), func(int) int { panic("mine") })).Expect("#")
	}, []string{`got #"panic: mine"`, `operators.Map`}},
	"spans": {func(_ *testing.T, h *testutil.Harness) {
		src := testutil.Marbles(h, "-|")
		testutil.Record(h, src.Observable())
		src.ExpectSubscriptions("^-!")
	}, []string{`subscriptions differ: expected !1 at 2ms, got !1 at 1ms`}},
	"malformed": {func(_ *testing.T, h *testutil.Harness) { testutil.Marbles(h, "a-(b") },
		[]string{`failures_test.go:\d+: .*column 3: this '\(' is never closed`}},
	"unknownSymbol": {func(_ *testing.T, h *testutil.Harness) { testutil.MarblesOf(h, "-z", testutil.Legend[int]{}) },
		[]string{`column 2: the legend has no value for 'z'`}},
	"blocked": {func(_ *testing.T, h *testutil.Harness) {
		_, _ = testutil.Marbles(h, "a").Observable().ToSlice(h.Context())
	}, []string{`can never finish: it is still blocked`, `made at failures_test.go:\d+ .* its script has no end`, `ToSlice`}},
	"blockedStage": {func(_ *testing.T, h *testutil.Harness) {
		stuck := operators.ConcatMap(operators.Named(observable.Range(0, 9), "read"), func(int) observable.Observable[int] { return observable.Never[int]() })
		_, _ = operators.Named(stuck, "stored").ToSlice(h.Context())
	}, []string{`at read: 1 value, \S+ ago; paused for \S+\n +at stored: 0 values; ready for more`}},
	"blockedOnAChannel": {func(*testing.T, *testutil.Harness) { <-make(chan int) },
		[]string{`can never finish`, `waits \(chan receive\) in\n.*\n.*failures_test.go`}},
	"endless": {func(_ *testing.T, h *testutil.Harness) {
		p := retry.Forever().WithBackoff(backoff.Constant(time.Second))
		_ = retry.Run(h.Context(), p, func(context.Context) error { return io.EOF })
	}, []string{`still busy after millions of steps`, `retry.Run`}},
	"polling": {func(*testing.T, *testutil.Harness) {
		for {
			time.Sleep(time.Millisecond)
		}
	}, []string{`keeps sleeping and waking`, `time.Sleep`}},
	"goroutineLeft": {func(*testing.T, *testutil.Harness) { go time.Sleep(time.Hour) },
		[]string{`goroutines are still running`, `time.Sleep`}},
	"timerLeft": {func(_ *testing.T, h *testutil.Harness) {
		observable.Interval(time.Hour).Subscribe(context.WithoutCancel(h.Context()), func(int) {})
	}, []string{`a timer is still set for 1h0m0s`}},
	"lookalikes": {func(_ *testing.T, h *testutil.Harness) {
		type order struct{ Total *int }
		now := time.Now()
		expectOne(h, now.UTC(), now.In(time.FixedZone("UTC", 0)))
		expectOne(h, started.Round(0), started)
		expectOne(h, []*order{{new(1)}}, []*order{{new(2)}})
		expectOne[any](h, 1, int64(1))
		expectOne(h, []int{}, nil)
		expectOne(h, map[string]string{"k": "a"}, map[string]string{"k": "a "})
		expectOne(h, math.NaN(), math.NaN())
		testutil.Record(h, observable.Fail[int](errors.New("EOF"))).ExpectOf("#", testutil.Legend[int]{Err: io.EOF})
		testutil.Record(h, observable.Just("|")).Expect("|")
	}, []string{
		`value: the same instant, with another Location`, `value: the same instant, with another monotonic reading`,
		`value\[0\].Total: expected 1, got 2`, `value: expected type int, got type int64`,
		`value: expected \[\]int\{\}, got \[\]int\(nil\)`, `value\["k"\]: expected "a", got "a "`, `value: NaN equals nothing`,
		`errors.Is does not find the legend's error \(\*errors.errorString\)`, `expected the end of the stream, got a value`,
	}},
	"cycle": {func(_ *testing.T, h *testutil.Harness) {
		type ring struct {
			next *ring
			n    int
		}
		a, b := &ring{n: 1}, &ring{n: 2}
		a.next, b.next = a, b
		expectOne(h, a, b)
	}, []string{`value(.next)*.n: expected 1, got 2`}},
	"panic":   {func(*testing.T, *testutil.Harness) { panic("mine") }, []string{`panic: mine`}},
	"failNow": {func(t *testing.T, _ *testutil.Harness) { t.Fatal("mine") }, []string{`mine`}},
}

// started has a monotonic reading.
var started = time.Now()

func expectOne[T any](h *testutil.Harness, want, got T) {
	testutil.Record(h, observable.Just(got)).ExpectOf("(x|)", testutil.Legend[T]{Values: map[rune]T{'x': want}})
}

const childFlag = "REBOUND_FAILING_CHILD"

func TestChild(t *testing.T) {
	if os.Getenv(childFlag) == "" {
		t.Skip("run by the other tests in this file")
	}
	for name, f := range failures {
		t.Run(name, func(t *testing.T) { testutil.Run(t, f.body) })
	}
	// The bug: the pipeline counts on the rate coming before the price.
	t.Run("planted", func(t *testing.T) {
		testutil.Explore(t, 50, func(_ *testing.T, h *testutil.Harness) {
			price, rate := testutil.Marbles(h, "-p"), testutil.Marbles(h, "-r")
			quote := operators.WithLatestFrom(price.Observable(), rate.Observable(), func(p, _ string) string { return p })
			testutil.Record(h, quote).Expect("-p")
		})
	})
}

func runChild(t *testing.T, pattern string) string {
	t.Helper()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", pattern)
	child.Env = append(os.Environ(), childFlag+"=1")
	out, _ := child.CombinedOutput()
	require.Equal(t, 1, child.ProcessState.ExitCode(), "it must fail, and not crash:\n%s", out)
	return string(out)
}

func TestFailuresExplainThemselves(t *testing.T) {
	for name, f := range failures {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && (name == "endless" || name == "polling") {
				t.Skip("the harness takes seconds to give up")
			}
			t.Parallel()
			out := runChild(t, "^TestChild$/^"+name+"$")
			for _, want := range f.says {
				assert.Regexp(t, want, out)
			}
		})
	}
}

func TestExploreFindsAPlantedBugAndItsSeedReproducesIt(t *testing.T) {
	found := regexp.MustCompile(`seed (\d+) failed; run it alone with: go test -run '(.*)'`).FindStringSubmatch(runChild(t, "^TestChild$/planted"))
	require.NotNil(t, found)
	again := runChild(t, found[2])
	assert.Contains(t, again, "events differ")
	assert.Equal(t, []string{"=== RUN   TestChild/planted/seed=" + found[1]}, regexp.MustCompile(`=== RUN.*seed.*`).FindAllString(again, -1))
}
