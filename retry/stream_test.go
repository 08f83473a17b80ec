package retry_test

import (
	"context"
	"fmt"
	"math"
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

const ms = time.Millisecond

// attempts plays one diagram for each attempt.
func attempts(h *testutil.Harness, diagrams ...string) observable.Observable[string] {
	n := 0
	return observable.Defer(func() observable.Observable[string] {
		n++
		return testutil.Marbles(h, diagrams[n-1]).Observable()
	})
}

func TestStreamIsColdAndSubscribersAreIndependent(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		src := testutil.Marbles(h, "a#")
		retried := retry.Stream(src.Observable(), every(ms, 2))
		src.ExpectSubscriptions()
		first, second := testutil.Record(h, retried), testutil.Record(h, retried)
		first.Expect("a-a-a#")
		second.Expect("a-a-a#")
		src.ExpectSubscriptions("^!", "^!", "--^!", "--^!", "----^!", "----^!")
	})
}

func TestRecovery(t *testing.T) {
	doubling := retry.MaxRetries(2).WithBackoff(backoff.Exponential(ms, s))
	for name, c := range map[string]struct {
		policy retry.Policy
		third  string
		want   string
	}{
		"none":           {doubling, "a#", "---a#"},
		"on a value":     {doubling.WithResetOnValue(), "a#", "---a-(b|)"},
		"long enough":    {doubling.WithResetAfter(3 * ms), "a--#", "---a---(b|)"},
		"too short":      {doubling.WithResetAfter(3 * ms), "--a-#", "-----a-#"},
		"never a value":  {doubling.WithResetAfter(3 * ms), "-----#", "--------#"},
		"elapsed resets": {doubling.WithResetOnValue().WithMaxElapsed(3 * ms), "a-#", "---a--(b|)"},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
				src := attempts(h, "#", "#", c.third, "(b|)")
				testutil.Record(h, retry.Stream(src, c.policy)).Expect(c.want)
			})
		})
	}
}

func TestRetryOnComplete(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		p := every(ms, 1).WithRetryOnComplete().If(func(error) bool { return false })
		rec := testutil.Record(h, retry.Stream(attempts(h, "a|", "b|"), p))
		rec.ExpectOf("a-b#", testutil.Legend[string]{Err: retry.ErrCompleted})
	})
}

func TestCancellationAfterRecoveryBlamesNoOldFailure(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		p := every(ms, 1).WithResetOnValue().OnGiveUp(func(context.Context, retry.Event) { t.Error("gave up") })
		sub := retry.Stream(attempts(h, "#", "a"), p).Subscribe(h.Context(), func(string) {})
		h.Advance(time.Hour)
		sub.Cancel()
		<-sub.Done()
		assert.Equal(t, context.Canceled, sub.Err())
	})
}

func TestStreamTimeoutEndsWithTheFirstValue(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		rec := testutil.Record(h, retry.Stream(attempts(h, "---x", "-a 1s b|"), every(0, 1).WithAttemptTimeout(2*ms)))
		rec.Expect("---a 1s b|")
	})
}

func TestPausedTimeIsNoTimeout(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		rec := testutil.Record(h, retry.Stream(attempts(h, "-a|"), every(0, 0).WithAttemptTimeout(2*ms)))
		rec.Pause()
		h.Advance(s)
		rec.Resume()
		rec.Expect("1s (a|)")
	})
}

func TestTeardownPrecedesTheNextAttempt(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var log []string
		conn := observable.Create(func(ctx context.Context, emit func(int) error) error {
			log = append(log, "open")
			_ = emit(1)
			<-ctx.Done()
			time.Sleep(s)
			log = append(log, "close")
			return nil
		})
		_, err := retry.Stream(operators.TryMap(conn, func(int) (int, error) { return 0, errFlaky }), every(0, 2)).ToSlice(h.Context())
		assert.ErrorIs(t, err, errFlaky)
		assert.Equal(t, []string{"open", "close", "open", "close", "open", "close"}, log)
	})
}

func TestDownstreamIsNeverRetried(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		subscribed, fatal := 0, testutil.Legend[int]{Err: errFatal}
		p := every(0, 5).OnGiveUp(func(context.Context, retry.Event) { t.Error("gave up") })
		src := retry.Stream(observable.Defer(func() observable.Observable[int] {
			subscribed++
			return operators.Concat(observable.Just(1), observable.Fail[int](errFlaky))
		}), p)
		testutil.Record(h, operators.Take(src, 1)).Expect("(1|)")
		testutil.Record(h, operators.TryMap(src, func(int) (int, error) { return 0, errFatal })).Expect("#")
		testutil.Record(h, operators.Map(src, func(int) int { panic(errFatal) })).ExpectOf("#", fatal)
		assert.Same(t, errFatal, src.ForEach(h.Context(), func(int) error { return errFatal }))
		assert.Equal(t, 4, subscribed)
		crash := observable.FromFunc(func(context.Context) (int, error) { panic(errFatal) })
		testutil.Record(h, operators.TakeUntil(retry.Stream(observable.Never[int](), p), crash)).ExpectOf("#", fatal)
	})
}

func TestWaitBlocksNoNeighbour(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		waiting := retry.Stream(observable.Fail[int](errFlaky), every(10*s, 1))
		rec := testutil.Record(h, operators.Merge(waiting, observable.Interval(s)))
		h.Advance(9500 * ms)
		assert.Len(t, rec.Events(), 9)
	})
}

func TestMillionSynchronousResubscriptions(t *testing.T) {
	for _, retried := range []func(numbers) numbers{
		func(src numbers) numbers { return retry.Stream(src, every(0, math.MaxInt)) },
		func(src numbers) numbers {
			return operators.RetryWhen(src, func(error, int) numbers { return observable.Just(0) })
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		before, n := testkit.LiveHeap(), 0
		_, err := retried(observable.Defer(func() numbers {
			if n++; n == 1_000_000 {
				assert.Less(t, testkit.LiveHeap()-before, int64(1<<20))
				assert.Less(t, testkit.StackDepth(), 30)
				cancel()
			}
			return observable.Fail[int](errFlaky)
		})).ToSlice(ctx)
		cancel()
		assert.ErrorIs(t, err, context.Canceled)
		assert.ErrorIs(t, err, errFlaky)
		assert.Equal(t, 1_000_000, n)
	}
}

func TestResumeNeitherRepeatsNorSkips(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var opened []string
		feed := retry.Resume(every(s, 5), func(last int, resumed bool) observable.Observable[int] {
			opened = append(opened, fmt.Sprint(last, resumed))
			count := []int{0, 3, 0, 2}[(len(opened)-1)%4]
			if last+count == 5 {
				return observable.Range(last+1, count)
			}
			return operators.Concat(observable.Range(last+1, count), observable.Fail[int](errFlaky))
		})
		for range 2 {
			got, err := feed.ToSlice(h.Context())
			require.NoError(t, err)
			assert.Equal(t, []int{1, 2, 3, 4, 5}, got)
			assert.Equal(t, []string{"0 false", "0 false", "3 true", "3 true"}, opened)
			opened = nil
		}
	})
}

func TestCancellationFindsAFailureThatWasHeldUp(t *testing.T) {
	ownError := observable.FromFunc(func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, errFlaky })
	slowEcho := observable.FromFunc(func(ctx context.Context) (int, error) { defer time.Sleep(s); return hang(ctx) })
	p := every(time.Hour, 1)
	for name, src := range map[string]observable.Observable[int]{
		"behind a sibling's echo": retry.Stream(operators.Merge(ownError, slowEcho), p),
		"behind a pause":          retry.Stream(observable.FromFunc(after(2*s, fail(errFlaky))), p),
		"behind Share":            operators.Share(retry.Stream(observable.Fail[int](errFlaky), p)),
		"in RetryWhen":            operators.RetryWhen(ownError, func(error, int) observable.Observable[int] { return ownError }),
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			rec := testutil.Record(h, src)
			h.Advance(s)
			rec.Pause()
			h.Advance(5 * s)
			rec.Cancel()
			h.Advance(s)
			assert.ErrorIs(t, rec.Events()[0].Err, context.Canceled, name)
			assert.ErrorIs(t, rec.Events()[0].Err, errFlaky, name)
		})
	}
}

func TestPauseCannotPushARetryPastMaxElapsed(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		rec := testutil.Record(h, retry.Stream(attempts(h, "#", "a|"), every(s, 1).WithMaxElapsed(2*s)))
		h.Advance(0)
		rec.Pause()
		h.Advance(time.Minute)
		rec.Resume()
		rec.ExpectOf("1m #", testutil.Legend[string]{Err: retry.ErrExhausted})
	})
}
