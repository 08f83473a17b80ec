package retry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

func TestRetriesUntilSuccess(t *testing.T) {
	everyEntry(t, func(r *rig) {
		v, err := r.run(retry.Forever().WithBackoff(backoff.Exponential(s, time.Hour)), fail(errFlaky), fail(io.EOF), succeed)
		require.NoError(r, err)
		assert.Equal(r, 7, v)
		assert.Equal(r, at(0, s, 3*s), r.starts)
		assert.Equal(r, []retry.Attempt{{Number: 1}, {Number: 2, LastErr: errFlaky}, {Number: 3, LastErr: io.EOF}}, r.attempts)
		assert.Equal(r, []retry.Event{{Attempt: 1, Err: errFlaky, Delay: s}, {Attempt: 2, Err: io.EOF, Delay: 2 * s, Elapsed: s}}, r.retries)
		assert.Empty(r, r.giveUps)
	})
}

func TestNoWaitAfterTheLastAttempt(t *testing.T) {
	everyEntry(t, func(r *rig) {
		_, err := r.run(every(2*s, 1), fail(errFlaky))
		assert.Equal(r, &retry.Error{Attempts: 2, Elapsed: 2 * s, Reason: retry.ErrExhausted, Last: errFlaky}, err)
		assert.EqualError(r, err, "retries exhausted after 2 attempts: flaky")
		assert.Equal(r, 2*s, r.h.Elapsed())
		assert.Equal(r, []retry.Event{{Attempt: 2, Err: err, Elapsed: 2 * s}}, r.giveUps)
	})
}

func TestErrorMentionsALongTime(t *testing.T) {
	err := &retry.Error{Attempts: 3, Elapsed: 48 * time.Hour, Reason: retry.ErrExhausted, Last: errFlaky}
	assert.EqualError(t, err, "retries exhausted after 3 attempts over 48h0m0s: flaky")
}

func TestZeroPolicyMakesOneAttempt(t *testing.T) {
	everyEntry(t, func(r *rig) {
		_, err := r.run(retry.Policy{}, fail(errFlaky))
		assert.ErrorIs(r, err, retry.ErrExhausted)
		assert.Len(r, r.starts, 1)
	})
}

func TestDefaultBackoff(t *testing.T) {
	everyEntry(t, func(r *rig) {
		_, _ = r.run(retry.MaxRetries(12), fail(errFlaky))
		require.Len(r, r.retries, 12)
		for i, e := range r.retries {
			full := min(100*time.Millisecond<<i, 30*s)
			assert.True(r, e.Delay >= full/2 && e.Delay < full, "retry %d waits %v", i+1, e.Delay)
		}
	})
}

func TestPredicatesAreAskedEveryTime(t *testing.T) {
	everyEntry(t, func(r *rig) {
		p := every(s, 5).If(func(error) bool { return true }).If(func(err error) bool { return errors.Is(err, errFlaky) })
		_, err := r.run(p, fail(errFlaky), fail(errFatal))
		assert.Same(r, errFatal, err)
		assert.Len(r, r.starts, 2)
		assert.Len(r, r.giveUps, 1)
	})
}

func TestPermanentStopsOnlyTheNearestPolicy(t *testing.T) {
	marked := retry.Permanent(errFatal)
	for _, failure := range []error{marked, retry.Permanent(marked), fmt.Errorf("%w", marked), errors.Join(io.EOF, retry.After(marked, s))} {
		everyEntry(t, func(r *rig) {
			_, err := r.run(every(s, 2), func(ctx context.Context) (int, error) {
				return r.entry(ctx, every(time.Hour, 5), func(ctx context.Context) (int, error) {
					assert.Equal(r, 1, retry.AttemptFrom(ctx).Number)
					return 0, failure
				})
			})
			assert.ErrorIs(r, err, errFatal)
			assert.Len(r, r.starts, 3)
			assert.EqualError(r, r.retries[0].Err, failure.Error())
		})
	}
	everyEntry(t, func(r *rig) {
		_, err := r.run(every(s, 2), fail(marked))
		assert.Same(r, errFatal, err)
	})
	assert.NoError(t, retry.Permanent(nil))
	assert.NoError(t, retry.After(nil, s))
}

func TestPanicIsNeverRetried(t *testing.T) {
	crash := func(context.Context) (int, error) { panic("bug") }
	nested := func(ctx context.Context) (int, error) { return retry.Do(ctx, retry.Forever(), crash) }
	check := func(f task) func(*rig) {
		return func(r *rig) {
			_, err := r.run(retry.Forever(), fail(errFlaky), f)
			assert.ErrorAs(r, err, new(*observable.PanicError))
			assert.Len(r, r.starts, 2)
			require.Len(r, r.giveUps, 1)
			assert.Equal(r, 2, r.giveUps[0].Attempt)
			assert.Equal(r, err, r.giveUps[0].Err)
		}
	}
	everyEntry(t, check(crash))
	everyEntry(t, check(nested))
	everyEntry(t, check(func(context.Context) (int, error) { runtime.Goexit(); return 0, nil }), "Do")
}

func TestPanicInThePolicy(t *testing.T) {
	crash := func(context.Context, retry.Event) { panic("bug") }
	for _, p := range []retry.Policy{
		every(s, 1).If(func(error) bool { panic("bug") }),
		every(s, 1).WithBackoff(func(backoff.Step) time.Duration { panic("bug") }),
		every(s, 1).OnRetry(crash),
		every(s, 1).OnGiveUp(crash),
	} {
		everyEntry(t, func(r *rig) {
			_, err := r.run(p, fail(errFlaky))
			assert.ErrorAs(r, err, new(*observable.PanicError))
		})
	}
}

func TestCancellationKeepsTheLastFailure(t *testing.T) {
	ownError := func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, errFatal }
	for name, c := range map[string]struct {
		at       time.Duration
		second   task
		last     error
		attempts int
	}{
		"in a wait":                    {s / 2, hang, errFlaky, 1},
		"in an attempt that echoes it": {2 * s, hang, errFlaky, 1},
		"in an attempt that fails":     {2 * s, ownError, errFatal, 2},
	} {
		t.Run(name, func(t *testing.T) {
			everyEntry(t, func(r *rig) {
				r.cancelAt(c.at)
				_, err := r.run(every(s, 5), fail(errFlaky), c.second)
				assert.ErrorIs(r, err, context.Canceled)
				assert.ErrorIs(r, err, c.last)
				assert.Equal(r, c.at, r.h.Elapsed())
				assert.Equal(r, []retry.Event{{Attempt: c.attempts, Err: err, Elapsed: c.at}}, r.giveUps)
			}, "Each")
		})
	}
}

func TestCancellationWithNoFailure(t *testing.T) {
	everyEntry(t, func(r *rig) {
		r.cancelAt(s)
		_, err := r.run(retry.Forever(), hang)
		assert.Equal(r, context.Canceled, err)
		_, err = r.run(retry.Forever(), succeed)
		assert.Equal(r, context.Canceled, err)
		assert.Len(r, r.starts, 1, "nothing starts under a context that has ended")
		assert.Empty(r, r.giveUps)
	})
}

func TestCancellationDuringAHook(t *testing.T) {
	everyEntry(t, func(r *rig) {
		r.cancelAt(s)
		p := retry.Forever().OnRetry(func(ctx context.Context, _ retry.Event) { <-ctx.Done(); time.Sleep(s) })
		_, err := r.run(p, fail(errFlaky))
		assert.ErrorIs(r, err, errFlaky)
		assert.Equal(r, []retry.Event{{Attempt: 1, Err: err, Elapsed: 2 * s}}, r.giveUps)
	}, "Each")
}

func TestLateSuccessCounts(t *testing.T) {
	everyEntry(t, func(r *rig) {
		_, err := r.run(every(0, 3).WithAttemptTimeout(s), after(2*s, succeed))
		assert.NoError(r, err)
	}, "Stream", "Resume")
	everyEntry(t, func(r *rig) {
		r.cancelAt(s)
		_, err := r.run(every(0, 3), after(2*s, succeed))
		assert.NoError(r, err)
	}, "Stream", "Resume", "Each")
}

func TestAttemptTimeoutIsAFailure(t *testing.T) {
	everyEntry(t, func(r *rig) {
		p := every(0, 3).WithAttemptTimeout(s).If(func(error) bool { return false })
		_, err := r.run(p, hang, func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, os.ErrDeadlineExceeded })
		assert.Equal(r, at(0, s, 2*s, 3*s), r.starts)
		assert.Equal(r, 4*s, r.h.Elapsed())
		assert.ErrorIs(r, err, context.DeadlineExceeded)
		var final *retry.Error
		require.ErrorAs(r, err, &final)
		assert.True(r, final.Timeout())
	})
}

func TestErrorAfterTheTimeoutIsStillPutToIf(t *testing.T) {
	late := after(1100*ms, fail(errFatal))
	everyEntry(t, func(r *rig) {
		// Only timeouts are retried, and this is none.
		p := every(0, 3).WithAttemptTimeout(s).If(func(err error) bool { return errors.Is(err, context.DeadlineExceeded) })
		_, err := r.run(p, late)
		assert.Same(r, errFatal, err)
		assert.Len(r, r.starts, 1)
	})
	everyEntry(t, func(r *rig) {
		_, err := r.run(every(0, 3).WithAttemptTimeout(s), late, after(1100*ms, fail(retry.Permanent(errFlaky))))
		assert.ErrorIs(r, err, errFlaky)
		assert.Len(r, r.starts, 2)
	})
}

func TestOnAttemptsNest(t *testing.T) {
	type key struct{}
	everyEntry(t, func(r *rig) {
		var log []string
		note := func(name string) func(context.Context, retry.Attempt) (context.Context, func(error)) {
			return func(ctx context.Context, _ retry.Attempt) (context.Context, func(error)) {
				log = append(log, fmt.Sprint(name, " in ", ctx.Value(key{})))
				return context.WithValue(ctx, key{}, name), func(err error) { log = append(log, fmt.Sprint(name, " ", err)) }
			}
		}
		_, _ = r.run(retry.Forever().WithMaxRetries(0).OnAttempt(note("a")).OnAttempt(note("b")), func(ctx context.Context) (int, error) {
			return 0, fmt.Errorf("failed in %v", ctx.Value(key{}))
		})
		assert.Equal(r, []string{"a in <nil>", "b in a", "b failed in b", "a failed in b"}, log)
	})
}

func TestAttemptDeadlineReachesChildContexts(t *testing.T) {
	everyEntry(t, func(r *rig) {
		_, _ = r.run(every(0, 0).WithAttemptTimeout(s), func(ctx context.Context) (int, error) {
			child, cancel := context.WithCancel(ctx)
			defer cancel()
			deadline, _ := child.Deadline()
			assert.Equal(r, s, time.Until(deadline))
			<-child.Done()
			assert.Equal(r, context.DeadlineExceeded, child.Err())
			return 0, nil
		})
	}, "Stream", "Resume")
}

func TestAttemptsNeverOverlap(t *testing.T) {
	everyEntry(t, func(r *rig) {
		_, _ = r.run(every(s, 1).WithAttemptTimeout(s), after(5*s, fail(errFlaky)))
		assert.Equal(r, at(0, 6*s), r.starts)
	})
}

func TestMaxElapsedCountsFromTheFirstFailure(t *testing.T) {
	everyEntry(t, func(r *rig) {
		_, err := r.run(every(2*s, 99).WithMaxElapsed(4*s), after(10*s, fail(errFlaky)), fail(errFlaky))
		assert.Equal(r, at(0, 12*s, 14*s), r.starts)
		assert.Equal(r, &retry.Error{Attempts: 3, Elapsed: 4 * s, Reason: retry.ErrExhausted, Last: errFlaky}, err)
	})
}

func TestHooksComeBeforeTheWait(t *testing.T) {
	// The second hook ends at 5 s: past one limit, and with no time to spare in the other.
	for limit, starts := range map[time.Duration][]time.Duration{4 * s: at(0, 3*s), 5 * s: at(0, 3*s, 5*s)} {
		everyEntry(t, func(r *rig) {
			slow := func(context.Context, retry.Event) { time.Sleep(2 * s) }
			_, err := r.run(every(s, 99).WithMaxElapsed(limit).OnRetry(slow).OnGiveUp(slow), fail(errFlaky))
			assert.Equal(r, starts, r.starts)
			assert.ErrorIs(r, err, retry.ErrExhausted)
			assert.Equal(r, 7*s, r.h.Elapsed())
		})
	}
}

func TestNoWaitPastTheDeadline(t *testing.T) {
	everyEntry(t, func(r *rig) {
		ctx, cancel := context.WithTimeout(r.ctx, 3*s)
		defer cancel()
		r.ctx = ctx
		_, err := r.run(every(2*s, 5), fail(errFlaky))
		assert.Equal(r, &retry.Error{Attempts: 2, Elapsed: 2 * s, Reason: context.DeadlineExceeded, Last: errFlaky}, err)
	}, "Each")
}

func TestHints(t *testing.T) {
	for _, c := range []struct {
		policy      retry.Policy
		hint        time.Duration
		least, most time.Duration
	}{
		{every(s, 1), 10 * s, 10*s + 1, 11 * s},
		{every(20*s, 1), 10 * s, 20 * s, 20 * s},
		{every(s, 1), -s, s, s},
		{every(s, 1), math.MaxInt64, time.Hour, 66 * time.Minute},
		{every(s, 1).WithMaxHint(5 * s), time.Hour, 5 * s, 5500 * time.Millisecond},
	} {
		everyEntry(t, func(r *rig) {
			_, err := r.run(c.policy, fail(fmt.Errorf("%w", retry.After(errFlaky, c.hint))), succeed)
			require.NoError(r, err)
			assert.True(r, r.starts[1] >= c.least && r.starts[1] <= c.most, r.starts[1])
		})
	}
	everyEntry(t, func(r *rig) {
		_, err := r.run(every(s, 1).WithMaxHint(math.MaxInt64).WithMaxElapsed(time.Hour), fail(retry.After(errFlaky, math.MaxInt64)))
		assert.ErrorIs(r, err, retry.ErrExhausted)
		assert.Len(r, r.starts, 1)
	})
}

func TestMillionImmediateRetriesAreFlatAndCancellable(t *testing.T) {
	for name, run := range entries {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			before, attempts := testkit.LiveHeap(), 0
			_, err := run(ctx, every(0, math.MaxInt), func(context.Context) (int, error) {
				if attempts++; attempts == 1_000_000 {
					assert.Less(t, testkit.LiveHeap()-before, int64(1<<20))
					assert.Less(t, testkit.StackDepth(), 30)
					cancel()
				}
				return 0, errFlaky
			})
			assert.ErrorIs(t, err, context.Canceled)
			assert.Equal(t, 1_000_000, attempts)
		})
	}
}

func TestSameOrderAndJitterOnEveryRun(t *testing.T) {
	runs := map[string]bool{}
	for range 200 {
		testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
			var log []string
			var futures []*retry.Future[int]
			for _, name := range []string{"Do", "Async", "Stream", "Each", "Do", "Async"} {
				p := retry.MaxRetries(3).OnRetry(func(_ context.Context, e retry.Event) { log = append(log, fmt.Sprint(name, e)) })
				futures = append(futures, retry.Async(h.Context(), retry.Policy{}, func(ctx context.Context) (int, error) {
					_, _ = entries[name](ctx, retry.Policy{}, after(s, succeed))
					return entries[name](ctx, p, after(s, fail(errFlaky)))
				}))
			}
			for _, f := range futures {
				<-f.Done()
			}
			require.Len(t, log, 18)
			runs[fmt.Sprint(log)] = true
		})
	}
	assert.Len(t, runs, 1)
}

func TestPolicyMethodsLeaveTheOriginalAlone(t *testing.T) {
	yes, no := func(error) bool { return true }, func(error) bool { return false }
	base := every(0, 1).If(yes).If(yes).If(yes)
	lenient, _ := base.If(yes), base.If(no)
	_, err := retry.Do(t.Context(), lenient, fail(errFlaky))
	assert.ErrorIs(t, err, retry.ErrExhausted)
}

func TestMistakesPanic(t *testing.T) {
	var p retry.Policy
	handle := func(context.Context, int) (int, error) { return 0, nil }
	testkit.Mistakes(t, map[string]func(){
		"retry.MaxRetries: n":          func() { retry.MaxRetries(-1) },
		"Policy.If: retryable":         func() { p.If(nil) },
		"Policy.WithBackoff: s":        func() { p.WithBackoff(nil) },
		"Policy.WithAttemptTimeout: d": func() { p.WithAttemptTimeout(-1) },
		"Policy.WithBudget: b does":    func() { p.WithBudget(new(retry.Budget)) },
		"Policy.OnRetry: f":            func() { p.OnRetry(nil) },
		"retry.NewBudget: Ratio":       func() { retry.NewBudget(retry.BudgetOptions{Ratio: math.NaN()}) },
		"retry.Stream: src":            func() { retry.Stream(observable.Observable[int]{}, p) },
		"retry.Resume: open":           func() { retry.Resume[int](p, nil) },
		"retry.Async: task":            func() { retry.Async[int](t.Context(), p, nil) },
		"retry.Run: task":              func() { _ = retry.Run(t.Context(), p, nil) },
		"retry.Each: Workers":          func() { retry.Each(observable.Just(1), p, retry.EachOptions[int]{Workers: -1}, handle) },
	})
}

func TestCancellationKeepsAFailureThatComesWithIt(t *testing.T) {
	for _, f := range []task{
		func(ctx context.Context) (int, error) { return retry.Do(ctx, every(time.Hour, 1), fail(errFatal)) },
		func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, errors.Join(ctx.Err(), errFatal) },
	} {
		everyEntry(t, func(r *rig) {
			r.cancelAt(s)
			_, err := r.run(retry.Forever(), f)
			assert.ErrorIs(r, err, errFatal)
			assert.Len(r, r.giveUps, 1)
		}, "Each")
	}
}

func TestBackoffSeesWhatItReturnedLast(t *testing.T) {
	everyEntry(t, func(r *rig) {
		growing := func(step backoff.Step) time.Duration { return step.Previous + s }
		_, _ = r.run(retry.MaxRetries(3).WithBackoff(growing), fail(errFlaky))
		assert.Equal(r, at(0, s, 3*s, 6*s), r.starts)
	})
}

// watched is a context that never ends, and counts those who wait for it to.
type watched struct {
	context.Context
	done     chan struct{}
	watchers atomic.Int32
}

func (c *watched) Done() <-chan struct{} { return c.done }

func (c *watched) AfterFunc(func()) func() bool {
	c.watchers.Add(1)
	return sync.OnceValue(func() bool { return c.watchers.Add(-1) >= 0 })
}

func TestNothingStaysAttachedToALongLivedContext(t *testing.T) {
	everyEntry(t, func(r *rig) {
		ctx := &watched{Context: context.WithoutCancel(r.ctx), done: make(chan struct{})}
		r.ctx = ctx
		_, err := r.run(every(s, 2).WithAttemptTimeout(s), hang, succeed)
		require.NoError(r, err)
		assert.Zero(r, ctx.watchers.Load())
	})
}
