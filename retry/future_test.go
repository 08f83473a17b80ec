package retry_test

import (
	"bytes"
	"context"
	"log/slog"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

func TestWaitsContextEndsOnlyTheWait(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		f := retry.Async(h.Context(), retry.Policy{}, after(2*s, succeed))
		ctx, cancel := context.WithTimeout(h.Context(), s)
		defer cancel()
		_, err := f.Wait(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		h.Advance(s)
		v, err := f.Wait(ctx)
		assert.NoError(t, err, "an outcome that is known wins")
		assert.Equal(t, 7, v)
	})
}

func TestCancelEndsAnAttemptOrAWait(t *testing.T) {
	for _, when := range []time.Duration{s / 2, 2 * s} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			f := retry.Async(h.Context(), every(s, 5), func(ctx context.Context) (int, error) {
				if retry.AttemptFrom(ctx).Number == 1 {
					return 0, errFlaky
				}
				return hang(ctx)
			})
			h.Advance(when)
			f.Cancel()
			_, err := f.Wait(h.Context())
			assert.ErrorIs(t, err, context.Canceled)
			assert.ErrorIs(t, err, errFlaky)
			assert.Equal(t, when, h.Elapsed())
			f.Cancel()
		})
	}
}

func TestOnDoneRunsEveryCallbackInOrder(t *testing.T) {
	var logged bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		f := retry.Async(h.Context(), retry.Policy{}, succeed)
		var order []int
		f.OnDone(func(v int, _ error) { <-f.Done(); order = append(order, v) })
		f.OnDone(func(int, error) { panic("bug") })
		f.OnDone(func(int, error) { runtime.Goexit() })
		f.OnDone(func(int, error) { order = append(order, 8) })
		h.Advance(0)
		f.OnDone(func(int, error) { order = append(order, 9) })
		assert.Equal(t, []int{7, 8, 9}, order)
	})
	assert.Contains(t, logged.String(), "panic=bug")
}

func TestFutureAsAStream(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		f := retry.Async(h.Context(), retry.Policy{}, after(2*ms, succeed))
		leaver, early := testutil.Record(h, f.Observable()), testutil.Record(h, f.Observable())
		leaver.Cancel()
		early.Expect("--(7|)")
		leaver.Expect("#")
		testutil.Record(h, f.Observable()).Expect("--(7|)")
	})
}

func TestWaitingCallsHoldNoGoroutineAndLittleMemory(t *testing.T) {
	const calls = 100_000
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var failed sync.WaitGroup
	p := every(time.Hour, 1)
	task := func(ctx context.Context) (int, error) {
		defer failed.Done()
		_ = ctx.Done() // as a real call would
		return 0, errFlaky
	}
	futures := make([]*retry.Future[int], calls)
	goroutines, heap := runtime.NumGoroutine(), testkit.LiveHeap()
	for i := range futures {
		failed.Add(1)
		futures[i] = retry.Async(ctx, p, task)
		if i%100 == 0 {
			failed.Wait() // The runtime keeps what it allocated for goroutines that ran at once.
		}
	}
	failed.Wait()
	require.Eventually(t, func() bool { return runtime.NumGoroutine() <= goroutines+2 }, time.Minute, ms)
	assert.LessOrEqual(t, (testkit.LiveHeap()-heap)/calls, int64(600))
	cancel()
	for _, f := range futures {
		<-f.Done()
	}
}
