package natsretry_test

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

// deadNumbers returns the numbers of the dead letters.
func (r *rig) deadNumbers() (numbers []int) {
	for _, letter := range r.stored("DEAD") {
		n, err := strconv.Atoi(string(letter.Data))
		require.NoError(r.t, err)
		numbers = append(numbers, n)
	}
	return slices.Sorted(slices.Values(numbers))
}

func TestOutageOfSecondsDeadLettersOnlyThePoison(t *testing.T) {
	t.Parallel()
	byNumber := func(m jetstream.Msg) string { return strconv.Itoa(number(m) % 997) }
	for name, key := range map[string]func(jetstream.Msg) string{"no keys": nil, "997 keys": byNumber} {
		t.Run(name, func(t *testing.T) {
			slow(t)
			r := newRig(t, jetstream.ConsumerConfig{AckWait: 2 * time.Second})
			poison := []int{50, 250, 450, 650, 850}
			var down atomic.Bool
			var wasted atomic.Int32
			p := retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{}))
			r.start(p, options{Workers: 32, Key: key, DeadLetter: natsretry.DeadLetterTo(r.js, "dead")}, func(ctx context.Context, m jetstream.Msg) (int, error) {
				if down.Load() {
					wasted.Add(1)
					return 0, errFlaky
				}
				if slices.Contains(poison, number(m)) {
					return 0, errFlaky
				}
				return r.handle(ctx, m)
			})

			// Messages come at 100 a second, and the service is down for five seconds. They
			// go on coming, because a poison message gives up only after others succeed.
			for pace := time.Tick(10 * time.Millisecond); r.published < 1000 || r.count("DEAD") < len(poison); <-pace {
				require.Less(t, r.published, 6000)
				down.Store(r.published >= 200 && r.published < 700)
				r.publish(1)
			}
			brokertest.Await(t, "every message", func() bool { return r.Distinct()+r.count("DEAD") == r.published })
			assert.Equal(t, poison, r.deadNumbers())
			assert.Less(t, wasted.Load(), int32(200))
			t.Logf("%d calls reached the service while it was down", wasted.Load())
		})
	}
}

func TestServerThatGoesAwayAndComesBackIsReportedOnce(t *testing.T) {
	t.Parallel()
	for name, messages := range map[string]int{"while pulling": 1, "while full": 2} {
		t.Run(name, func(t *testing.T) {
			slow(t)
			dir := t.TempDir()
			s := startServer(t, &server.Options{StoreDir: dir})
			port := portOf(s.Addr())
			r := rigOn(t, connect(t, s.ClientURL()), 1, jetstream.ConsumerConfig{})
			r.publish(messages)
			var log logbook
			var monitor retry.Monitor
			r.start(log.on(hourly), options{MaxPending: 2, Monitor: &monitor}, failing)
			brokertest.Await(t, "the waits", func() bool { return monitor.Snapshot().Waiting == messages && log.count("\n") == messages })
			require.NoError(t, monitor.Snapshot().SourceErr)
			assert.Equal(t, 1, log.count("message 1 on in"))

			s.Shutdown()
			s.WaitForShutdown()
			brokertest.Await(t, "the report", func() bool { return monitor.Snapshot().SourceErr != nil })
			assert.Never(t, func() bool { return monitor.Snapshot().SourceErr == nil }, 5*time.Second, 10*time.Millisecond)
			assert.Equal(t, messages+1, log.count("\n"))

			startServer(t, &server.Options{StoreDir: dir, Port: port})
			brokertest.Await(t, "the return", func() bool { return monitor.Snapshot().SourceErr == nil && log.count("\n") == messages+2 })
		})
	}
}

func TestStopCompletesWhileTheServerIsAway(t *testing.T) {
	slow(t)
	s := startServer(t, &server.Options{})
	r := rigOn(t, connect(t, s.ClientURL()), 1, jetstream.ConsumerConfig{})
	r.publish(100)
	stop, opts := make(chan struct{}), parkingIn(r.js)
	opts.Stop = stop
	// The first attempts are quick, and the waits after the second are parked.
	opts.ParkAfter = time.Minute
	running := r.start(retry.Forever().WithBackoff(backoff.Sequence(time.Second, time.Hour)), opts, func(ctx context.Context, _ jetstream.Msg) (int, error) {
		if retry.AttemptFrom(ctx).Number > 1 {
			s.WaitForShutdown()
		}
		return 0, errFlaky
	})
	r.awaitInfo("the fetch", func(i *jetstream.ConsumerInfo) bool { return i.NumAckPending >= 20 })
	s.Shutdown()
	s.WaitForShutdown()
	opts.Monitor = new(retry.Monitor)
	starting := r.start(hourly, opts, r.handle)
	brokertest.Await(t, "the report", func() bool { return opts.Monitor.Snapshot().SourceErr != nil })
	assert.ErrorContains(t, opts.Monitor.Snapshot().SourceErr, "setting up parking")

	close(stop)
	assert.NoError(t, r.endOf(starting))
	assert.NoError(t, r.endOf(running))
}
