package retry_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

// flood is the messages of the slow tenant. Those of the other follow, one a minute.
const flood = 3000

// slowTenants each get through about one message a second.
var slowTenants = map[string]struct {
	policy func() retry.Policy
	handle task
}{
	"a rate": {func() retry.Policy {
		return retry.Policy{}.WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 1}))
	}, succeed},
	"one at once": {func() retry.Policy {
		return retry.Policy{}.WithLimiter(retry.NewLimiter(retry.LimiterOptions{Concurrent: 1}))
	}, after(s, succeed)},
	"a budget": {func() retry.Policy {
		return every(100*ms, 3).WithBudget(retry.NewBudget(retry.BudgetOptions{Burst: 10, Ratio: 1e-9, PerSecond: 1}))
	}, func(ctx context.Context) (int, error) {
		return 0, map[int]error{1: errFlaky}[retry.AttemptFrom(ctx).Number]
	}},
}

// parkings counts how often each message is parked.
type parkings struct {
	retry.Parking[job]
	mu    sync.Mutex
	times map[int]int
}

type job = consumertest.Message[int]

func (p *parkings) Park(ctx context.Context, m job, progress retry.Progress) error {
	p.mu.Lock()
	p.times[m.Value]++
	p.mu.Unlock()
	return p.Parking.Park(ctx, m, progress)
}

func TestSlowTenantDoesNotHoldUpAnother(t *testing.T) {
	keys := map[string]func(job) string{
		"the default key":       nil,
		"a key for each tenant": func(m job) string { return strconv.FormatBool(m.Value < flood) },
		"many keys":             func(m job) string { return fmt.Sprint(m.Value < flood, m.Value%50) },
	}
	for tenant, slow := range slowTenants {
		for keyed, key := range keys {
			for _, kind := range []string{"queue", "log"} {
				for _, maxPending := range []int{0, 20} {
					if tenant == "one at once" && (keyed == "a key for each tenant" || key == nil && kind == "log") {
						continue // The key holds these up, and the limiter never does.
					}
					if testing.Short() && (maxPending > 0 || kind == "queue") {
						continue
					}
					t.Run(fmt.Sprint(tenant, "/", keyed, "/", kind, "/", maxPending), func(t *testing.T) {
						b := consumertest.NewQueue[int](consumertest.QueueOptions{})
						if kind == "log" {
							b = consumertest.NewLog[int](consumertest.LogOptions{})
						}
						playFlood(t, b, retry.EachOptions[job]{Key: key, MaxPending: maxPending}, slow.policy(), slow.handle)
					})
				}
			}
		}
	}
}

func playFlood(t *testing.T, b *consumertest.Broker[int], opts retry.EachOptions[job], slow retry.Policy, handle task) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		const others = 60
		parked := &parkings{Parking: b.Parking(), times: map[int]int{}}
		opts.Workers, opts.Parking = 4, parked
		opts.PolicyFor = func(m job) retry.Policy { return map[bool]retry.Policy{true: slow}[m.Value < flood] }
		rec := testutil.Record(h, consumer.Consume(b.Source(), retry.Policy{}, opts, func(ctx context.Context, m job) (int, error) {
			if m.Value < flood {
				return handle(ctx)
			}
			return 0, nil
		}))
		for v := range flood + others {
			b.Publish("", v)
			if v >= flood {
				h.Advance(time.Minute)
			}
		}
		h.Advance(10 * time.Minute)
		var longest time.Duration
		for _, e := range rec.Events() {
			require.NoError(t, e.Value.Err)
			if n := e.Value.Input.Value - flood; n >= 0 {
				longest = max(longest, e.At-time.Duration(n)*time.Minute)
			}
		}
		most := slices.Max(slices.AppendSeq([]int{0}, maps.Values(parked.times)))
		t.Logf("the other tenant waited %v, and one message was parked %d times", longest, most)
		assert.Equal(t, flood+others, len(rec.Events()))
		assert.LessOrEqual(t, longest, 2*time.Minute)
		assert.LessOrEqual(t, most, 20)
	})
}

func TestSlowTenantKeepsItsOrderWhileTheSourceHasRoom(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		store, slow := newDepot(h), slowTenants["a rate"].policy()
		opts := options{Parking: store, Key: func(int) string { return "" }, PolicyFor: func(int) retry.Policy { return slow }}
		got, err := inputs(retry.Each(observable.Range(0, 500), retry.Policy{}, opts, func(context.Context, int) (int, error) { return 0, nil })).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Len(t, got, 500)
		assert.True(t, slices.IsSorted(got))
		assert.Zero(t, store.parked)
	})
}

func TestSlowTenantKeepsItsOrderIfParkingFails(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		store, slow := newDepot(h), slowTenants["a rate"].policy()
		store.err = errFatal
		opts := options{MaxPending: 20, Parking: store, Key: func(int) string { return "" }, PolicyFor: func(int) retry.Policy { return slow }}
		got, err := inputs(retry.Each(observable.Range(0, 200), retry.Policy{}, opts, func(context.Context, int) (int, error) { return 0, nil })).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Len(t, got, 200)
		assert.True(t, slices.IsSorted(got))
		assert.Equal(t, 199*s, h.Elapsed())
	})
}

func TestParkedBatchesComeBackAtTheirLimitersPace(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		b, slow := consumertest.NewLog[int](consumertest.LogOptions{}), slowTenants["a rate"].policy()
		b.Publish("", make([]int, 20_000)...)
		opts := retry.EachOptions[job]{Parking: b.Parking(), PolicyFor: func(job) retry.Policy { return slow }}
		results := consumer.ConsumeBatch(b.Source(), retry.Policy{}, opts, 100, s, func(context.Context, []job) error { return nil })
		_, err := operators.Take(results, 20_000).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Less(t, h.Elapsed(), 5*time.Minute, "200 batches, at one a second")
	})
}
