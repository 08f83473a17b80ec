package consumer_test

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
)

// TestMembersComeAndGoOnTheRealClock is for the race detector: the simulation takes
// one step at a time, and here the goroutines really overlap.
func TestMembersComeAndGoOnTheRealClock(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes real time")
	}
	const total, timeout = 2000, 50 * time.Millisecond
	for name, b := range map[string]*broker{
		"queue": consumertest.NewQueue[string](consumertest.QueueOptions{Timeout: timeout, MaxDeliveries: 1 << 30}),
		"log":   consumertest.NewLog[string](consumertest.LogOptions{Timeout: timeout, Partitions: 5}),
	} {
		t.Run(name, func(t *testing.T) {
			for i := range total {
				b.Publish(strconv.Itoa(i%50), strconv.Itoa(i))
			}
			var calls [total]atomic.Int32
			var succeeded [total]atomic.Bool
			monitor := new(retry.Monitor)
			opts := options{Workers: 4, MaxPending: 40, Key: byKey, Parking: b.Parking(), ParkAfter: 2 * time.Millisecond, Monitor: monitor}
			p := retry.Forever().WithBackoff(backoff.Jitter(backoff.Constant(2*time.Millisecond), 0.9))
			results := consumer.Consume(b.Source(), p, opts, func(ctx context.Context, m message) (int, error) {
				i, _ := strconv.Atoi(m.Value)
				if calls[i].Add(1) == 1 && i%10 == 0 {
					return fail(ctx, m)
				}
				succeeded[i].Store(true)
				return succeed(ctx, m)
			})

			var members sync.WaitGroup
			for seed := range uint64(3) {
				members.Go(func() { churn(t.Context(), rand.New(rand.NewPCG(seed, 0)), b, results) })
			}
			members.Wait()
			for i := range succeeded {
				assert.True(t, succeeded[i].Load(), "message %d is lost", i)
			}
			now := monitor.Snapshot()
			assert.Zero(t, now.Queued+now.Running+now.Waiting)
		})
	}
}

// churn runs short-lived members, one after another, until the broker is empty.
func churn(ctx context.Context, r *rand.Rand, b *broker, results observable.Observable[result]) {
	for len(b.Unfinished()) > 0 {
		process, crash := consumertest.WithCrash(ctx)
		life := time.Duration(r.IntN(20_000)) * time.Microsecond
		sub := operators.DrainOn(results, observable.Timer(life)).Subscribe(process, func(result) {})
		disturb := time.AfterFunc(life/2, oneOf(r, crash, sub.Cancel, b.Rebalance, func() {}))
		<-sub.Done()
		disturb.Stop()
		crash()
	}
}
