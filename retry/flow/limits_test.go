package flow_test

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/flow"
)

func (r *rig) publishKeyed(n, keys int) {
	for v := range n {
		r.Publish(strconv.Itoa(v%keys), v)
	}
}

func protected() retry.Policy {
	return retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{}))
}

func TestFannedOutRowsFillBatches(t *testing.T) { fanOut(t, 0) }

func TestOutageOfTheSecondServiceMakesNoExtraCallToTheFirst(t *testing.T) { fanOut(t, 30*time.Minute) }

func fanOut(t *testing.T, upAt time.Duration) {
	const messages, rows = 6000, 5
	onBothKinds(t, func(r *rig) {
		r.publishKeyed(messages, 300)
		var enriched, stored, full, calls, made, most atomic.Int64
		first := flow.Each(r.values(options{Key: byKey}), protected(), stage{Workers: 16}, func(_ context.Context, v int) (int, error) {
			enriched.Add(1)
			time.Sleep(5 * time.Millisecond)
			return v, nil
		})
		split := flow.FlatMap(first, func(v int) []int {
			most.Store(max(most.Load(), made.Add(rows)-stored.Load()))
			return slices.Repeat([]int{v}, rows)
		})
		start(r, flow.EachBatch(split, protected(), stage{}, 500, s, func(_ context.Context, batch []int) error {
			time.Sleep(20 * time.Millisecond)
			if now := r.h.Elapsed(); now > s && now < upAt {
				return retry.Outage(errBad)
			}
			stored.Add(int64(len(batch)))
			calls.Add(1)
			full.Add(int64(len(batch) / 500))
			return nil
		}))
		r.h.Advance(time.Hour)
		assert.Empty(r, r.unfinished())
		assert.EqualValues(r, messages, enriched.Load())
		assert.EqualValues(r, messages*rows, stored.Load())
		if upAt == 0 {
			assert.Equal(r, calls.Load(), full.Load(), "every batch is full")
		}
		assert.LessOrEqual(r, most.Load(), int64(2*1024+rows), "the rows that are held, with those for probes")
	})
}

func TestStalledStagePausesTheIntake(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.publishKeyed(500, 500)
		first := flow.Each(r.values(options{MaxPending: 10}), once, stage{}, r.noting("", 0))
		start(r, flow.Each(first, hourly, stage{}, func(context.Context, int) (int, error) { return 0, errBad }))
		r.h.Advance(time.Minute)
		assert.Len(r, r.noted(), 10)
	})
}

func TestQueuesIntakeFollowsTheSlowestStage(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.publishKeyed(500, 500)
		first := flow.Each(r.values(options{}), once, stage{}, r.noting("", 0))
		wait, cancel := start(r, flow.Each(first, once, stage{}, func(context.Context, int) (int, error) { time.Sleep(s); return 0, nil }))
		r.h.Advance(10 * s)
		assert.Equal(r, r.isLog, len(r.noted()) > 20, len(r.noted()))
		cancel()
		require.Error(r, wait())
	})
}

func TestProbePassesTheLimitsAndAsksAgainIfItIsDropped(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.publishKeyed(200, 200)
		kept := flow.Filter(r.values(options{MaxPending: 12, DeadLetter: r.DeadLetter}), func(v int) bool { return v < 12 || v == 199 })
		start(r, flow.Each(flow.FlatMap(kept, twins), protected(), stage{}, func(_ context.Context, v int) (int, error) {
			return v, map[bool]error{true: errBad}[v < 1990]
		}))
		r.h.Advance(9 * time.Minute)
		assert.Len(r, r.DeadLetters(), 12, "the healthy message was the evidence")
	})
}

func TestAtALimitTheEarliestWaitingStageGoesAheadOnceNoHandlerRuns(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.publishKeyed(4, 4)
		first := flow.Each(r.values(options{MaxPending: 4}), once, stage{}, r.noting("", s))
		groups := flow.Gather(first, func(v int) string { return strconv.Itoa(v % 2) }, 9, time.Hour)
		start(r, flow.EachBatch(groups, once, flow.Stage[[]int]{}, 9, time.Hour, notingBatches[[]int](r)))
		r.h.Advance(time.Minute)
		assert.Equal(r, []string{"[[0 2] [1 3]] at 4s"}, r.noted()[4:])
	})
}

func TestGatherReleasesOnlyThePartitionsAtTheLimit(t *testing.T) {
	onLog(t, 2, func(r *rig) {
		r.Publish("", 0, 1, 2)
		groups := flow.Gather(r.values(options{MaxPending: 2}), func(int) string { return "" }, 9, time.Hour)
		start(r, flow.EachBatch(groups, once, flow.Stage[[]int]{}, 9, s, notingBatches[[]int](r)))
		r.h.Advance(2 * time.Hour)
		assert.Equal(r, []string{"[[0 2]] at 0s", "[[1]] at 1h0m1s"}, r.noted())
	})
}
