package operators_test

import (
	"context"
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/testutil"
)

// counts gives the number of values in each window.
func counts(size, step time.Duration) func(text) text {
	return func(src text) text {
		return op.Map(op.Window(src, size, step, func(time.Time) rune { return '0' }, func(n rune, _ string) rune { return n + 1 }),
			func(n rune) string { return string(n) })
	}
}

// slowly takes a millisecond for each step that v comes after "a", and fails on "e".
func slowly(ctx context.Context, v string) (string, error) {
	_, err := observable.Timer(time.Duration(v[0]-'a') * ms).First(ctx)
	if v == "e" {
		err = errBoom
	}
	return v, err
}

func TestTimingDiagrams(t *testing.T) {
	pace := func(s text) text { return op.Pace(s, 3*ms) }
	throttle := func(s text) text { return op.ThrottleLatest(s, 4*ms) }
	repeat := func(s text) text { return op.RepeatEvery(s, 3*ms) }
	idle := func(s text) text { return op.UntilIdle(s, 3*ms) }
	unordered := func(s text) text { return op.MapUnordered(s, 2, slowly) }
	for _, c := range []struct {
		name, src, want string
		drainAt         time.Duration
		apply           func(text) text
	}{
		{"Pace saves up no burst", "-ab--------cd-----|", "-a--b------c--d---|", 0, pace},
		{"Pace drains at once", "ab", "a|", ms, pace},
		{"ThrottleLatest completes after its last value", "-abc-------de|", "-a---c-----d---(e|)", 0, throttle},
		{"ThrottleLatest has nothing to wait for", "a|", "a|", 0, throttle},
		{"ThrottleLatest fails at once", "ab#", "a-#", 0, throttle},
		{"ThrottleLatest delivers in a drain", "ab", "a---(b|)", 2 * ms, throttle},
		{"RepeatEvery pauses after each round", "-a-b|", "-a-b----a-b----a", 0, repeat},
		{"RepeatEvery ends with an error", "a#", "a#", 0, repeat},
		{"RepeatEvery drains in its pause", "a|", "a-|", 2 * ms, repeat},
		{"RepeatEvery drains in a round", "a----|", "a-|", 2 * ms, repeat},
		{"RepeatEvery drains in an inner stream", "a---b|", "a---b|", 2 * ms, func(s text) text {
			return op.ConcatMap(observable.Just(1), func(int) text { return repeat(s) })
		}},
		{"UntilIdle completes", "-a--b------c|", "-a--b--|", 0, idle},
		{"UntilIdle waits for a first value", "", "---|", 0, idle},
		{"tiled windows skip the empty ones", "-a-b-c-------d-|", "----2---1------(1|)", 0, counts(4*ms, 4*ms)},
		{"a boundary belongs to the next window", "a---b", "----1---1", 0, counts(4*ms, 4*ms)},
		{"overlapping windows", "-a-b", "--1-2-1 1s", 0, counts(4*ms, 2*ms)},
		{"windows with gaps", "abcde", "--2---1 1s", 0, counts(2*ms, 4*ms)},
		{"open windows precede an error", "-ab#", "--1(21#)", 0, counts(4*ms, 2*ms)},
		{"open windows drain at once", "ab", "--(2|)", 2 * ms, counts(time.Hour, time.Hour)},
		{"MapUnordered lets results overtake", "fbb|", "--bb-(f|)", 0, unordered},
		{"MapUnordered cancels the rest on an error", "zbe", "--b---#", 0, unordered},
		{"StartWith precedes an error", "#", "(xy#)", 0, func(s text) text { return op.StartWith(s, "x", "y") }},
		{"TakeThrough ends with its value", "abc", "a(b|)", 0, func(s text) text {
			return op.TakeThrough(s, func(v string) bool { return v == "b" })
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
				result := c.apply(testutil.Marbles(h, c.src).Observable())
				if c.drainAt > 0 {
					result = op.DrainOn(result, observable.Timer(c.drainAt))
				}
				testutil.Record(h, result).Expect(c.want)
			})
		})
	}
}

func TestWindowsAgreeWithArithmetic(t *testing.T) {
	type window struct {
		from   int64
		values []int64
	}
	testkit.Property(t, func(r *rapid.T) {
		size, step := rapid.Int64Range(1, 12).Draw(r, "size"), rapid.Int64Range(1, 12).Draw(r, "step")
		gaps := rapid.SliceOfN(rapid.Int64Range(0, 15), 0, 6).Draw(r, "gaps")
		var got, want []window
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			begin := time.Now().UnixMilli()
			var script []testutil.Event[int64]
			now := begin
			for _, gap := range gaps {
				now += gap
				script = append(script, testutil.Next(time.Duration(now-begin)*ms, now))
			}
			for from := (begin - size) / step * step; from <= now; from += step {
				w := window{from: from}
				for _, e := range script {
					if from <= e.Value && e.Value < from+size {
						w.values = append(w.values, e.Value)
					}
				}
				if w.values != nil {
					want = append(want, w)
				}
			}
			rec := testutil.Record(h, op.Window(testutil.Cold(h, script...).Observable(), time.Duration(size)*ms, time.Duration(step)*ms,
				func(from time.Time) window { return window{from: from.UnixMilli()} },
				func(w window, v int64) window { return window{w.from, append(w.values, v)} }))
			h.Advance(time.Second)
			for _, e := range rec.Events() {
				assert.Equal(t, e.Value.from+size, begin+e.At.Milliseconds(), "the time at which it closed")
			}
			got = valuesOf(rec)
		})
		require.Equal(r, want, got)
	})
}

func TestPaceKeepsItsGapAfterAPausedConsumer(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		taken := 0
		rec := testutil.Record(h, op.Pace(op.Tap(observable.Range(1, 9), func(int) { taken++ }), 2*ms))
		h.Advance(0)
		rec.Pause()
		h.Advance(7 * ms)
		assert.Equal(t, 1, taken)
		rec.Resume()
		rec.Expect("1------2-3-4")
	})
}

func TestUntilIdleIgnoresPausedTime(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		rec := testutil.Record(h, op.UntilIdle(testutil.Marbles(h, "a").Observable(), 3*ms))
		h.Advance(ms)
		rec.Pause()
		h.Advance(6 * ms)
		rec.Resume()
		rec.Expect("a--------|")
	})
}

// The values come just as their groups close, and while a closed group's result is held up.
func TestUntilIdleLosesNothingInGroups(t *testing.T) {
	testutil.Explore(t, 30, func(t *testing.T, h *testutil.Harness) {
		src := testutil.Marbles(h, "ab-ab-a---ba--a-----b|").Observable()
		joined := op.GroupBy(src, 2, same, func(_ string, g text) text {
			return op.Delay(op.Reduce(op.UntilIdle(g, 3*ms), "", func(all, v string) string { return all + v }), 2*ms)
		})
		got, err := joined.ToSlice(h.Context())
		require.NoError(t, err)
		all := strings.Join(got, "")
		assert.Equal(t, [2]int{5, 4}, [2]int{strings.Count(all, "a"), strings.Count(all, "b")})
		assert.Greater(t, len(got), 3, "groups closed and opened again")
	})
}

func TestUntilIdleDoesNotOvertakeAPublish(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var subject observable.Subject[string]
		publisher := op.Tap(observable.Timer(3*ms), func(time.Time) { assert.NoError(t, subject.Publish(h.Context(), "a")) })
		testutil.Record(h, publisher)
		testutil.Record(h, op.UntilIdle(op.Share(subject.Observable()), 3*ms)).Expect("---(a|)")
	})
}

var shortLivedKeys = flag.Int("keys", 100_000, "short-lived keys to put through GroupBy")

func TestShortLivedKeysTakeFlatMemory(t *testing.T) {
	keys := *shortLivedKeys
	if testing.Short() {
		keys = 20_000
	}
	// The real clock, since the virtual one allows too few steps. places keeps the
	// source from running far ahead of the timers.
	places := make(chan struct{}, 1000)
	src := observable.Create(func(_ context.Context, emit func(int) error) (err error) {
		for key := 0; key < keys && err == nil; key++ {
			places <- struct{}{}
			err = emit(key)
		}
		return err
	})
	sums := op.GroupBy(src, cap(places), same, func(_ int, g numbers) numbers { return op.Reduce(op.UntilIdle(g, ms), 0, add) })
	closed, total, before, growth := 0, 0, testkit.LiveHeap(), int64(0)
	sub := sums.Subscribe(t.Context(), func(sum int) {
		closed, total = closed+1, total+sum
		if closed == keys-2*cap(places) {
			growth = testkit.LiveHeap() - before
		}
		<-places
	})
	<-sub.Done()
	require.NoError(t, sub.Err())
	assert.Equal(t, keys*(keys-1)/2, total)
	assert.Less(t, growth, int64(3<<20))
	t.Logf("%d keys: the heap grew by %d KB", keys, growth>>10)
}

func TestSlicesAreTheReceiversToKeep(t *testing.T) {
	windows, err := op.Sliding(observable.Range(1, 5), 3).ToSlice(t.Context())
	require.NoError(t, err)
	windows[0][2] = 0
	assert.Equal(t, [][]int{{1, 2, 0}, {2, 3, 4}, {3, 4, 5}}, windows)

	spoil := func(all []int) { all[0]++ }
	latest, err := op.Tap(op.CombineLatestAll(observable.Just(1), observable.Just(5, 6)), spoil).ToSlice(t.Context())
	require.NoError(t, err)
	assert.Equal(t, [][]int{{2, 5}, {2, 6}}, latest)
}
