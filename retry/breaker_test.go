package retry_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

// The entry points that fail at an open breaker, and those that wait for it.
var (
	callerEntries = []string{"Do", "Async"}
	waiterEntries = []string{"Stream", "Resume", "Each"}
)

// breakerEvery returns a breaker with a constant cooldown.
func breakerEvery(cooldown time.Duration, opts retry.BreakerOptions) *retry.Breaker {
	opts.Cooldown = backoff.Constant(cooldown)
	return retry.NewBreaker(opts)
}

func isFlaky(err error) bool { return errors.Is(err, errFlaky) }

// callThrough makes n calls that have no retries, and returns the last one's error.
func callThrough(ctx context.Context, b *retry.Breaker, n int, f task) (err error) {
	for range n {
		_, err = retry.Do(ctx, retry.Policy{}.WithBreaker(b), f)
	}
	return err
}

// tripped opens b.
func tripped(ctx context.Context, t *testing.T, b *retry.Breaker) *retry.Breaker {
	require.ErrorIs(t, callThrough(ctx, b, 10, fail(errFlaky)), errFlaky)
	require.True(t, b.IsOpen())
	return b
}

// callLog notes the calls that reach a service.
type callLog struct {
	h     *testutil.Harness
	mu    sync.Mutex
	times []time.Duration
	items []int
}

func (l *callLog) note(item int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.times, l.items = append(l.times, l.h.Elapsed()), append(l.items, item)
}

func (l *callLog) task(item int, f task) task {
	return func(ctx context.Context) (int, error) {
		l.note(item)
		return f(ctx)
	}
}

// handler fails the items for which bad holds at the time.
func (l *callLog) handler(bad func(item int) bool) func(context.Context, int) (int, error) {
	return func(_ context.Context, item int) (int, error) {
		l.note(item)
		if bad(item) {
			return 0, errFlaky
		}
		return item, nil
	}
}

func (l *callLog) downUntil(d time.Duration) func(context.Context, int) (int, error) {
	return l.handler(func(int) bool { return l.h.Elapsed() < d })
}

func (l *callLog) timesOf(item int) (times []time.Duration) {
	for i, called := range l.items {
		if called == item {
			times = append(times, l.times[i])
		}
	}
	return times
}

// launch starts a task at the rig's entry point, and lets it get as far as it can.
func (r *rig) launch(ctx context.Context, p retry.Policy, f task) (wait func() error) {
	done := make(chan error, 1)
	go func() {
		_, err := r.entry(ctx, p, f)
		done <- err
	}()
	r.h.Advance(0)
	return func() error { return <-done }
}

// itemsAt is a source of 0, 1, 2… at the given times.
func itemsAt(h *testutil.Harness, times ...time.Duration) observable.Observable[int] {
	var events []testutil.Event[int]
	for i, d := range times {
		events = append(events, testutil.Next(d, i))
	}
	return testutil.Cold(h, append(events, testutil.Complete[int](slices.Max(times)))...).Observable()
}

// givenUp runs a stream to its end, and returns the results that have an error.
func givenUp(t *testing.T, h *testutil.Harness, results observable.Observable[result]) (failed []result) {
	require.NoError(t, results.ForEach(h.Context(), func(r result) error {
		if r.Err != nil {
			failed = append(failed, r)
		}
		return nil
	}))
	return failed
}

func TestBreakerOpensAtTheTenthFailureInARow(t *testing.T) {
	everyEntry(t, func(r *rig) {
		var changes []bool
		b := breakerEvery(time.Minute, retry.BreakerOptions{OnChange: func(open bool) { changes = append(changes, open) }})
		p := every(time.Hour, 1).WithBreaker(b)
		failTimes := func(n int) {
			for range n {
				require.False(r, b.IsOpen())
				r.launch(r.ctx, p, fail(errFlaky))
			}
		}
		failTimes(9)
		require.NoError(r, r.launch(r.ctx, p, succeed)())
		failTimes(10)
		assert.True(r, b.IsOpen())
		assert.Equal(r, []bool{true}, changes)
	})
}

func TestOnePieceOfWorkCountsOnceTowardOpening(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b := retry.NewBreaker(retry.BreakerOptions{})
		r.launch(r.ctx, every(s, 1000).WithBreaker(b), fail(errFlaky))
		r.h.Advance(time.Minute)
		assert.False(r, b.IsOpen())
		require.NoError(r, callThrough(r.ctx, b, 1, succeed))
		r.h.Advance(time.Minute)
		require.Error(r, callThrough(r.ctx, b, 9, fail(errFlaky)))
		assert.False(r, b.IsOpen(), "it does not count again after a success")
	})
}

func TestErrorsThatCannotMeanAnOutage(t *testing.T) {
	for name, f := range map[string]task{
		"panic":     func(context.Context) (int, error) { panic("bug") },
		"Permanent": fail(retry.Permanent(errFlaky)),
		"If":        fail(errFatal),
	} {
		t.Run(name, func(t *testing.T) {
			everyEntry(t, func(r *rig) {
				b := retry.NewBreaker(retry.BreakerOptions{})
				require.Error(r, callThrough(r.ctx, b, 9, fail(errFlaky)))
				for _, retries := range []int{0, 3} {
					_, err := r.run(every(s, retries).If(isFlaky).WithBreaker(b), f)
					assert.Error(r, err)
				}
				assert.Equal(r, at(0, 0), r.starts, "they need no evidence")
				assert.False(r, b.IsOpen())
				require.Error(r, callThrough(r.ctx, b, 1, fail(errFlaky)))
				assert.Equal(r, name == "panic", b.IsOpen(), "an answer ends the run of failures")
			})
		})
	}
}

func TestCancellationCountsNeitherWay(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b := retry.NewBreaker(retry.BreakerOptions{})
		require.Error(r, callThrough(r.ctx, b, 9, fail(errFlaky)))
		r.cancelAt(s)
		_, err := r.run(every(s, 3).WithBreaker(b), hang)
		require.ErrorIs(r, err, context.Canceled)
		assert.False(r, b.IsOpen())
		require.Error(r, callThrough(r.h.Context(), b, 1, fail(errFlaky)))
		assert.True(r, b.IsOpen())
	})
}

func TestAttemptsThatTimeOutOpenTheBreaker(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b := breakerEvery(time.Minute, retry.BreakerOptions{})
		for range 10 {
			r.launch(r.ctx, every(time.Hour, 1).WithAttemptTimeout(s).WithBreaker(b), hang)
		}
		r.h.Advance(s)
		assert.True(r, b.IsOpen())
	})
}

func TestAttemptsFromBeforeAChangeDoNotCount(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b := breakerEvery(5*s, retry.BreakerOptions{})
		p := every(time.Hour, 1).WithBreaker(b)
		early := r.launch(r.ctx, p, after(s, succeed))
		for range 10 {
			r.launch(r.ctx, p, func(ctx context.Context) (int, error) {
				if retry.AttemptFrom(ctx).Number > 1 {
					return hang(ctx)
				}
				return after(10*s, fail(errFlaky))(ctx)
			})
		}
		tripped(r.ctx, r.T, b)
		require.NoError(r, early())
		assert.True(r, b.IsOpen(), "an old success does not close it")
		r.h.Advance(5 * s)
		require.NoError(r, callThrough(r.ctx, b, 1, succeed))
		r.h.Advance(10 * s)
		assert.False(r, b.IsOpen(), "old failures do not open it")
	})
}

func TestCallersFailAtOnceWhileOpen(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b := tripped(r.ctx, r.T, retry.NewBreaker(retry.BreakerOptions{}))
		_, err := r.run(retry.Forever().WithBreaker(b), succeed)
		assert.EqualExportedValues(r, &retry.Error{Reason: retry.ErrOpen}, err)
		assert.EqualError(r, err, "the breaker is open")
		assert.Empty(r, r.starts)
		assert.Zero(r, r.h.Elapsed())
		assert.Len(r, r.giveUps, 1)
	}, waiterEntries...)
}

func TestCallerIsNotRetriedOnceTheBreakerHasOpened(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b := breakerEvery(time.Hour, retry.BreakerOptions{})
		time.AfterFunc(s, func() { _ = callThrough(r.ctx, b, 9, fail(errFlaky)) })
		_, err := r.run(every(2*s, 5).WithBreaker(b), fail(errFlaky))
		assert.EqualExportedValues(r, &retry.Error{Attempts: 1, Elapsed: 2 * s, Reason: retry.ErrOpen, Last: errFlaky}, err)
		assert.EqualError(r, err, "the breaker is open after 1 attempt: flaky")
	}, waiterEntries...)
}

func TestOneOfFiftyProbesAfterACooldown(t *testing.T) {
	everyEntry(t, func(r *rig) {
		var changes []bool
		b := tripped(r.ctx, r.T, breakerEvery(10*s, retry.BreakerOptions{OnChange: func(open bool) { changes = append(changes, open) }}))
		r.h.Advance(10 * s)
		log := callLog{h: r.h}
		for i := range 50 {
			r.launch(r.ctx, every(s, 0).WithBreaker(b), log.task(i, after(s, succeed)))
		}
		assert.Equal(r, at(10*s), log.times)
		r.h.Advance(2 * s)
		assert.Equal(r, []bool{true, false}, changes)
		r.h.Advance(5 * s) // The others start slowly.
	})
}

func TestCallersAndWaitersHaveAProbeEach(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b, log := tripped(r.ctx, r.T, breakerEvery(10*s, retry.BreakerOptions{})), callLog{h: r.h}
		r.launch(r.ctx, every(s, 0).WithBreaker(b), log.task(0, fail(errFlaky)))
		for range 35 {
			r.h.Advance(s)
			require.Error(r, callThrough(r.ctx, b, 3, log.task(1, fail(errFlaky))))
		}
		assert.Equal(r, at(10*s, 20*s, 30*s), log.timesOf(0))
		assert.Equal(r, at(10*s, 20*s, 30*s), log.timesOf(1))
	}, callerEntries...)
}

func TestProbeThatShowsNothingIsGivenBack(t *testing.T) {
	for name, f := range map[string]task{"panicked": after(s, func(context.Context) (int, error) { panic("bug") }), "cancelled": hang} {
		t.Run(name, func(t *testing.T) {
			everyEntry(t, func(r *rig) {
				b := tripped(r.ctx, r.T, breakerEvery(10*s, retry.BreakerOptions{}))
				p := every(s, 3).If(isFlaky).WithBreaker(b)
				r.h.Advance(10 * s)
				ctx, cancel := context.WithTimeout(r.ctx, 2*s)
				defer cancel()
				require.Error(r, r.launch(ctx, p, f)())
				require.True(r, b.IsOpen())
				ended := r.h.Elapsed()
				_, err := r.run(p, succeed)
				assert.NoError(r, err)
				assert.Equal(r, at(ended), r.starts)
				assert.False(r, b.IsOpen())
			})
		})
	}
}

func TestProbeThatHangsHoldsUpNoOther(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b := tripped(r.ctx, r.T, breakerEvery(10*s, retry.BreakerOptions{}))
		r.h.Advance(10 * s)
		r.launch(r.ctx, every(s, 3).WithBreaker(b), hang)
		r.h.Advance(10 * s)
		_, err := r.run(every(s, 3).WithBreaker(b), succeed)
		assert.NoError(r, err)
		assert.Equal(r, at(20*s), r.starts)
	})
}

func TestDefaultCooldownDoublesToThirtySeconds(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b := tripped(r.ctx, r.T, retry.NewBreaker(retry.BreakerOptions{}))
		r.cancelAt(5 * time.Minute)
		_, _ = r.run(retry.Forever().WithBreaker(b), fail(errFlaky))
		require.Greater(r, len(r.starts), 10)
		last := time.Duration(0)
		for i, start := range r.starts {
			most := min(s<<i, 30*s)
			assert.True(r, most/2 <= start-last && start-last < most, "cooldown %d is %v", i, start-last)
			last = start
		}
	}, callerEntries...)
}

func TestWaitForTheBreakerTakesNoRetryOrToken(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b := tripped(r.ctx, r.T, breakerEvery(10*s, retry.BreakerOptions{}))
		budget := retry.NewBudget(retry.BudgetOptions{Burst: 1, Ratio: 1e-9, PerSecond: 1e-9})
		down := fail(errFlaky)
		v, err := r.run(every(s, 1).WithBreaker(b).WithBudget(budget), down, down, down, succeed)
		require.NoError(r, err)
		assert.Equal(r, 7, v)
		assert.Equal(r, at(10*s, 20*s, 30*s, 40*s), r.starts)
		_, err = retry.Do(r.ctx, every(s, 1).WithBudget(budget), down)
		assert.ErrorIs(r, err, retry.ErrExhausted, "the token is still there")
	}, callerEntries...)
}

func TestFailuresThatOpenedTheBreakerUseNoRetries(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b := breakerEvery(time.Hour, retry.BreakerOptions{Patience: 2 * time.Hour})
		time.AfterFunc(1500*ms, func() { _ = callThrough(r.ctx, b, 9, fail(errFlaky)) })
		time.AfterFunc(time.Hour+1500*ms, func() { _ = callThrough(r.ctx, b, 1, succeed) })
		log := callLog{h: r.h}
		down := log.task(0, func(context.Context) (int, error) {
			if b.IsOpen() {
				time.Sleep(ms) // It is the waiters' probe, and the callers' closes the breaker.
			}
			return 0, errFlaky
		})
		_, err := r.run(every(s, 2).WithBreaker(b), down)
		require.ErrorIs(r, err, retry.ErrExhausted)
		assert.GreaterOrEqual(r, len(log.times), 2+3, "two before it opened, and three after it closed")
	}, callerEntries...)
}

func TestMaxElapsedHoldsWhileOpen(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b := tripped(r.ctx, r.T, breakerEvery(10*s, retry.BreakerOptions{}))
		_, err := r.run(retry.Forever().WithMaxElapsed(25*s).WithBreaker(b), fail(errFlaky))
		assert.Equal(r, &retry.Error{Attempts: 3, Elapsed: 25 * s, Reason: retry.ErrExhausted, Last: errFlaky}, err)
	}, callerEntries...)
}

func TestFirstValueOfAStreamClosesTheBreaker(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		b := tripped(h.Context(), t, breakerEvery(s, retry.BreakerOptions{}))
		rec := testutil.Record(h, retry.Stream(testutil.Marbles(h, "1s a").Observable(), every(s, 0).WithBreaker(b)))
		h.Advance(2*s - 1)
		assert.True(t, b.IsOpen())
		rec.Expect("2s a")
		assert.False(t, b.IsOpen())
	})
}

func TestOpenBreakerDeadLettersNothingAndHoldsNoGoroutine(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		b, log := breakerEvery(10*s, retry.BreakerOptions{}), callLog{h: h}
		p, handle, goroutines := every(s, 0).WithBreaker(b), log.downUntil(30*s), runtime.NumGoroutine()
		rec := testutil.Record(h, retry.Each(observable.Range(0, 100), p, options{}, handle))
		h.Advance(s)
		for range 100 {
			testutil.Record(h, retry.Stream(observable.FromFunc(func(ctx context.Context) (int, error) { return handle(ctx, 0) }), p))
		}
		h.Advance(s)
		assert.Len(t, log.items, 10)
		assert.LessOrEqual(t, runtime.NumGoroutine(), goroutines+2)
		h.Advance(time.Minute)
		require.Len(t, rec.Events(), 101)
		for _, e := range rec.Events() {
			assert.NoError(t, e.Value.Err)
		}
	})
}

func TestProbesGoToTheNewestUntriedItem(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		log := callLog{h: h}
		p := every(s, 2).WithBreaker(breakerEvery(10*s, retry.BreakerOptions{}))
		testutil.Record(h, retry.Each(observable.Range(0, 13), p, options{}, log.downUntil(time.Hour)))
		h.Advance(40 * s)
		require.Len(t, log.items, 14)
		assert.Equal(t, []int{12, 11, 10}, log.items[10:13])
	})
}

func TestEachProbeTakesOneItemBeyondMaxPending(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		log, taken := callLog{h: h}, 0
		src := operators.Tap(observable.Range(0, 99), func(int) { taken++ })
		p := every(s, 2).WithBreaker(breakerEvery(10*s, retry.BreakerOptions{}))
		testutil.Record(h, retry.Each(src, p, options{MaxPending: 12}, log.downUntil(time.Hour)))
		h.Advance(9 * s)
		assert.Equal(t, 12, taken)
		h.Advance(46 * s)
		assert.Equal(t, 17, taken)
		assert.Equal(t, []int{11, 12, 13, 14, 15}, log.items[10:])
	})
}

func TestPoisonThatFillsMaxPendingDoesNotWedge(t *testing.T) {
	for _, pending := range []int{1, 5, 10, 20} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			log := callLog{h: h}
			p := every(s, 2).WithBreaker(breakerEvery(s, retry.BreakerOptions{IsOutage: isFlaky}))
			results := retry.Each(observable.Range(0, 200), p, options{MaxPending: pending}, log.handler(func(v int) bool { return v < 25 }))
			assert.Len(t, givenUp(t, h, results), 25)
			assert.Less(t, h.Elapsed(), time.Minute)
		})
	}
}

func TestErrOpenFromInsideAHandlerIsNotBlamedOnTheItem(t *testing.T) {
	for name, p := range map[string]retry.Policy{"no breaker": {}, "another": retry.Policy{}.WithBreaker(retry.NewBreaker(retry.BreakerOptions{}))} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				inner := tripped(h.Context(), t, breakerEvery(time.Hour, retry.BreakerOptions{}))
				assert.Empty(t, givenUp(t, h, retry.Each(observable.Range(0, 20), p, options{}, func(ctx context.Context, _ int) (int, error) {
					return 0, callThrough(ctx, inner, 1, succeed)
				})))
				assert.InDelta(t, time.Hour, h.Elapsed(), float64(time.Minute))
			})
		})
	}
}

func TestCallsInsideAnAdmittedAttemptPassUncounted(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b := breakerEvery(s, retry.BreakerOptions{})
		var kept context.Context
		nesting := func(ctx context.Context) (int, error) {
			open := b.IsOpen()
			assert.NotErrorIs(r, callThrough(ctx, b, 20, fail(errFlaky)), retry.ErrOpen)
			assert.NoError(r, callThrough(ctx, b, 1, succeed))
			assert.Equal(r, open, b.IsOpen())
			kept = context.WithoutCancel(ctx)
			return 7, nil
		}
		_, err := r.run(every(s, 0).WithBreaker(b), nesting)
		require.NoError(r, err)
		tripped(kept, r.T, b) // Once the attempt is over, its context is like any other.
		r.h.Advance(s)
		_, err = r.run(every(s, 0).WithBreaker(b), nesting)
		assert.NoError(r, err)
		assert.False(r, b.IsOpen())
	})
}

func TestItemGivesUpOnlyOnEvidence(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		log := callLog{h: h}
		p := every(s, 2).WithBreaker(breakerEvery(10*s, retry.BreakerOptions{}))
		failed := givenUp(t, h, retry.Each(itemsAt(h, 0, 35*s), p, options{}, log.handler(func(v int) bool { return v == 0 })))
		assert.Equal(t, at(0, s, 2*s, 12*s, 22*s, 32*s, 35*s), log.timesOf(0))
		require.Len(t, failed, 1)
		assert.ErrorIs(t, failed[0].Err, retry.ErrExhausted)
		assert.ErrorIs(t, failed[0].Err, errFlaky)
	})
}

func TestWhatIsNoEvidence(t *testing.T) {
	for name, other := range map[string]struct{ begins, takes time.Duration }{
		"began before the first failure":       {500 * ms, s},
		"succeeded during the item's last try": {2100 * ms, 100 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				b, log := breakerEvery(10*s, retry.BreakerOptions{}), callLog{h: h}
				time.AfterFunc(other.begins, func() { _ = callThrough(h.Context(), b, 1, after(other.takes, succeed)) })
				givenUp(t, h, retry.Each(observable.Just(0), every(s, 1).WithBreaker(b), options{}, func(ctx context.Context, v int) (int, error) {
					return log.task(v, after(s, fail(errFlaky)))(ctx)
				}))
				assert.Greater(t, len(log.times), 2)
			})
		})
	}
}

func TestSteadyTrafficAddsNoAttempts(t *testing.T) {
	for retries, want := range []int{2, 2, 3, 4} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			log := callLog{h: h}
			p := every(s, retries).WithBreaker(retry.NewBreaker(retry.BreakerOptions{}))
			src := operators.Take(observable.Interval(100*ms), 100)
			failed := givenUp(t, h, retry.Each(src, p, options{}, log.handler(func(v int) bool { return v%10 == 5 && v < 50 })))
			require.Len(t, failed, 5)
			for _, r := range failed {
				assert.Len(t, log.timesOf(r.Input), want)
				assert.Equal(t, want, r.Attempts)
			}
		})
	}
}

func TestPatience(t *testing.T) {
	for name, c := range map[string]struct {
		items    []time.Duration
		patience time.Duration
		policy   retry.Policy
		want     time.Duration
	}{
		"is ten minutes":             {at(0), 0, every(s, 2), 10 * time.Minute},
		"restarts at untried work":   {at(0, 40*s), time.Minute, every(s, 2), 100 * s},
		"lets the retries be used":   {at(0), time.Minute, every(time.Hour, 2), 2 * time.Hour},
		"ends the hold when open":    {make([]time.Duration, 10), time.Minute, every(s, 1000), time.Minute},
		"waits until the item's due": {make([]time.Duration, 10), time.Minute, every(time.Hour, 1000), time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				p := c.policy.WithBreaker(breakerEvery(7*s, retry.BreakerOptions{Patience: c.patience}))
				failed := givenUp(t, h, retry.Each(itemsAt(h, c.items...), p, options{}, failing))
				assert.Equal(t, c.want, h.Elapsed())
				require.Len(t, failed, len(c.items))
				for _, r := range failed {
					assert.ErrorIs(t, r.Err, errFlaky)
				}
			})
		})
	}
}

func TestNoPatienceUnderForeverOrIsOutage(t *testing.T) {
	for name, c := range map[string]struct {
		policy   retry.Policy
		isOutage func(error) bool
	}{"Forever": {retry.Forever(), nil}, "IsOutage": {every(s, 1), isFlaky}} {
		for _, items := range []int{1, 20} {
			t.Run(name+strconv.Itoa(items), func(t *testing.T) {
				testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
					log := callLog{h: h}
					p := c.policy.WithBreaker(retry.NewBreaker(retry.BreakerOptions{IsOutage: c.isOutage, Patience: time.Minute}))
					assert.Empty(t, givenUp(t, h, retry.Each(observable.Range(0, items), p, options{}, log.downUntil(time.Hour))))
				})
			})
		}
	}
}

func TestPoisonStallsItsOnlyKeyForPatienceUnlessSomethingHasSucceededSinceTheLast(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		log := callLog{h: h}
		p := every(s, 2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{Patience: time.Minute}))
		opts := options{Key: func(int) string { return "" }}
		assert.Len(t, givenUp(t, h, retry.Each(observable.Range(0, 10), p, opts, log.handler(func(v int) bool { return v == 2 || v == 3 || v == 6 }))), 3)
		assert.Equal(t, 32*s+time.Minute+32*s, h.Elapsed())
	})
}

func TestErrorThatIsOutageRejectsNeedsNoEvidence(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b := retry.NewBreaker(retry.BreakerOptions{IsOutage: isFlaky})
		for range 12 {
			_, err := r.run(every(s, 1).WithBreaker(b), fail(errFatal))
			require.ErrorIs(r, err, retry.ErrExhausted)
		}
		assert.Len(r, r.starts, 24)
		assert.False(r, b.IsOpen())
	})
}

func TestPermanentErrorThatIsOutageAcceptsNeedsEvidence(t *testing.T) {
	for _, items := range []int{1, 50} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			b := retry.NewBreaker(retry.BreakerOptions{IsOutage: isFlaky, Patience: time.Minute})
			time.AfterFunc(time.Minute, func() { assert.Equal(t, items >= 10, b.IsOpen()) })
			src := itemsAt(h, append(make([]time.Duration, items), 2*time.Hour)...)
			failed := givenUp(t, h, retry.Each(src, every(s, 3).WithBreaker(b), options{}, func(_ context.Context, v int) (int, error) {
				if h.Elapsed() < time.Hour || v == 0 {
					return 0, retry.Permanent(errFlaky)
				}
				return v, nil
			}))
			require.Len(t, failed, 1)
			assert.Zero(t, failed[0].Input)
		})
	}
}

func TestStopDeadLettersWhatItLeavesUnfinished(t *testing.T) {
	for name, c := range map[string]struct {
		items int
		key   func(int) string
	}{"evidence": {3, nil}, "open": {30, nil}, "evidence, with keys": {30, parity}, "open, with keys": {60, func(v int) string { return strconv.Itoa(v % 15) }}} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				stop := make(chan struct{})
				time.AfterFunc(time.Minute, func() { close(stop) })
				letters := 0
				opts := options{Stop: stop, Key: c.key, DeadLetter: func(_ context.Context, _ int, err error) error {
					assert.ErrorIs(t, err, retry.ErrOpen)
					letters++
					return nil
				}}
				p := every(0, 2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{}))
				failed := givenUp(t, h, retry.Each(observable.Range(0, c.items), p, opts, failing))
				assert.Equal(t, time.Minute, h.Elapsed())
				require.Len(t, failed, c.items)
				assert.Equal(t, c.items, letters)
				for _, r := range failed {
					assert.ErrorIs(t, r.Err, retry.ErrOpen)
				}
			})
		})
	}
}

// shelf is a Parking that never gives its items back.
type shelf struct{ callLog }

func (p *shelf) Park(_ context.Context, item int, _ retry.Progress) error {
	p.note(item)
	return nil
}

func (*shelf) Progress(int) retry.Progress { return retry.Progress{} }

func TestOpenBreakerParksOnlyAtStopUnlessItIsATenants(t *testing.T) {
	for parkedAt, ofTenant := range map[time.Duration]bool{5 * time.Minute: false, 30 * s: true} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			stop, parked := make(chan struct{}), &shelf{callLog{h: h}}
			defer time.AfterFunc(5*time.Minute, func() { close(stop) }).Stop()
			p, opts := every(s, 2).WithBreaker(breakerEvery(7*s, retry.BreakerOptions{})), options{Stop: stop, Parking: parked}
			if tenant := p; ofTenant {
				p, opts.PolicyFor = retry.Policy{}, func(int) retry.Policy { return tenant }
			}
			assert.Empty(t, givenUp(t, h, retry.Each(observable.Range(0, 30), p, opts, failing)))
			assert.Equal(t, slices.Repeat(at(parkedAt), 30), parked.times)
		})
	}
}

// longParked is a Parking from which every item but 0 comes back, an hour after its one failure.
type longParked struct{ shelf }

func (*longParked) Progress(item int) retry.Progress {
	if item == 0 {
		return retry.Progress{}
	}
	return retry.Progress{Attempts: 1, Since: time.Now().Add(-time.Hour), Due: time.Now()}
}

func TestItemBackFromParkingIsTriedBeforePatienceEndsIt(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		log := callLog{h: h}
		p := every(s, 2).WithBreaker(tripped(h.Context(), t, retry.NewBreaker(retry.BreakerOptions{})))
		opts := options{Key: func(int) string { return "" }, Parking: new(longParked)}
		assert.Len(t, givenUp(t, h, retry.Each(observable.Range(0, 5), p, opts, log.handler(func(v int) bool { return v == 0 }))), 1)
	})
}

func TestOneTenantsOutageHoldsUpNoOther(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		log := callLog{h: h}
		tenants := []*retry.Breaker{retry.NewBreaker(retry.BreakerOptions{}), retry.NewBreaker(retry.BreakerOptions{})}
		opts := options{PolicyFor: func(v int) retry.Policy { return every(s, 1).WithBreaker(tenants[v%2]) }}
		rec := testutil.Record(h, retry.Each(observable.Range(0, 100), retry.Policy{}, opts, log.handler(func(v int) bool { return v%2 == 0 })))
		h.Advance(0)
		assert.Len(t, rec.Events(), 50)
		h.Advance(time.Minute)
		assert.Len(t, rec.Events(), 50)
		assert.Equal(t, []bool{true, false}, []bool{tenants[0].IsOpen(), tenants[1].IsOpen()})
	})
}

func TestBatchesAreOneCallToTheBreaker(t *testing.T) {
	for name, c := range map[string]struct {
		items int
		err   error
		opens bool
	}{
		"ten batches fail":             {160, errFlaky, true},
		"each BatchError spares items": {800, retry.BatchError{0: errFlaky}, false},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				b, log := breakerEvery(10*s, retry.BreakerOptions{}), callLog{h: h}
				testutil.Record(h, retry.EachBatch(observable.Range(0, c.items), every(time.Hour, 1).WithBreaker(b), options{Workers: 10}, 16, s, func(_ context.Context, batch []int) error {
					log.note(len(batch))
					time.Sleep(s)
					return c.err
				}))
				h.Advance(35 * s)
				assert.Equal(t, c.opens, b.IsOpen())
				if c.opens {
					assert.Equal(t, at(11*s, 21*s, 31*s), log.timesOf(1), "a probe is one item")
				}
			})
		})
	}
}

func TestChangesAreLoggedWhenWorkWithoutALoggerCausesThem(t *testing.T) {
	for _, loggedFailures := range []int{1, 10} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			var log logbook
			b := retry.NewBreaker(retry.BreakerOptions{})
			for range loggedFailures {
				_, _ = retry.Do(h.Context(), log.on(retry.Policy{}.WithBreaker(b)), fail(errFlaky))
			}
			_ = callThrough(h.Context(), b, 10-loggedFailures, fail(errFlaky))
			h.Advance(time.Minute)
			require.NoError(t, callThrough(h.Context(), b, 1, succeed))
			assert.Equal(t, breakerLines, log.changes())
		})
	}
}

func TestGuardMistakes(t *testing.T) {
	testkit.Mistakes(t, map[string]func(){
		"Patience":   func() { retry.NewBreaker(retry.BreakerOptions{Patience: -1}) },
		"NewBreaker": func() { retry.Forever().WithBreaker(new(retry.Breaker)) },
		"NewLimiter": func() { retry.Forever().WithLimiter(new(retry.Limiter)) },
		"PerSecond":  func() { retry.NewLimiter(retry.LimiterOptions{PerSecond: -1}) },
		"Burst":      func() { retry.NewLimiter(retry.LimiterOptions{Burst: -1}) },
		"Concurrent": func() { retry.NewLimiter(retry.LimiterOptions{Concurrent: -1}) },
		"after":      func() { retry.Forever().WithHedge(-1, 1) },
		"extra":      func() { retry.Forever().WithHedge(s, -1) },
	})
}
