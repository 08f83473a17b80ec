package retry_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

type limits = retry.LimiterOptions

func limitedTo(opts limits) retry.Policy { return every(0, 0).WithLimiter(retry.NewLimiter(opts)) }

// busiestSecond returns the most calls in any second, both of its ends included.
func (l *callLog) busiestSecond() (most int) {
	first := 0
	for i, now := range l.times {
		for now-l.times[first] > s {
			first++
		}
		most = max(most, i-first+1)
	}
	return most
}

func TestLimiterAdmitsInOrderOfArrival(t *testing.T) {
	for name, c := range map[string]struct {
		limits limits
		want   []time.Duration
	}{
		"no limit":   {limits{}, at(0, 0, 0, 0)},
		"rate":       {limits{PerSecond: 1}, at(0, s, 2*s, 3*s, 4*s, 5*s, 6*s, 7*s, 8*s, 9*s)},
		"slow rate":  {limits{PerSecond: 0.1}, at(0, 10*s, 20*s)},
		"burst":      {limits{PerSecond: 1, Burst: 3}, at(0, 0, 0, s, 2*s)},
		"concurrent": {limits{Concurrent: 1}, at(0, 5*s, 10*s, 15*s)},
		"both":       {limits{PerSecond: 1, Concurrent: 2}, at(0, s, 5*s, 6*s, 10*s)},
	} {
		t.Run(name, func(t *testing.T) {
			everyEntry(t, func(r *rig) {
				p, log := limitedTo(c.limits), callLog{h: r.h}
				for i := range c.want {
					r.launch(r.ctx, p, log.task(i, after(5*s, succeed)))
				}
				r.h.Advance(time.Minute)
				assert.Equal(r, c.want, log.times)
				assert.IsIncreasing(r, log.items)
			})
		})
	}
}

func TestRestSavesUpNoMoreThanTheBurst(t *testing.T) {
	everyEntry(t, func(r *rig) {
		p := limitedTo(limits{PerSecond: 1, Burst: 2})
		for range 2 {
			for range 3 {
				_, err := r.run(p, succeed)
				require.NoError(r, err)
			}
			r.h.Advance(59 * s)
		}
		assert.Equal(r, at(0, 0, s, 60*s, 60*s, 61*s), r.starts)
	})
}

func TestRetriesTakeTurnsOutsideTheAttemptTimeout(t *testing.T) {
	everyEntry(t, func(r *rig) {
		p := limitedTo(limits{PerSecond: 0.1}).WithMaxRetries(2).WithAttemptTimeout(2 * s)
		_, err := r.run(p, fail(errFlaky), fail(errFlaky), func(ctx context.Context) (int, error) {
			time.Sleep(s)
			return 7, ctx.Err()
		})
		assert.NoError(r, err)
		assert.Equal(r, at(0, 10*s, 20*s), r.starts)
	})
}

func TestWaiterThatLeavesGivesItsTurnToTheNext(t *testing.T) {
	for _, opts := range []limits{{PerSecond: 1}, {Concurrent: 1}} {
		everyEntry(t, func(r *rig) {
			p, log := limitedTo(opts), callLog{h: r.h}
			leaving, leave := context.WithCancel(r.ctx)
			for i, ctx := range []context.Context{r.ctx, leaving, r.ctx, leaving, r.ctx} {
				r.launch(ctx, p, log.task(i, after(s, succeed)))
			}
			r.h.Advance(500 * ms)
			leave()
			r.h.Advance(time.Minute)
			assert.Equal(r, []int{0, 2, 4}, log.items)
			assert.Equal(r, at(0, s, 2*s), log.times)
		})
	}
}

func TestEveryEndOfAnAttemptFreesItsPlace(t *testing.T) {
	everyEntry(t, func(r *rig) {
		p := limitedTo(limits{Concurrent: 1})
		for _, f := range []task{succeed, fail(errFlaky), fail(retry.Permanent(errFatal)), hang, func(context.Context) (int, error) { panic("bug") }} {
			ctx, cancel := context.WithTimeout(r.ctx, s)
			_ = r.launch(ctx, p, f)()
			cancel()
		}
		_, err := r.run(p, succeed)
		assert.NoError(r, err)
		assert.Equal(r, at(s), r.starts)
	})
}

func TestRetryInItsBackoffHoldsNoPlace(t *testing.T) {
	everyEntry(t, func(r *rig) {
		p := every(time.Hour, 1).WithLimiter(retry.NewLimiter(limits{Concurrent: 1}))
		r.launch(r.ctx, p, fail(errFlaky))
		_, err := r.run(p, succeed)
		assert.NoError(r, err)
		assert.Equal(r, at(0), r.starts)
	})
}

func TestCallWhoseTurnIsPastItsDeadlineFailsAtOnce(t *testing.T) {
	everyEntry(t, func(r *rig) {
		p := limitedTo(limits{PerSecond: 1})
		for range 3 {
			r.launch(r.ctx, p, succeed)
		}
		ctx, cancel := context.WithTimeout(r.ctx, 2500*ms)
		defer cancel()
		assert.Equal(r, &retry.Error{Reason: context.DeadlineExceeded}, r.launch(ctx, p, succeed)())
		assert.Zero(r, r.h.Elapsed())
		_, err := r.run(p, succeed)
		assert.NoError(r, err)
		assert.Equal(r, at(3*s), r.starts, "it took no turn")
	}, "Each")
}

func TestHintHoldsTheWholeLimiter(t *testing.T) {
	for most, want := range map[time.Duration]time.Duration{time.Hour: 30 * s, 5 * s: 5 * s, 0: 0} {
		everyEntry(t, func(r *rig) {
			p := limitedTo(limits{}).WithMaxHint(most)
			_, err := r.run(p, fail(retry.After(errFlaky, 30*s)), succeed)
			require.Error(r, err)
			_, err = r.run(p, succeed)
			assert.NoError(r, err)
			assert.Equal(r, at(0, want), r.starts)
		})
	}
}

func TestHintSavesUpNoTurns(t *testing.T) {
	everyEntry(t, func(r *rig) {
		p, log := limitedTo(limits{PerSecond: 1}), callLog{h: r.h}
		r.launch(r.ctx, p, after(500*ms, fail(retry.After(errFlaky, 9500*ms))))
		for i := range 3 {
			r.launch(r.ctx, p, log.task(i, succeed))
		}
		r.h.Advance(time.Minute)
		assert.Equal(r, at(10*s, 11*s, 12*s), log.times)
	})
}

func TestCallsInsideAnAttemptShareItsPlaceAndItsFirstTurn(t *testing.T) {
	everyEntry(t, func(r *rig) {
		p, log := limitedTo(limits{PerSecond: 1, Concurrent: 1}), callLog{h: r.h}
		for i := range 2 {
			r.launch(r.ctx, p, func(ctx context.Context) (int, error) {
				for range 3 {
					_, err := r.entry(ctx, p, log.task(i, succeed))
					assert.NoError(r, err)
				}
				return 7, nil
			})
		}
		r.h.Advance(time.Minute)
		assert.Equal(r, []int{0, 0, 0, 1, 1, 1}, log.items)
		assert.Equal(r, at(0, s, 2*s, 3*s, 4*s, 5*s), log.times)
	})
}

func TestCallThatOutlivesItsEnclosingAttemptNeedsAPlace(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		p, log := limitedTo(limits{PerSecond: 1, Concurrent: 1}), callLog{h: h}
		require.NoError(t, retry.Run(h.Context(), p, func(ctx context.Context) error {
			_, err := retry.Do(ctx, p, succeed)
			for i := range 3 {
				retry.Async(context.WithoutCancel(ctx), p, log.task(i, after(10*s, succeed)))
			}
			time.Sleep(ms)
			return err
		}))
		h.Advance(time.Minute)
		assert.Equal(t, at(s, 11*s, 21*s), log.times)
	})
}

func TestStreamKeepsItsPlaceUntilItEnds(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		feed := retry.Stream(testutil.Marbles(h, "a-b|").Observable(), limitedTo(limits{Concurrent: 1}))
		testutil.Record(h, feed)
		testutil.Record(h, feed).Expect("---a-b|")
	})
}

func TestPausedStreamHoldsUpNoTurn(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		feed := retry.Stream(observable.Just("a"), limitedTo(limits{PerSecond: 1}))
		testutil.Record(h, feed)
		paused, last := testutil.Record(h, feed), testutil.Record(h, feed)
		h.Advance(0)
		paused.Pause()
		last.Expect("1s (a|)")
		paused.Resume()
		paused.Expect("2s (a|)")
		assert.Equal(t, 2*s, h.Elapsed().Truncate(s))
	})
}

func TestWaitForATurnHoldsNoWorkerOrGoroutine(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		slow, goroutines := limitedTo(limits{PerSecond: 0.001}), runtime.NumGoroutine()
		opts := options{PolicyFor: func(v int) retry.Policy { return []retry.Policy{slow, {}}[v%2] }}
		log := callLog{h: h}
		rec := testutil.Record(h, retry.Each(observable.Range(0, 100), retry.Policy{}, opts, log.downUntil(0)))
		h.Advance(0)
		for range 100 {
			retry.Async(h.Context(), slow, succeed)
			testutil.Record(h, retry.Stream(observable.Just(0), slow))
		}
		h.Advance(s)
		assert.Len(t, rec.Events(), 51)
		assert.LessOrEqual(t, runtime.NumGoroutine(), goroutines+2)
	})
}

func TestNoSecondHasMoreThanElevenAttemptsEvenAfterAStall(t *testing.T) {
	for _, workers := range []int{1, 4, 32} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			log := callLog{h: h}
			p := limitedTo(limits{PerSecond: 10}).WithMaxRetries(2)
			assert.Empty(t, givenUp(t, h, retry.Each(observable.Range(0, 200), p, options{Workers: workers}, func(ctx context.Context, v int) (int, error) {
				log.note(v)
				if now := h.Elapsed(); now >= 2*s && now < 20*s {
					time.Sleep(20*s - now)
				}
				if v%3 == 0 && retry.AttemptFrom(ctx).Number < 3 {
					return 0, errFlaky
				}
				return v, nil
			})))
			assert.Equal(t, 11, log.busiestSecond())
			assert.Len(t, log.times, 334)
		})
	}
}

func TestBatchTakesOneTurn(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		log := callLog{h: h}
		testutil.Record(h, retry.EachBatch(observable.Range(0, 30), limitedTo(limits{PerSecond: 1, Concurrent: 1}), options{Workers: 4}, 10, s, func(_ context.Context, batch []int) error {
			log.note(len(batch))
			return nil
		}))
		h.Advance(time.Minute)
		assert.Equal(t, []int{10, 10, 10}, log.items)
		assert.Equal(t, at(0, s, 2*s), log.times)
	})
}
