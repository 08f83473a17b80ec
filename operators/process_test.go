package operators_test

import (
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/testutil"
)

type (
	stage    = *op.Stage[string]
	handlers = op.Handlers[string]
)

func passOn(s stage) handlers { return handlers{Next: s.Emit} }

func TestStageDiagrams(t *testing.T) {
	for _, c := range []struct {
		name, src, want, span string
		start                 func(stage) handlers
	}{
		{"the end is passed on", "a-#", "a-#", "^-!", passOn},
		{"start may emit", "-a|", "xa|", "^-!", func(s stage) handlers {
			s.Emit("x")
			return passOn(s)
		}},
		{"start may end", "-a|", "#", "", func(s stage) handlers {
			s.End(errBoom)
			return handlers{}
		}},
		{"start may pause", "a----b", "---a-b", "^", func(s stage) handlers {
			s.SetPaused(true)
			s.After(3*ms, func() { s.SetPaused(false) })
			return passOn(s)
		}},
		{"the stream outlasts its source", "a|", "a---(z|)", "^!", func(s stage) handlers {
			return handlers{Next: s.Emit, End: func(err error) {
				s.After(3*ms, func() {
					s.Emit("z")
					s.End(err)
				})
			}}
		}},
		{"the first end counts, and stops all", "-ab", "-| 1s", "^!", func(s stage) handlers {
			s.After(5*ms, func() { panic("a timer ran after the end") })
			return handlers{Next: func(v string) {
				s.End(nil)
				s.Emit(v)
				s.End(errBoom)
				s.After(0, func() { panic("a timer ran after the end") })
			}}
		}},
		{"timers go by time, then by arrival", "", "(ab)-c--(de) 1h", "^", func(s stage) handlers {
			for _, v := range []struct {
				after time.Duration
				name  string
			}{{8 * ms, "d"}, {math.MaxInt64, "z"}, {5 * ms, "c"}, {8 * ms, "e"}, {0, "a"}, {-ms, "b"}} {
				s.After(v.after, func() { s.Emit(v.name) })
			}
			return passOn(s)
		}},
		{"a spent stop spares later timers", "a--b", "-a--b", "^", func(s stage) handlers {
			var stops []func()
			return handlers{Next: func(v string) {
				stop := s.After(ms, func() { s.Emit(v) })
				for _, spent := range stops {
					spent()
				}
				stops = append(stops, stop)
			}}
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
				src := testutil.Marbles(h, c.src)
				testutil.Record(h, op.Process(src.Observable(), c.start)).Expect(c.want)
				src.ExpectSubscriptions(strings.Fields(c.span)...)
			})
		})
	}
}

func TestStageWaitsUntilWhatItEmittedIsDelivered(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var calls []string
		rec := testutil.Record(h, op.Process(testutil.Marbles(h, "---a|").Observable(), func(s stage) handlers {
			s.After(ms, func() { s.Emit("x") })
			s.After(2*ms, func() { calls = append(calls, "timer") })
			return handlers{Next: func(v string) { calls = append(calls, v) }}
		}))
		rec.Pause()
		h.Advance(9 * ms)
		assert.Empty(t, calls)
		rec.Resume()
		rec.Expect("9ms (x|)")
		assert.Equal(t, []string{"timer", "a"}, calls)
	})
}

func TestEndWaitsForAStageThatWillResume(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		held := op.Process(op.Take(observable.Just("a"), 1), func(s stage) handlers {
			return handlers{Next: func(v string) {
				s.SetPaused(true)
				s.After(3*ms, func() {
					s.Emit(v)
					s.SetPaused(false)
				})
			}}
		})
		shut := op.Process(observable.Just("a"), func(s stage) handlers {
			s.SetPaused(true)
			return passOn(s)
		})
		drained := testutil.Record(h, op.DrainOn(shut, observable.Timer(ms)))
		testutil.Record(h, held).Expect("---(a|)")
		drained.Expect("-|")
	})
}

func TestStageNeverHearsOfAPanic(t *testing.T) {
	crashing := op.Share(op.Map(observable.Just("a"), func(string) string { panic("mine") }))
	_, err := op.Process(crashing, func(s stage) handlers {
		return handlers{Next: s.Emit, End: func(error) { s.End(nil) }}
	}).ToSlice(t.Context())
	assert.ErrorAs(t, err, new(*observable.PanicError))
}

func TestEndlessChainOfTimersCanBeCancelled(t *testing.T) {
	spinning := op.Process(observable.Never[string](), func(s stage) handlers {
		var again func()
		again = func() { s.After(0, again) }
		again()
		return passOn(s)
	})
	_, err := op.TakeUntil(spinning, observable.Timer(ms)).ToSlice(t.Context())
	assert.NoError(t, err)
}

func TestTimersKeepTheirOrderOnTheRealClock(t *testing.T) {
	got, err := op.Process(observable.Range(0, 2000), func(s *op.Stage[int]) op.Handlers[int] {
		return op.Handlers[int]{
			Next: func(v int) { s.After(50*time.Microsecond, func() { s.Emit(v) }) },
			End:  func(err error) { s.After(50*time.Microsecond, func() { s.End(err) }) },
		}
	}).ToSlice(t.Context())
	require.NoError(t, err)
	assert.Equal(t, upTo(2000), got)
}

func TestHotSourceIsJoinedWhenSubscribeReturns(t *testing.T) {
	for name, c := range map[string]struct {
		apply func(text) text
		want  []string
	}{
		"Process":   {func(s text) text { return op.Process(s, passOn) }, []string{"a"}},
		"StartWith": {func(s text) text { return op.StartWith(s, "x") }, []string{"x", "a"}},
		"Pace":      {func(s text) text { return op.Pace(s, 1) }, []string{"a"}},
	} {
		for range 200 {
			var subject observable.Subject[string]
			var got []string
			sub := c.apply(subject.Observable()).Subscribe(t.Context(), func(v string) { got = append(got, v) })
			require.NoError(t, subject.Publish(t.Context(), "a"))
			subject.Complete()
			<-sub.Done()
			require.Equal(t, c.want, got, name)
		}
	}
}

func TestStartWithHearsTheAnswerToItsOwnValue(t *testing.T) {
	var replies observable.Subject[string]
	asking := op.Tap(op.StartWith(replies.Observable(), "ready"), func(v string) {
		if v == "ready" {
			assert.NoError(t, replies.Publish(t.Context(), "go"))
			replies.Complete()
		}
	})
	got, err := asking.ToSlice(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"ready", "go"}, got)
}

func TestProcessAndStartWithKeepSynchronousOrder(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		merged := op.Merge(op.Process(observable.Just("a", "b"), passOn), op.StartWith(observable.Just("d"), "c"), observable.Just("e"))
		got, err := merged.ToSlice(h.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{"a", "b", "c", "d", "e"}, got)
		testutil.Record(h, merged).Expect("(abcde|)")
	})
}

func TestMistakesInStagesPanic(t *testing.T) {
	src := observable.Just("a")
	begin, add := func(time.Time) string { return "" }, func(a, b string) string { return a + b }
	testkit.Mistakes(t, map[string]func(){
		"Process: start is nil":           func() { op.Process[string, string](src, nil) },
		"Pace: gap is -1ns":               func() { op.Pace(src, -1) },
		"Pace: src is the zero":           func() { op.Pace(text{}, 0) },
		"ThrottleLatest: d is -1ns":       func() { op.ThrottleLatest(src, -1) },
		"RepeatEvery: pause is -1ns":      func() { op.RepeatEvery(src, -1) },
		"UntilIdle: d is 0s":              func() { op.UntilIdle(src, 0) },
		"Window: step is 0s":              func() { op.Window(src, 1, 0, begin, add) },
		"more than a million times step":  func() { op.Window(src, time.Hour, ms, begin, add) },
		"Sliding: size is 0":              func() { op.Sliding(src, 0) },
		"ShareAfter: subscribers is 0":    func() { op.ShareAfter(src, 0) },
		"ShareReplay: n is -1":            func() { op.ShareReplay(src, -1) },
		"TakeThrough: last is nil":        func() { op.TakeThrough(src, nil) },
		"MapUnordered: f is nil":          func() { op.MapUnordered[string, string](src, 1, nil) },
		"CombineLatestAll: one of source": func() { op.CombineLatestAll(src, text{}) },
	})
	_, err := op.Process(src, func(stage) handlers { return handlers{} }).ToSlice(context.Background())
	assert.ErrorContains(t, err, "operators.Process: Handlers.Next is nil")
}
