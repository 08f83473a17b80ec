package guards

import (
	"context"
	"errors"
	"strconv"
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

// traffic is 100 items a second for 32 workers, and a service that takes 20 ms a call.
type traffic struct {
	items, keys    int
	downAt, upAt   time.Duration
	isPoison       func(item int) bool
	isOutage       func(error) bool
	deadCalls      atomic.Int32
	healthy, toxic int           // the dead letters
	resumed        time.Duration // the first success from upAt on
	longestDelay   time.Duration // of a healthy item
}

const gap = 10 * time.Millisecond

func (f *traffic) play(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		opts := retry.EachOptions[int]{Workers: 32}
		if f.keys > 0 {
			opts.Key = func(item int) string { return strconv.Itoa(item % f.keys) }
		}
		backlog := operators.Buffer(operators.Take(observable.Interval(gap), f.items), f.items)
		p := retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{IsOutage: f.isOutage}))
		sub := retry.Each(backlog, p, opts, func(_ context.Context, item int) (struct{}, error) {
			down := f.downAt <= h.Elapsed() && h.Elapsed() < f.upAt
			time.Sleep(20 * time.Millisecond)
			if down {
				f.deadCalls.Add(1)
			}
			if down || f.isPoison(item) {
				return struct{}{}, errDown
			}
			return struct{}{}, nil
		}).Subscribe(h.Context(), func(r retry.Result[int, struct{}]) {
			f.note(r.Input, r.Err, h.Elapsed())
		})
		<-sub.Done()
		require.NoError(t, sub.Err())
	})
	t.Logf("dead letters: %d healthy, %d poison; %d calls to the dead service; resumed after %v; longest delay %v",
		f.healthy, f.toxic, f.deadCalls.Load(), f.resumed-f.upAt, f.longestDelay)
}

func (f *traffic) note(item int, err error, now time.Duration) {
	switch {
	case f.isPoison(item) && err != nil:
		f.toxic++
	case err != nil:
		f.healthy++
	default:
		f.longestDelay = max(f.longestDelay, now-time.Duration(item+1)*gap)
		if f.resumed == 0 && now >= f.upAt {
			f.resumed = now
		}
	}
}

func TestHalfAnHourOfOutage(t *testing.T) {
	if testing.Short() {
		t.Skip("each case plays 240,000 items")
	}
	for name, c := range map[string]struct {
		keys, mostHealthy int
		isOutage          func(error) bool
	}{
		"no keys":               {},
		"997 keys":              {keys: 997},
		"23 keys":               {keys: 23, mostHealthy: 10},
		"23 keys, and IsOutage": {keys: 23, isOutage: func(err error) bool { return errors.Is(err, errDown) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := traffic{
				items: 240_000, keys: c.keys, downAt: 2 * time.Minute, upAt: 32 * time.Minute,
				isPoison: func(item int) bool { return item%1000 == 500 }, isOutage: c.isOutage,
			}
			f.play(t)
			assert.LessOrEqual(t, f.healthy, c.mostHealthy)
			assert.Equal(t, 240, f.toxic)
			assert.Less(t, int(f.deadCalls.Load()), 200)
			assert.Less(t, f.resumed-f.upAt, 31*time.Second)
		})
	}
}

func TestBurstOfPoisonHoldsUpTheHealthyBriefly(t *testing.T) {
	for _, keys := range []int{0, 997} {
		f := traffic{items: 2000, keys: keys, isPoison: func(item int) bool { return item < 60 }}
		f.play(t)
		assert.Zero(t, f.healthy)
		assert.Equal(t, 60, f.toxic)
		assert.Less(t, f.longestDelay, time.Minute)
	}
}
