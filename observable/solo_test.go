package observable_test

import (
	"context"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

// inForEach is a task that takes a minute, and reports whether it has run on its consumer's goroutine.
var inForEach = observable.FromFunc(func(context.Context) (bool, error) {
	time.Sleep(time.Minute)
	stack := make([]byte, 1<<16)
	return strings.Contains(string(stack[:runtime.Stack(stack, false)]), "ForEach"), nil
})

func TestIdleConsumerDoesTheOnlyTaskItself(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		src := operators.ConcatMap(observable.Range(0, 3), func(int) observable.Observable[bool] { return inForEach })
		guarded := retry.MaxRetries(1).WithBreaker(retry.NewBreaker(retry.BreakerOptions{}))
		var got []bool
		require.NoError(t, retry.Stream(src, guarded).ForEach(h.Context(), func(here bool) error { got = append(got, here); return nil }))
		assert.Equal(t, []bool{true, true, true}, got)
	})
}

func TestConsumerStaysFreeIfAnythingElseCanBringAValue(t *testing.T) {
	for name, other := range map[string]func(*testutil.Harness) observable.Observable[bool]{
		"a timer": func(*testutil.Harness) observable.Observable[bool] {
			return operators.Delay(observable.Just(false), time.Second)
		},
		"a task": func(*testutil.Harness) observable.Observable[bool] {
			return observable.FromFunc(func(context.Context) (bool, error) { time.Sleep(time.Second); return false, nil })
		},
		"a subject": func(h *testutil.Harness) observable.Observable[bool] {
			subject := new(observable.Subject[bool])
			time.AfterFunc(time.Second, func() { _ = subject.Publish(h.Context(), false); subject.Complete() })
			return subject.Observable()
		},
		"an item that a breaker holds": func(*testutil.Harness) observable.Observable[bool] {
			b := retry.NewBreaker(retry.BreakerOptions{})
			b.SetPaused(true)
			time.AfterFunc(time.Second, func() { b.SetPaused(false) })
			results := retry.Each(observable.Just(0), retry.Forever().WithBreaker(b), retry.EachOptions[int]{}, func(context.Context, int) (bool, error) { return false, nil })
			return operators.Map(results, func(r retry.Result[int, bool]) bool { return r.Value })
		},
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			var times []time.Duration
			require.NoError(t, operators.Merge(other(h), inForEach).ForEach(h.Context(), func(bool) error { times = append(times, h.Elapsed()); return nil }))
			assert.Equal(t, []time.Duration{time.Second, time.Minute}, times, name)
		})
	}
}

// lateContext is cancelled once it has been asked so many times, as one may be at any moment.
type lateContext struct {
	context.Context
	cancel func()
	looks  atomic.Int32
}

func (c *lateContext) Err() error {
	if c.looks.Add(-1) == 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestCancelledLoopOverAChannelLosesNoValue(t *testing.T) {
	for looks := range int32(20) {
		ch := make(chan int, 50)
		for v := range cap(ch) {
			ch <- v
		}
		close(ch)
		src, seen := observable.FromChan(ch), 0
		count := func(int) error { seen++; return nil }
		ctx := new(lateContext)
		ctx.Context, ctx.cancel = context.WithCancel(t.Context())
		ctx.looks.Store(looks + 1)
		require.ErrorIs(t, src.ForEach(ctx, count), context.Canceled)
		require.NoError(t, src.ForEach(t.Context(), count))
		assert.Equal(t, cap(ch), seen)
	}
}
