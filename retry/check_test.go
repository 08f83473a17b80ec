package retry_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

// checked returns a breaker whose checks are noted, take d, and fail until upAt.
func (l *callLog) checked(d, upAt time.Duration) *retry.Breaker {
	return breakerEvery(10*s, retry.BreakerOptions{Check: func(context.Context) error {
		l.note(0)
		down := l.h.Elapsed() < upAt
		time.Sleep(d)
		return map[bool]error{true: errFatal}[down]
	}})
}

func TestNoCheckRunsWhileAllIsWell(t *testing.T) {
	everyEntry(t, func(r *rig) {
		checks := callLog{h: r.h}
		p := retry.Policy{}.WithBreaker(checks.checked(0, 0))
		for _, f := range []task{succeed, fail(retry.Permanent(errFatal)), fail(retry.ErrSkip)} {
			_, _ = r.run(p, f)
		}
		r.h.Advance(time.Hour)
		assert.Empty(r, checks.times)
	})
}

func TestChecksAreTheWaitersProbes(t *testing.T) {
	everyEntry(t, func(r *rig) {
		checks := callLog{h: r.h}
		_, err := r.run(every(2*s, 1).WithBreaker(checks.checked(s, 30*s)), fail(errFlaky), succeed)
		require.NoError(r, err)
		assert.Equal(r, at(0, 11*s, 22*s, 33*s), checks.times)
		assert.Equal(r, at(0, 34*s), r.starts)
	}, callerEntries...)
}

func TestCallsKeepTheirOwnProbes(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		checks := callLog{h: h}
		b := checks.checked(0, day)
		require.ErrorIs(t, callThrough(h.Context(), b, 1, fail(errFlaky)), errFlaky)
		h.Advance(10 * s)
		require.ErrorIs(t, callThrough(h.Context(), b, 1, fail(retry.Permanent(errFatal))), errFatal)
		require.True(t, b.IsOpen(), "an answer does not overrule the check")
		require.ErrorIs(t, callThrough(h.Context(), b, 1, succeed), retry.ErrOpen)
		h.Advance(10 * s)
		require.NoError(t, callThrough(h.Context(), b, 1, succeed))
		assert.False(t, b.IsOpen())
		assert.Len(t, checks.times, 1)
	})
}

func TestItemGivesUpBetweenTwoPassedChecks(t *testing.T) {
	for name, c := range map[string]struct {
		policy         retry.Policy
		starts, checks []time.Duration
		retries        int
		ends           time.Duration
	}{
		"with retries":        {every(2*s, 2), at(0, 2*s, 4*s), at(0, 2*s, 4*s), 2, 5 * s},
		"with none":           {every(0, 0), at(0, s), at(0, s), 1, 2 * s},
		"before a check ends": {every(0, 1), at(0, 0, s), at(0, s), 2, 2 * s},
	} {
		t.Run(name, func(t *testing.T) {
			everyEntry(t, func(r *rig) {
				checks := callLog{h: r.h}
				_, err := r.run(c.policy.WithBreaker(checks.checked(s, 0)), fail(errFlaky))
				require.ErrorIs(r, err, retry.ErrExhausted)
				assert.Equal(r, c.starts, r.starts)
				assert.Len(r, r.retries, c.retries)
				assert.InDelta(r, c.ends, r.h.Elapsed(), float64(s))
				r.h.Advance(2 * s)
				assert.Equal(r, c.checks, checks.times[:len(c.checks)])
			}, "Do", "Async", "Stream", "Resume")
		})
	}
}

func TestItemWhoseLastCheckFailsIsTriedAgain(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		down := func() bool { return h.Elapsed() >= s && h.Elapsed() < 3*day/4 }
		p := every(s, 1).WithBreaker(breakerEvery(time.Hour, retry.BreakerOptions{Patience: s, Check: func(context.Context) error {
			return map[bool]error{true: errFatal}[down()]
		}}))
		log := callLog{h: h}
		assert.Empty(t, givenUp(t, h, retry.Each(observable.Just(0), p, options{}, log.downUntil(3*day/4))))
		assert.Len(t, log.times, 3)
	})
}

func TestCheckThatGoesWrongOpensTheBreaker(t *testing.T) {
	for name, check := range map[string]func(context.Context) error{
		"it panics":          func(context.Context) error { panic("bug") },
		"it times out":       func(ctx context.Context) error { _, err := hang(ctx); return err },
		"it ignores its end": func(context.Context) error { time.Sleep(time.Hour); return nil },
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			var running atomic.Int32
			b := breakerEvery(10*s, retry.BreakerOptions{Check: func(ctx context.Context) error {
				assert.EqualValues(t, 1, running.Add(1), name)
				defer running.Add(-1)
				return check(ctx)
			}})
			log := callLog{h: h}
			rec := testutil.Record(h, retry.Each(observable.Range(0, 3), every(s, 1).WithBreaker(b), options{}, log.downUntil(time.Minute)))
			h.Advance(5*s + 1)
			assert.True(t, b.IsOpen(), name)
			h.Advance(5 * time.Minute)
			assert.Equal(t, name == "it ignores its end", len(rec.Events()) > 0, "%s: items are the probes while it hangs", name)
			b.SetPaused(true)
			h.Advance(time.Hour)
		})
	}
}

func TestCheckMayUseItsOwnBreaker(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		log := callLog{h: h}
		handle := log.downUntil(time.Minute)
		var p retry.Policy
		p = retry.Policy{}.WithBreaker(breakerEvery(7*s, retry.BreakerOptions{Check: func(ctx context.Context) error {
			_, err := retry.Do(ctx, p, func(ctx context.Context) (int, error) { return handle(ctx, -1) })
			return err
		}}))
		assert.Empty(t, givenUp(t, h, retry.Each(observable.Just(0), p, options{}, handle)))
		assert.Equal(t, 63*s, h.Elapsed())
	})
}

func TestFailuresOverruleACheckThatAlwaysPasses(t *testing.T) {
	for failures, err := range map[int]error{10: errDown, 100: errFlaky} {
		for _, err := range append([]error{err}, map[int][]error{10: {context.DeadlineExceeded}}[failures]...) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				b := (&callLog{h: h}).checked(0, 0)
				_ = callThrough(h.Context(), b, failures-1, fail(err))
				require.False(t, b.IsOpen(), err)
				_ = callThrough(h.Context(), b, 1, fail(err))
				h.Advance(s)
				require.True(t, b.IsOpen(), err)
				log := callLog{h: h}
				assert.Empty(t, givenUp(t, h, retry.Each(observable.Just(0), retry.Policy{}.WithBreaker(b), options{}, log.downUntil(25*s))))
				assert.Equal(t, at(10*s, 20*s, 30*s), log.times, "the item is the probe")
			})
		}
	}
}

func TestItemGoesOnIfTheBreakerOpenedDuringTheAttemptAfterItsCheck(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		b, calls := (&callLog{h: h}).checked(0, 0), 0
		results, err := retry.Each(endless(1), retry.MaxRetries(0).WithBreaker(b), options{}, func(context.Context, int) (int, error) {
			if calls++; calls == 2 {
				b.SetPaused(true)
				b.SetPaused(false)
			}
			return 0, map[bool]error{true: errFlaky}[calls <= 2]
		}).First(h.Context())
		require.NoError(t, err)
		assert.NoError(t, results.Err)
		assert.Less(t, h.Elapsed(), time.Minute)
	})
}

func TestKnownErrorAwaitsItsLastCheckToo(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var upAt atomic.Int64
		ping := func(context.Context) error {
			return map[bool]error{true: errDown}[h.Elapsed() < time.Duration(upAt.Load())]
		}
		p, calls := every(s, 2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{Check: ping})), 0
		results, err := retry.Each(observable.Range(0, 500), p, options{}, func(ctx context.Context, v int) (int, error) {
			if v != 0 {
				return v, nil
			}
			if calls++; calls < 3 {
				return v, retry.Outage(errFlaky)
			} else if calls == 3 {
				upAt.Store(int64(time.Minute))
			}
			return v, retry.Outage(ping(ctx))
		}).ToSlice(h.Context())
		require.NoError(t, err)
		assert.NoError(t, results[499].Err)
	})
}

func TestCheckEndsWithTheTest(t *testing.T) {
	var ended error
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		b := retry.NewBreaker(retry.BreakerOptions{Check: func(ctx context.Context) error {
			<-ctx.Done()
			ended = ctx.Err()
			return ended
		}})
		require.ErrorIs(t, callThrough(h.Context(), b, 1, fail(errFlaky)), errFlaky)
	})
	assert.ErrorIs(t, ended, context.Canceled)
}
