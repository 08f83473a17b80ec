package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

var errFull = errors.New("the store is full")

func newLimitedQueue() *consumertest.Broker[string] {
	return consumertest.NewQueue[string](consumertest.QueueOptions{MaxDeliveries: consumer.MinDeliveries})
}

// countInValue reads "a3" as delivery 3 of 8.
func countInValue(m message) (count, limit int) { return int(m.Value[1] - '0'), 8 }

func failOnly(value string) func(context.Context, message) (int, error) {
	return func(ctx context.Context, m message) (int, error) {
		if m.Value == value {
			return fail(ctx, m)
		}
		return succeed(ctx, m)
	}
}

func TestFailingDeadLetterUnderRestartsLosesNothing(t *testing.T) {
	for name, refuse := range map[string]func() error{
		"error":           func() error { return errFull },
		"permanent error": func() error { return retry.Permanent(errFull) },
		"panic":           func() error { panic(errFull) },
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				b, monitor := newLimitedQueue(), new(retry.Monitor)
				b.Publish("k", numbers(20)...)
				opts := options{Workers: 4, Key: byKey, Monitor: monitor, DeadLetter: func(ctx context.Context, m message, err error) error {
					if h.Elapsed() < 20*time.Minute {
						return refuse()
					}
					return b.DeadLetter(ctx, m, err)
				}}
				starts := 0
				for ; starts < 20; starts++ {
					sub, _ := subscribe(h.Context(), consumer.Consume(b.Source(), retry.MaxRetries(1), opts, failOnly("0")))
					h.Advance(time.Minute)
					if sub.Err() == nil {
						break
					}
				}
				assert.Equal(t, 4, starts, "far from the limit, the stream ends")
				assert.ErrorIs(t, monitor.Snapshot().SourceErr, errFull)

				h.Advance(20 * time.Minute)
				assert.Empty(t, b.Unfinished())
				require.Len(t, b.DeadLetters(), 1)
				assert.ErrorIs(t, b.DeadLetters()[0].Err, errService)
				assert.Equal(t, 2, b.DeadLetters()[0].Attempts)
				assert.NoError(t, monitor.Snapshot().SourceErr)
			})
		})
	}
}

func TestStopWaitsForADeadLetterOnlyToKeepTheReserve(t *testing.T) {
	for delivery, waits := range map[string]bool{"a5": false, "a6": false, "a7": true, "a8": true} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			q, stop := newScriptedQueue(h), make(chan struct{})
			q.Deliveries = countInValue
			sub, _ := q.consume(retry.MaxRetries(0), options{Stop: stop, DeadLetter: func(context.Context, message, error) error {
				if h.Elapsed() < time.Minute {
					return errFull
				}
				return nil
			}}, fail)
			q.send(delivery)
			close(stop)
			if waits {
				assert.NoError(t, end(sub))
				assert.Contains(t, q.calls.all(), "ack "+delivery)
			} else {
				assert.ErrorIs(t, end(sub), errFull)
				assert.Equal(t, []string{"hand back " + delivery, "close"}, q.calls.all())
			}
		})
	}
}

func TestLastDeliveryIsNotHandedBack(t *testing.T) {
	for _, refusal := range []error{nil, errFull} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			q, stop := newScriptedQueue(h), make(chan struct{})
			q.Deliveries = countInValue
			sub, _ := q.consume(hourly, options{Stop: stop, DeadLetter: func(_ context.Context, _ message, err error) error {
				assert.ErrorIs(t, err, consumer.ErrDeliveries)
				q.calls.add("dead letter")
				return refusal
			}}, fail)
			q.send("a1")
			q.send("a8") // Its lease has run out again and again.
			close(stop)
			assert.ErrorIs(t, end(sub), refusal)
			if refusal == nil {
				assert.Equal(t, []string{"dead letter", "ack a8", "close"}, q.calls.all())
			}
		})
	}
}

func TestStopsInAnOutageCondemnOnlyWhatHasRun(t *testing.T) {
	for _, keys := range []int{1, 3, 50} {
		t.Run(fmt.Sprint(keys, " keys"), func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				b := newLimitedQueue()
				for i, value := range numbers(50) {
					b.Publish(fmt.Sprint(i%keys), value)
				}
				var ran journal[string]
				for range 12 {
					stop := make(chan struct{})
					policy := retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{}))
					opts := options{Workers: 4, Key: byKey, Stop: stop, DeadLetter: b.DeadLetter}
					sub, _ := subscribe(h.Context(), consumer.Consume(b.Source(), policy, opts, func(ctx context.Context, m message) (int, error) {
						ran.add(m.Value)
						return fail(ctx, m)
					}))
					h.Advance(20 * time.Second)
					close(stop)
					require.NoError(t, end(sub))
				}
				subscribe(h.Context(), consumer.Consume(b.Source(), hourly, options{Key: byKey, DeadLetter: b.DeadLetter}, succeed))
				h.Advance(time.Minute)
				assert.Empty(t, b.Unfinished())
				assert.Len(t, b.DeadLetters(), 4, "one at the seventh start, and one at every second after it")
				for _, letter := range b.DeadLetters() {
					assert.Contains(t, ran.all(), letter.Value)
				}
			})
		})
	}
}

func TestMessageNearTheLimitHoldsUpOthersForTenMinutes(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.Deliveries = countInValue
		_, results := q.consume(hourly, options{Key: func(m message) string { return m.Value[2:] }}, failOnly("a5x"))
		for _, delivery := range []string{"a5x", "b5x", "c5x", "d1y"} {
			q.send(delivery)
		}
		h.Advance(9 * time.Minute)
		assert.Len(t, q.inbox, 3)
		h.Advance(time.Minute + 5*time.Second)
		assert.Len(t, results.all(), 1, "the ten minutes do not begin again for b and c")
	})
}

func TestOpenBreakerTakesOneSuspectForEachProbe(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.Deliveries = countInValue
		breaker := retry.NewBreaker(retry.BreakerOptions{Cooldown: backoff.Constant(30 * time.Second)})
		policy := retry.MaxRetries(2).WithBreaker(breaker)
		for !breaker.IsOpen() {
			require.Error(t, retry.Run(h.Context(), retry.MaxRetries(0).WithBreaker(breaker), func(context.Context) error { return errService }))
		}
		var ran journal[string]
		q.consume(policy, options{}, func(ctx context.Context, m message) (int, error) {
			ran.add(m.Value)
			return fail(ctx, m)
		})
		for _, delivery := range []string{"a3", "b3", "c3", "d3", "e3"} {
			q.send(delivery)
		}
		h.Advance(70 * time.Second)
		assert.Equal(t, []string{"a3", "b3"}, ran.all())
		assert.Len(t, q.inbox, 2)
	})
}

func TestSuspectsGoOnBesideHandlersThatNeverPause(t *testing.T) {
	for hangs, within := range map[string]time.Duration{"a1": 15 * time.Second, "a3": 12 * time.Minute} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			q := newScriptedQueue(h)
			q.Deliveries = countInValue
			_, results := q.consume(hourly, options{Workers: 2}, func(ctx context.Context, m message) (int, error) {
				if m.Value == hangs {
					sched.Sleep(ctx, sched.From(ctx), time.Hour)
				}
				return 0, nil
			})
			for _, delivery := range []string{hangs, "b3", "c3", "d3", "e1"} {
				q.send(delivery)
			}
			h.Advance(9 * time.Second)
			assert.Empty(t, results.all())
			h.Advance(within - 9*time.Second)
			assert.Len(t, results.all(), 4)
		})
	}
}

func TestCondemnedMessageIsStoredBeforeASuspectRuns(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.Deliveries = countInValue
		q.consume(hourly, options{DeadLetter: func(ctx context.Context, _ message, _ error) error {
			work(ctx, 2*time.Second)
			return nil
		}}, succeed)
		q.send("a6", "b7")
		h.Advance(3 * time.Second)
		assert.Equal(t, []string{"ack b7", "ack a6"}, q.calls.all())
	})
}

// Some messages fail twice first, so they wait, or are parked, while the killer runs.
func TestKillerTakesNoOtherWithIt(t *testing.T) {
	for i := range 32 {
		batches, parks, onRetry, killer := i&1 > 0, i&2 > 0, i&4 > 0, []string{"10", "23", "44", "65"}[i/8]
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			b, failures := newLimitedQueue(), map[string]*atomic.Int32{}
			for n, value := range numbers(100) {
				b.Publish(fmt.Sprint(n%7), value)
				failures[value] = new(atomic.Int32)
				if n%9 == 0 {
					failures[value].Store(2)
				}
			}
			policy, opts := retry.MaxRetries(4).WithBackoff(backoff.Constant(5*time.Second)), options{Workers: 8, Key: byKey, DeadLetter: b.DeadLetter}
			if parks {
				opts.Parking, opts.ParkAfter = b.Parking(), time.Second
			}
			for starts := 0; len(b.Unfinished()) > 0; starts++ {
				require.Less(t, starts, 10, "case %d", i)
				process, crash := consumertest.WithCrash(h.Context())
				handle := func(ctx context.Context, batch []message) error {
					work(ctx, 3*time.Second)
					failed := retry.BatchError{}
					for row, m := range batch {
						if m.Value == killer && (batches || !onRetry || retry.AttemptFrom(ctx).Number > 1) {
							crash()
						}
						if m.Value == killer || failures[m.Value].Add(-1) >= 0 {
							failed[row] = errService
						}
					}
					if len(failed) == 0 {
						return nil
					}
					return failed
				}
				results := consumer.Consume(b.Source(), policy, opts, func(ctx context.Context, m message) (struct{}, error) {
					return struct{}{}, handle(ctx, []message{m})
				})
				if batches {
					results = consumer.ConsumeBatch(b.Source(), policy, opts, 5, time.Second, handle)
				}
				runUntilDone(h, b, results.Subscribe(process, func(retry.Result[message, struct{}]) {}))
				h.Advance(time.Minute)
			}
			require.Len(t, b.DeadLetters(), 1, "case %d", i)
			assert.Equal(t, killer, b.DeadLetters()[0].Value, "case %d", i)
		})
	}
}

// runUntilDone lets up to an hour pass, until the consumer has ended or has nothing left.
func runUntilDone(h *testutil.Harness, b *consumertest.Broker[string], sub *observable.Subscription) {
	for deadline := h.Elapsed() + time.Hour; sub.Err() == nil && len(b.Unfinished()) > 0 && h.Elapsed() < deadline; {
		h.Advance(5 * time.Second)
	}
}
