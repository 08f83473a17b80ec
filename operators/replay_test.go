package operators_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/testutil"
)

func TestShareReplayRemembersWhileItIsConnected(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		src := testutil.Marbles(h, "-a-b-c------d|")
		shared := op.ShareReplay(src.Observable(), 2)
		first := testutil.Record(h, shared)
		h.Advance(7 * ms)
		testutil.Record(h, shared).Expect("-------(bc)-d|")
		first.Expect("-a-b-c------d|")

		afterTheEnd := testutil.Record(h, shared)
		afterTheEnd.Expect("13ms -a-")
		afterTheEnd.Cancel()
		h.Advance(0)
		testutil.Record(h, shared).Expect("15ms -a")
		src.ExpectSubscriptions("^ 12ms !", "13ms ^-!", "15ms ^")
	})
}

func TestReplayIsDeliveredInADrain(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		subject := observable.NewReplaySubject[int](200)
		for v := range 300 {
			require.NoError(t, subject.Publish(h.Context(), v))
		}
		got, err := op.DrainOn(op.Pace(subject.Observable(), ms), observable.Timer(5*ms)).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Equal(t, upTo(300)[100:], got)
	})
}

func TestShareAfterWaitsForItsSubscribers(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		src := testutil.Marbles(h, "a-b-c|")
		shared := op.ShareAfter(src.Observable(), 2)
		testutil.Record(h, op.DrainOn(shared, observable.Timer(ms))).Expect("-|")
		first := testutil.Record(h, op.Take(shared, 1))
		h.Advance(2 * ms)
		testutil.Record(h, shared).Expect("---a-b-c|")
		first.Expect("---(a|)")
		testutil.Record(h, shared).Expect("1s")
		src.ExpectSubscriptions("---^----!")
	})
}

func TestJoiningAReplayLeavesNoGapAndNoDuplicate(t *testing.T) {
	const total, joiners = 5000, 4
	for _, n := range []int{1, 10, 200} {
		subject := observable.NewReplaySubject[int](n)
		var plain observable.Subject[int]
		for _, c := range []struct {
			to     *observable.Subject[int]
			replay numbers
		}{{subject, subject.Observable()}, {&plain, op.ShareReplay(plain.Observable(), n)}} {
			var joins atomic.Int64
			keeper := c.replay.Subscribe(t.Context(), func(int) {}) // It holds the connection open.
			ctx, stop := context.WithCancel(t.Context())
			var group sync.WaitGroup
			for seed := range uint64(joiners) {
				group.Go(func() {
					for random := rand.New(rand.NewPCG(seed, 0)); ctx.Err() == nil; joins.Add(1) {
						got, _ := op.Take(c.replay, 1+random.IntN(2*n+100)).ToSlice(ctx)
						if len(got) > 0 {
							assert.Equal(t, upTo(got[0] + len(got))[got[0]:], got)
						}
					}
				})
			}
			for v := range total {
				assert.NoError(t, c.to.Publish(ctx, v))
				runtime.Gosched()
			}
			last, err := op.TakeThrough(c.replay, func(v int) bool { return v == total-1 }).ToSlice(ctx)
			stop()
			group.Wait()
			c.to.Complete()
			<-keeper.Done()
			require.NoError(t, err)
			assert.GreaterOrEqual(t, len(last), n)
			assert.Greater(t, joins.Load(), int64(joiners), "they joined while it ran")
		}
	}
}
