package consumer_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

var fullScale = flag.Bool("full-scale", false, "play the outage at 100 messages a second, and not at 10")

// TestHalfHourOutage publishes for 40 minutes. The service is down from minute 2 to 32,
// and one message in 1,000 is poison.
func TestHalfHourOutage(t *testing.T) {
	if testing.Short() {
		t.Skip("it handles 24,000 messages or more in each case")
	}
	for _, c := range []outageCase{
		{name: "queue"},
		{name: "queue, 997 keys", keys: 997},
		{name: "queue, 23 keys", keys: 23, healthyLetters: 10},
		{name: "queue, 23 keys, IsOutage", keys: 23, knows: true},
		{name: "log, 997 keys", partitions: 8, keys: 997},
		{name: "log, 23 partitions in order", partitions: 23, healthyLetters: 10},
		{name: "log, 23 partitions in order, IsOutage", partitions: 23, knows: true},
		{name: "log, batches", partitions: 8, batch: 50},
	} {
		t.Run(c.name, func(t *testing.T) { testutil.Run(t, c.play) })
	}
}

type outageCase struct {
	name                    string
	partitions, keys, batch int
	knows                   bool
	healthyLetters          int // at most
}

func (c outageCase) play(t *testing.T, h *testutil.Harness) {
	const from, until, length = 2 * time.Minute, 32 * time.Minute, 40 * time.Minute
	rate := 10
	if *fullScale {
		rate = 100
	}
	var deadCalls, resumed atomic.Int64
	isPoison := func(m message) bool { return m.Value == "poison" }
	serve := func(ctx context.Context, batch ...message) error {
		work(ctx, 20*time.Millisecond)
		switch now := h.Elapsed(); {
		case now >= from && now < until && c.knows:
			deadCalls.Add(1)
			return errOutage
		case now >= from && now < until:
			deadCalls.Add(1)
			return errService
		case slices.ContainsFunc(batch, isPoison):
			return errService
		case now >= until:
			resumed.CompareAndSwap(0, int64(now-until))
		}
		return nil
	}

	b := consumertest.NewQueue[string](consumertest.QueueOptions{})
	if c.partitions > 0 {
		b = consumertest.NewLog[string](consumertest.LogOptions{Partitions: c.partitions})
	}
	c.subscribe(h, b, serve)
	total := rate * int(length.Seconds())
	for i := range total {
		key, value := "", "healthy"
		if c.keys > 0 {
			key = strconv.Itoa(i % c.keys)
		}
		if i%1000 == 500 {
			value = "poison"
		}
		b.Publish(key, value)
		if (i+1)%(rate/10) == 0 {
			h.Advance(100 * time.Millisecond)
		}
	}
	h.Advance(time.Hour)

	letters := map[string]int{}
	for _, l := range b.DeadLetters() {
		letters[l.Value]++
	}
	t.Logf("%v dead letters, %d calls to the dead service, resumed after %v", letters, deadCalls.Load(), time.Duration(resumed.Load()))
	assert.Empty(t, b.Unfinished())
	assert.Equal(t, total/1000, letters["poison"])
	assert.LessOrEqual(t, letters["healthy"], c.healthyLetters)
	assert.Less(t, deadCalls.Load(), int64(200))
	assert.Less(t, time.Duration(resumed.Load()), 37*time.Second, "the longest cooldown, with its jitter")
}

func (c outageCase) subscribe(h *testutil.Harness, b *broker, serve func(context.Context, ...message) error) {
	opts, breaker := options{Workers: 32, DeadLetter: b.DeadLetter}, retry.BreakerOptions{}
	if c.keys > 0 {
		opts.Key = byKey
	}
	if c.knows {
		breaker.IsOutage = func(err error) bool { return errors.Is(err, errOutage) }
	}
	p := retry.MaxRetries(2).WithBreaker(retry.NewBreaker(breaker))
	results := consumer.Consume(b.Source(), p, opts, func(ctx context.Context, m message) (struct{}, error) { return struct{}{}, serve(ctx, m) })
	if c.batch > 0 {
		results = consumer.ConsumeBatch(b.Source(), p, opts, c.batch, time.Second, func(ctx context.Context, batch []message) error { return serve(ctx, batch...) })
	}
	results.Subscribe(h.Context(), func(retry.Result[message, struct{}]) {})
}

func guarded() retry.Policy {
	return retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{}))
}

func TestProbesReachBeyondAConsumerThatIsFullOfPoison(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
		b.Publish("", numbers(200)...)
		opts := options{MaxPending: 12, DeadLetter: b.DeadLetter, Key: func(m message) string { return m.Value }}
		subscribe(h.Context(), consumer.Consume(b.Source(), guarded(), opts, func(ctx context.Context, m message) (int, error) {
			if m.Offset < 15 {
				return fail(ctx, m)
			}
			return succeed(ctx, m)
		}))
		h.Advance(time.Minute)
		assert.Empty(t, b.Unfinished())
		assert.Len(t, b.DeadLetters(), 15)
	})
}

func TestStopDuringAnOutageIsPromptAndBuriesNothing(t *testing.T) {
	for name, parks := range map[string]bool{"hands back": false, "parks": true} {
		t.Run(name, func(t *testing.T) {
			onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
				for i := range 100 {
					b.Publish(fmt.Sprint("key", i%20), strconv.Itoa(i))
				}
				stop, monitor := make(chan struct{}), new(retry.Monitor)
				opts := options{Workers: 4, Key: byKey, DeadLetter: b.DeadLetter, Stop: stop, Monitor: monitor}
				if parks {
					opts.Parking = b.Parking()
				}
				sub, results := subscribe(h.Context(), consumer.Consume(b.Source(), guarded(), opts, fail))
				h.Advance(5 * time.Minute)
				assert.Zero(t, monitor.Snapshot().Parked, "an open breaker parks nothing before a stop")
				close(stop)
				require.NoError(t, end(sub))
				assert.Equal(t, 5*time.Minute, h.Elapsed())
				assert.Empty(t, results.all())
				assert.Equal(t, parks, monitor.Snapshot().Parked == 100)

				opts.Stop = nil
				_, results = subscribe(h.Context(), consumer.Consume(b.Source(), guarded(), opts, succeed))
				h.Advance(2 * time.Second)
				assert.Len(t, results.all(), 100)
				assert.Empty(t, b.DeadLetters())
			})
		})
	}
}
