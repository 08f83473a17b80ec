package docs_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/testutil"
)

func TestPageListsEveryOperatorAndPicture(t *testing.T) {
	page, err := os.ReadFile("operators.md")
	require.NoError(t, err)
	exported := regexp.MustCompile(`(?m)^func ([A-Z]\w*)`)
	for name, code := range files(t, ".go") {
		if regexp.MustCompile(`^(operators|observable)/\w+\.go$`).MatchString(name) && !strings.HasSuffix(name, "_test.go") {
			for _, fn := range exported.FindAllStringSubmatch(code, -1) {
				assert.True(t, strings.Contains(string(page), "`"+fn[1]+"("), "operators.md has no line for %s", fn[1])
			}
		}
	}
	for name := range files(t, ".svg") {
		if link, ok := strings.CutPrefix(name, "docs/pictures/"); ok {
			assert.True(t, strings.Contains(string(page), "(pictures/"+link+")"), "operators.md does not show %s", link)
		}
	}
}

// visits closes a user's group when it has been quiet for gap, and counts its clicks.
func visits(clicks observable.Observable[string], gap time.Duration) observable.Observable[int] {
	user := func(click string) string { return click }
	return operators.GroupBy(clicks, 100_000, user, func(_ string, group observable.Observable[string]) observable.Observable[int] {
		return operators.Reduce(operators.UntilIdle(group, gap), 0, func(n int, _ string) int { return n + 1 })
	})
}

func TestVisits(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		testutil.Record(h, visits(testutil.Marbles(h, "aba-a-----b").Observable(), 3*time.Millisecond)).Expect("----1--3-----1")
	})
}

// sessions gathers values into a slice, until none has come for gap.
func sessions[T any](src observable.Observable[T], gap time.Duration) observable.Observable[[]T] {
	return operators.Process(src, func(s *operators.Stage[[]T]) operators.Handlers[T] {
		var session []T
		stop := func() {}
		flush := func() {
			if len(session) > 0 {
				s.Emit(session)
				session = nil
			}
		}
		return operators.Handlers[T]{
			Next: func(v T) {
				session = append(session, v)
				stop()
				stop = s.After(gap, flush)
			},
			End: func(err error) {
				flush()
				s.End(err)
			},
		}
	})
}

// tokenBucket lets burst values through at once, and gains a token in each period.
func tokenBucket[T any](src observable.Observable[T], burst int, period time.Duration) observable.Observable[T] {
	return operators.Process(src, func(s *operators.Stage[T]) operators.Handlers[T] {
		tokens := burst
		var refill func()
		refill = func() {
			tokens++
			s.SetPaused(false)
			if tokens < burst {
				s.After(period, refill)
			}
		}
		return operators.Handlers[T]{End: s.End, Next: func(v T) {
			if tokens == burst {
				s.After(period, refill)
			}
			tokens--
			s.SetPaused(tokens == 0)
			s.Emit(v)
		}}
	})
}

func TestTokenBucket(t *testing.T) {
	testutil.CheckOperator(t, func(src observable.Observable[int]) observable.Observable[int] {
		return tokenBucket(src, 2, 3*time.Second)
	})
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		src := testutil.Marbles(h, "abcd------------efg").Observable()
		testutil.Record(h, tokenBucket(src, 2, 4*time.Millisecond)).Expect("ab--c---d-------ef--g")
	})
}

func lengths[T any](src observable.Observable[[]T]) ints {
	return operators.Map(src, func(values []T) int { return len(values) })
}

func TestSessionsKeepTheContract(t *testing.T) {
	testutil.CheckOperator(t, func(src observable.Observable[int]) observable.Observable[int] {
		return operators.Flatten(sessions(src, 100*time.Millisecond))
	})
}

func TestSessions(t *testing.T) {
	testutil.CheckOperator(t, func(src ints) ints { return lengths(sessions(src, 1500*milli)) })
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		testutil.Record(h, lengths(sessions(testutil.Marbles(h, "ab-c-----de#").Observable(), 3*milli))).Expect("------3----(2#)")
	})
}

func TestOwnOperatorsWorkInGroups(t *testing.T) {
	perKey := func(src ints, f func(ints) ints) ints {
		return operators.GroupBy(src, 2, parity, func(_ int, group ints) ints { return f(group) })
	}
	counting := func(group ints) ints { return lengths(sessions(group, 3*milli)) }
	limiting := func(group ints) ints { return tokenBucket(group, 1, 4*milli) }
	testutil.CheckOperator(t, func(src ints) ints { return perKey(src, counting) })
	testutil.CheckOperator(t, func(src ints) ints { return perKey(src, limiting) })
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		src := operators.Map(testutil.Marbles(h, "1213-----2|").Observable(), func(v string) int { return int(v[0] - '0') })
		counted, limited := testutil.Record(h, perKey(src, counting)), testutil.Record(h, perKey(src, limiting))
		counted.Expect("----1-3---(1|)")
		limited.Expect("12--1---32---|")
	})
}

// BenchmarkOwnOperators gives the cost of one value, on the real clock. No timer is
// waited for, so the figures are the operators' own work.
func BenchmarkOwnOperators(b *testing.B) {
	const run = 1000 // values for each subscription, and so for each session
	src := observable.Range(0, run)
	for _, c := range []struct {
		name   string
		stream ints
	}{
		{"Debounce", operators.Debounce(src, time.Hour)},
		{"sessions", lengths(sessions(src, time.Hour))},
		{"tokenBucket", operators.TakeLast(tokenBucket(src, run+1, time.Hour), 1)},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				_, err := c.stream.ToSlice(b.Context())
				require.NoError(b, err)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*run), "ns/value")
		})
	}
}
