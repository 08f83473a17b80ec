package retry_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

type numbers = observable.Observable[int]

var gracefulStops = map[string]func(numbers, chan struct{}) numbers{
	"TakeUntil": func(src numbers, stop chan struct{}) numbers {
		return operators.TakeUntil(retry.Stream(src, retry.Forever()), observable.FromChan(stop))
	},
	"Each": func(src numbers, stop chan struct{}) numbers {
		return inputs(retry.Each(src, retry.Policy{}, options{Stop: stop, MaxPending: 2}, failing))
	},
}

func TestGracefulStopLosesNoValueThatWasSent(t *testing.T) {
	for name, stopped := range gracefulStops {
		for round := range 1000 {
			channels, stop := [2]chan int{make(chan int), make(chan int)}, make(chan struct{})
			go func() {
				for v := range 4 {
					channels[v%2] <- v
				}
				if round%3 == 0 {
					stop <- struct{}{}
				} else {
					close(stop)
				}
			}()
			src := stopped(operators.Merge(observable.FromChan(channels[0]), observable.FromChan(channels[1])), stop)
			var got []int
			if round%2 == 0 {
				got, _ = src.ToSlice(t.Context())
			} else {
				_ = src.ForEach(t.Context(), func(v int) error { got = append(got, v); return nil })
			}
			require.ElementsMatch(t, []int{0, 1, 2, 3}, got, name)
		}
	}
}

func TestHotSourceBehindAStopHasItsSubscriberAtOnce(t *testing.T) {
	for name, stopped := range gracefulStops {
		var subject observable.Subject[int]
		var got []int
		sub := stopped(operators.Share(subject.Observable()), make(chan struct{})).Subscribe(t.Context(), func(v int) { got = append(got, v) })
		require.NoError(t, subject.Publish(t.Context(), 1))
		subject.Complete()
		<-sub.Done()
		require.Equal(t, []int{1}, got, name)
	}
}

func TestItemsThatAStopDropsCancelNoOtherStage(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		stop := make(chan struct{})
		time.AfterFunc(time.Minute, func() { close(stop) })
		down := func(items int) numbers {
			return inputs(retry.Each(observable.Range(0, items), every(s, 1).WithBreaker(retry.NewBreaker(retry.BreakerOptions{})), options{Stop: stop}, failing))
		}
		slow := retry.Each(observable.Range(0, 100), retry.Policy{}, options{Stop: stop}, func(ctx context.Context, _ int) (int, error) { return after(s, succeed)(ctx) })
		all, err := operators.Merge(down(20), operators.Share(down(30)), inputs(slow)).ToSlice(h.Context())
		assert.Len(t, all, 150)
		assert.ErrorContains(t, err, "left 20 of the items")
		assert.ErrorContains(t, err, "left 30 of the items")
	})
}

func TestPanicThatEndsEachIsLogged(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var log logbook
		opts := options{DeadLetter: func(context.Context, int, error) error { panic("bug") }}
		_, err := retry.Each(observable.Just(0), log.on(retry.Policy{}), opts, failing).ToSlice(h.Context())
		require.True(t, isPanic(err))
		assert.Equal(t, `level=ERROR msg="the consumer has ended" error="panic: bug"`, log.all()[1])
	})
}
