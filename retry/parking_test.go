package retry_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

// depot is a Parking that outlives its subscriptions, and sends each item back when it is due.
type depot struct {
	ctx   context.Context
	inbox chan int
	err   error

	mu     sync.Mutex
	stored map[int]retry.Progress
	parked int
}

func newDepot(h *testutil.Harness) *depot {
	return &depot{ctx: h.Context(), inbox: make(chan int), stored: map[int]retry.Progress{}}
}

func (store *depot) Park(_ context.Context, v int, p retry.Progress) error {
	if store.err != nil {
		return store.err
	}
	store.mu.Lock()
	defer store.mu.Unlock()
	store.stored[v] = p
	store.parked++
	store.send(v, time.Until(p.Due))
	return nil
}

func (store *depot) Progress(v int) retry.Progress {
	store.mu.Lock()
	defer store.mu.Unlock()
	return store.stored[v]
}

func (store *depot) send(v int, after time.Duration) {
	time.AfterFunc(after, func() {
		select {
		case store.inbox <- v:
		case <-store.ctx.Done():
		}
	})
}

func (store *depot) each(p retry.Policy, opts options, handle func(context.Context, int) (int, error)) observable.Observable[result] {
	opts.Parking = store
	return retry.Each(observable.FromChan(store.inbox), p, opts, handle)
}

func TestCountAndBackoffSurviveDeploys(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		store := newDepot(h)
		p := retry.MaxRetries(4).WithBackoff(func(step backoff.Step) time.Duration { return step.Previous + time.Hour })
		var starts []time.Duration
		var results []result
		store.send(7, 0)
		for range 30 {
			stop := make(chan struct{})
			time.AfterFunc(25*time.Minute, func() { close(stop) })
			got, err := store.each(p, options{Stop: stop}, func(ctx context.Context, _ int) (int, error) {
				starts = append(starts, h.Elapsed()/time.Hour)
				assert.Len(t, starts, retry.AttemptFrom(ctx).Number)
				return 0, errFlaky
			}).ToSlice(h.Context())
			require.NoError(t, err)
			results = append(results, got...)
		}
		assert.Equal(t, 30*25*time.Minute, h.Elapsed(), "no stop had to wait")
		assert.Equal(t, at(0, 1, 3, 6, 10), starts)
		assert.Equal(t, []result{{Input: 7, Attempts: 5, Err: &retry.Error{Attempts: 5, Elapsed: 10 * time.Hour, Reason: retry.ErrExhausted, Last: errFlaky}}}, results)
	})
}

func TestItemThatComesBackEarlyWaitsWithoutItsKey(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		store := newDepot(h)
		store.stored[1] = retry.Progress{Attempts: 1, Since: time.Now(), Due: time.Now().Add(time.Minute)}
		results := retry.Each(observable.Just(1, 3), every(s, 1), options{Parking: store, Key: parity}, func(context.Context, int) (int, error) { return 0, nil })
		testutil.Record(h, inputs(results)).Expect("3 59999ms (1|)")
	})
}

func TestItemThatComesBackPastMaxElapsedGivesUp(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		store := newDepot(h)
		store.stored[1] = retry.Progress{Attempts: 2, Since: time.Now().Add(-2 * time.Hour), Due: time.Now().Add(-time.Hour)}
		r, err := retry.Each(observable.Just(1), every(s, 9).WithMaxElapsed(time.Hour), options{Parking: store}, failing).First(h.Context())
		require.NoError(t, err)
		assert.EqualError(t, r.Err, "retries exhausted after 2 attempts over 2h0m0s")
	})
}

func TestItemWaitsHereIfParkingFails(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		store, stop, monitor := newDepot(h), make(chan struct{}), new(retry.Monitor)
		store.err = errors.New("the depot is full")
		store.send(1, 0)
		rec := testutil.Record(h, inputs(store.each(every(time.Hour, 1), options{Stop: stop, Monitor: monitor}, failing)))
		h.Advance(time.Minute)
		assert.Same(t, store.err, monitor.Snapshot().SourceErr)
		close(stop)
		rec.Expect("1h (1|)")
	})
}

func TestStopParksTheWaitsThatWouldEndTooLate(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		store, stop := newDepot(h), make(chan struct{})
		store.send(1, 0)
		rec := testutil.Record(h, inputs(store.each(every(20*s, 99), options{Stop: stop}, failing)))
		h.Advance(s)
		close(stop)
		rec.Expect("20s |")
		assert.Equal(t, 2, store.stored[1].Attempts)
		assert.Equal(t, 40*s, store.stored[1].Due.Sub(store.stored[1].Since))
	})
}

func TestSharedBreakerParksNothingBeforeStop(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		store, stop := newDepot(h), make(chan struct{})
		for v := range 30 {
			store.send(v, time.Duration(v)*ms)
		}
		rec := testutil.Record(h, inputs(store.each(every(s, 2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{})), options{Stop: stop}, failing)))
		h.Advance(5 * time.Minute)
		assert.Zero(t, store.parked)
		close(stop)
		rec.Expect("5m |")
		assert.Len(t, store.stored, 30)
	})
}

func TestDeadTenantDoesNotHoldUpTheOthers(t *testing.T) {
	const tenants, items, gap, outage = 10, 6000, 2 * s, 2 * time.Hour
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		store := newDepot(h)
		var policies [tenants]retry.Policy
		for i := range policies {
			policies[i] = every(time.Minute, 3).WithBreaker(retry.NewBreaker(retry.BreakerOptions{}))
		}
		for v := range items {
			store.send(v, time.Duration(v)*gap)
		}
		opts := options{MaxPending: 20, PolicyFor: func(v int) retry.Policy { return policies[v%tenants] }}
		rec := testutil.Record(h, store.each(retry.Policy{}, opts, func(_ context.Context, v int) (int, error) {
			if v%tenants == 0 && h.Elapsed() < outage {
				return 0, errFlaky
			}
			return v, nil
		}))
		h.Advance(2 * outage)
		require.Len(t, rec.Events(), items)
		for _, e := range rec.Events() {
			require.NoError(t, e.Value.Err)
			if v := e.Value.Input; v%tenants != 0 {
				require.Equal(t, time.Duration(v)*gap, e.At)
			}
		}
	})
}

func TestTenantsLimiterParksWhatALongHintHolds(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		store, throttled := newDepot(h), every(s, 1).WithLimiter(retry.NewLimiter(retry.LimiterOptions{}))
		for v := range 100 {
			store.send(v, time.Duration(v)*s)
		}
		opts := options{MaxPending: 4, PolicyFor: func(v int) retry.Policy { return []retry.Policy{throttled, {}}[v%2] }}
		rec := testutil.Record(h, store.each(retry.Policy{}, opts, func(_ context.Context, v int) (int, error) {
			if h.Elapsed() == 0 {
				return 0, retry.After(errFlaky, time.Hour)
			}
			return v, nil
		}))
		h.Advance(100 * s)
		assert.Len(t, rec.Events(), 50)
		h.Advance(2 * time.Hour)
		assert.Len(t, rec.Events(), 100)
	})
}

func TestStopParksRetriesThatHaveNotHadAWorkerInTime(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		store, stop := newDepot(h), make(chan struct{})
		time.AfterFunc(s/2, func() { close(stop) })
		results, err := retry.Each(observable.Range(0, 100), every(s, 1), options{Stop: stop, Parking: store}, func(ctx context.Context, _ int) (int, error) {
			if retry.AttemptFrom(ctx).Number == 1 {
				return 0, errFlaky
			}
			return after(10*s, succeed)(ctx)
		}).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Equal(t, [3]int{31, 3, 97}, [3]int{int(h.Elapsed() / s), len(results), store.parked})
	})
}

func TestHalvesAreParkedOnceAndThenSplit(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		store := newDepot(h)
		store.send(0, 0)
		store.send(1, 0)
		rec := testutil.Record(h, retry.EachBatch(observable.FromChan(store.inbox), retry.Policy{}, options{Parking: store}, 2, s, func(_ context.Context, batch []int) error {
			return map[int]error{2: retry.After(errFlaky, time.Hour)}[len(batch)]
		}))
		h.Advance(3 * time.Hour)
		assert.Equal(t, 2, store.parked)
		assert.Len(t, rec.Events(), 2)
	})
}

func TestDeadTenantDoesNotHoldUpAKeyThatItShares(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		store, dead := newDepot(h), retry.Forever().WithBackoff(backoff.Constant(time.Hour)).WithBreaker(retry.NewBreaker(retry.BreakerOptions{}))
		for v := range 200 {
			store.send(v, time.Duration(v)*s)
		}
		opts := options{Key: func(int) string { return "" }, PolicyFor: func(v int) retry.Policy { return []retry.Policy{dead, {}}[v%2] }}
		rec := testutil.Record(h, store.each(retry.Policy{}, opts, func(_ context.Context, v int) (int, error) {
			return v, map[int]error{0: errFlaky}[v%2]
		}))
		h.Advance(200 * s)
		require.Len(t, rec.Events(), 100)
		for _, e := range rec.Events()[30:] {
			require.Equal(t, time.Duration(e.Value.Input)*s, e.At)
		}
	})
}

// unreachable is a Parking whose broker is away.
type unreachable[T any] struct{}

func (unreachable[T]) Park(context.Context, T, retry.Progress) error {
	time.Sleep(10 * s)
	return errFlaky
}

func (unreachable[T]) Progress(T) retry.Progress { return retry.Progress{} }

func TestConsumersStopDoesNotTryToParkEveryItemInVain(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		type message = consumertest.Message[int]
		broker, stop := consumertest.NewQueue[int](consumertest.QueueOptions{}), make(chan struct{})
		for v := range 100 {
			broker.Publish("", v)
		}
		time.AfterFunc(s, func() { close(stop) })
		opts := retry.EachOptions[message]{Stop: stop, Parking: unreachable[message]{}}
		_, err := consumer.Consume(broker.Source(), every(time.Hour, 1), opts, func(context.Context, message) (int, error) { return 0, errFlaky }).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Equal(t, 30*s, h.Elapsed())
		assert.Len(t, broker.Unfinished(), 100)
	})
}
