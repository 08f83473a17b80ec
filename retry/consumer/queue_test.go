package consumer_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

// scriptedQueue is an adapter that delivers what a test sends it, and notes the
// core's calls. A message's Key is its ID, and its Value names the delivery.
type scriptedQueue struct {
	consumer.Queue[message]
	h     *testutil.Harness
	inbox chan []message
	calls journal[string]
	rooms journal[consumer.Room]
}

func newScriptedQueue(h *testutil.Harness) *scriptedQueue {
	q := &scriptedQueue{h: h, inbox: make(chan []message, 16)}
	note := func(call string) func(context.Context, []message) error {
		return func(_ context.Context, messages []message) error {
			q.calls.add(call + " " + strings.Join(valuesOf(messages), " "))
			return nil
		}
	}
	q.Queue = consumer.Queue[message]{
		ID: byKey,
		Receive: func(ctx context.Context, room consumer.Room, deliver func(message)) error {
			q.rooms.add(room)
			select {
			case messages := <-q.inbox:
				for _, m := range messages {
					deliver(m)
				}
			case <-ctx.Done():
			}
			return nil
		},
		Ack:       func(ctx context.Context, m message) error { return note("ack")(ctx, []message{m}) },
		HandBack:  note("hand back"),
		KeepAlive: note("keep alive"),
		Lease:     func() time.Duration { return 12 * time.Second },
		Close: func(context.Context) error {
			q.calls.add("close")
			return nil
		},
	}
	return q
}

// send delivers messages such as "a1" and "a2", which are two deliveries of "a".
func (q *scriptedQueue) send(deliveries ...string) {
	var messages []message
	for _, d := range deliveries {
		messages = append(messages, message{Key: d[:1], Value: d})
	}
	q.inbox <- messages
	q.h.Advance(0)
}

func (q *scriptedQueue) consume(p retry.Policy, opts options, handle func(context.Context, message) (int, error)) (*observable.Subscription, *journal[result]) {
	return subscribe(q.h.Context(), consumer.Consume(q.source(), p, opts, handle))
}

func TestRedeliveryOfAHeldMessageOnlyReplacesItsHandle(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		_, results := q.consume(hourly, options{Workers: 2}, func(ctx context.Context, m message) (int, error) {
			q.calls.add("handle " + m.Value)
			work(ctx, time.Second)
			return 0, nil
		})
		q.send("a1")
		q.send("a2")
		h.Advance(time.Minute)
		assert.Equal(t, []string{"handle a1", "ack a2"}, q.calls.all())
		assert.Len(t, results.all(), 1)
	})
}

func TestResultFollowsTheAckWhichHoldsNoWorker(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.Ack = func(ctx context.Context, _ message) error {
			work(ctx, time.Second)
			return nil
		}
		_, results := q.consume(hourly, options{}, succeed)
		q.send("a", "b", "c")
		assert.Empty(t, results.all())
		h.Advance(time.Second)
		assert.Len(t, results.all(), 3)
	})
}

func TestFinishedMessageThatComesAgainIsOnlyAcknowledged(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		ack := q.Ack
		q.KeepAlive, q.Ack = nil, func(ctx context.Context, m message) error {
			if m.Value == "a1" {
				return errService
			}
			return ack(ctx, m)
		}
		sub, results := q.consume(hourly, options{}, succeed)
		q.send("a1")
		h.Advance(5 * time.Second)
		assert.Len(t, results.all(), 1, "an unanswered ack holds up its result for five seconds")
		q.send("a2")
		sub.Cancel()
		require.ErrorIs(t, end(sub), context.Canceled)
		assert.Len(t, results.all(), 1)
		assert.Equal(t, []string{"ack a2", "close"}, q.calls.all())
	})
}

func TestAcksThatNeverArriveEndTheStream(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.Ack = func(context.Context, message) error { return errService }
		sub, _ := q.consume(hourly, options{}, succeed)
		for _, delivery := range []string{"a1", "a2", "a3", "a4"} {
			require.NoError(t, sub.Err())
			q.send(delivery)
			h.Advance(time.Minute)
		}
		assert.ErrorContains(t, sub.Err(), "message a is finished, and the broker delivers it, but keeps missing its acknowledgement")
	})
}

func TestLeasesAreRenewedOnlyAsTheyNeed(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.consume(hourly, options{}, fail)
		q.send("a")
		h.Advance(3 * time.Second)
		q.send("b")
		h.Advance(2 * time.Second)
		assert.Empty(t, q.calls.all())
		h.Advance(12 * time.Second)
		assert.Equal(t, []string{"keep alive a", "keep alive b", "keep alive a", "keep alive b"}, q.calls.all())
	})
}

func TestCancellationWaitsForHandlersThenAcksThenHandsBackInOrder(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		receive := q.Receive
		q.Receive = func(ctx context.Context, room consumer.Room, deliver func(message)) error {
			err := receive(ctx, room, deliver)
			if ctx.Err() != nil {
				deliver(message{Key: "z", Value: "late"})
			}
			return err
		}
		sub, _ := q.consume(hourly, options{Workers: 4}, func(ctx context.Context, m message) (int, error) {
			if m.Value != "b" {
				return 0, errService
			}
			work(ctx, 7*time.Second)
			return 0, nil
		})
		q.send("a", "b", "c")
		sub.Cancel()
		require.ErrorIs(t, end(sub), context.Canceled)
		assert.Equal(t, []string{"keep alive a b c late", "ack b", "hand back a c late", "close"}, q.calls.all())
	})
}

func TestLastingErrorsEndTheStreamAndPassingOnesDoNot(t *testing.T) {
	for name, breakIt := range map[string]func(*scriptedQueue, func() error){
		"Receive": func(q *scriptedQueue, err func() error) {
			q.ReceiveParked = func(context.Context, consumer.Room, func(message)) error { return err() }
		},
		"Ack": func(q *scriptedQueue, err func() error) {
			q.Ack = func(context.Context, message) error { return err() }
		},
		"KeepAlive": func(q *scriptedQueue, err func() error) {
			q.KeepAlive = func(context.Context, []message) error { return err() }
		},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				q, refusal := newScriptedQueue(h), errors.New("refused")
				var calls atomic.Int32
				breakIt(q, func() error {
					if calls.Add(1) < 3 {
						return errService
					}
					return retry.Permanent(refusal)
				})
				sub, _ := q.consume(hourly, options{}, func(ctx context.Context, m message) (int, error) {
					if m.Value == "a" {
						return succeed(ctx, m)
					}
					return fail(ctx, m)
				})
				q.send("a", "b")
				assert.ErrorIs(t, end(sub), refusal)
				assert.Less(t, h.Elapsed(), time.Minute, "it does not wait for the retry of b")
				assert.Subset(t, q.calls.all(), []string{"hand back b", "close"})
			})
		})
	}
}

func TestWatchEndsAConsumerThatIsFull(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q, deleted := newScriptedQueue(h), errors.New("deleted")
		q.Watch = func(ctx context.Context) error {
			work(ctx, time.Second)
			return deleted
		}
		sub, _ := q.consume(hourly, options{MaxPending: 1}, fail)
		q.send("a")
		assert.ErrorIs(t, end(sub), deleted)
		assert.Equal(t, []string{"hand back a", "close"}, q.calls.all())
	})
}

func TestRoomKeepsToBothLimits(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.Size = func(m message) int { return len(m.Value) }
		q.consume(hourly, options{Workers: 8, MaxPending: 4, MaxBytes: 10}, fail)
		q.send("a234")
		q.send("b2", "c")
		q.send("d2345678")
		assert.Equal(t, []consumer.Room{{Messages: 4, Bytes: 10}, {Messages: 3, Bytes: 6}, {Messages: 1, Bytes: 3}}, q.rooms.all())
	})
}

func TestMessagesBeyondTheRoomWaitTheirTurn(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		_, results := q.consume(hourly, options{Workers: 8, MaxPending: 2}, func(ctx context.Context, _ message) (int, error) {
			work(ctx, time.Second)
			return 0, nil
		})
		q.send("a", "b", "c", "d", "e")
		for _, want := range []int{2, 4, 5} {
			h.Advance(time.Second)
			assert.Len(t, results.all(), want)
		}
	})
}

func TestOneMemberDoesNotHoard(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		b := consumertest.NewQueue[string](consumertest.QueueOptions{})
		b.Publish("", numbers(100)...)
		jobs := consumer.Consume(b.Source(), hourly, options{}, func(ctx context.Context, _ message) (int, error) {
			work(ctx, 50*time.Millisecond)
			return 0, nil
		})
		_, first := subscribe(h.Context(), jobs)
		h.Advance(time.Millisecond)
		_, second := subscribe(h.Context(), jobs)
		h.Advance(2600 * time.Millisecond)
		assert.Empty(t, b.Unfinished())
		assert.InDelta(t, len(first.all()), len(second.all()), 4)
	})
}

func TestFastHandlersGetLargeBatches(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.consume(hourly, options{}, succeed)
		q.send(strings.Split("abcdefghijklmnopqrstuvwxyz", "")...)
		q.send("0")
		rooms := q.rooms.all()
		assert.Equal(t, 1, rooms[0].Messages)
		assert.Greater(t, rooms[len(rooms)-1].Messages, 20)
	})
}

func TestUnfitMessageIsDeadLetteredWithoutRunning(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q, damaged := newScriptedQueue(h), errors.New("damaged")
		q.Check = func(message) error { return damaged }
		_, results := q.consume(hourly, options{DeadLetter: func(_ context.Context, m message, err error) error {
			q.calls.add("dead letter " + m.Value + ": " + err.Error())
			return nil
		}}, succeed)
		q.send("a")
		assert.Equal(t, []string{"dead letter a: damaged", "ack a"}, q.calls.all())
		assert.ErrorIs(t, results.all()[0].Err, damaged)
	})
}

func TestMessageThatKillsTheProcessIsTheOnlyDeadLetter(t *testing.T) {
	for name, downtime := range map[string]time.Duration{"quick restarts": time.Second, "slow restarts": time.Minute} {
		t.Run(name, func(t *testing.T) {
			testutil.Explore(t, 3, func(t *testing.T, h *testutil.Harness) {
				b := consumertest.NewQueue[string](consumertest.QueueOptions{MaxDeliveries: consumer.MinDeliveries})
				b.Publish("", numbers(500)...)
				var handled journal[message]
				starts := 0
				for len(b.Unfinished()) > 0 {
					starts++
					require.LessOrEqual(t, starts, 10)
					ctx, crash := consumertest.WithCrash(h.Context())
					opts := options{Workers: 8, DeadLetter: b.DeadLetter}
					sub, _ := subscribe(ctx, consumer.Consume(b.Source(), hourly, opts, func(ctx context.Context, m message) (int, error) {
						work(ctx, 5*time.Millisecond)
						if m.Value == "250" {
							crash()
						}
						if ctx.Err() == nil {
							handled.add(m)
						}
						return 0, ctx.Err()
					}))
					for sub.Err() == nil && len(b.Unfinished()) > 0 {
						h.Advance(time.Second)
					}
					h.Advance(downtime)
				}
				letters := b.DeadLetters()
				require.Len(t, letters, 1)
				assert.Equal(t, "250", letters[0].Value)
				assert.ErrorIs(t, letters[0].Err, consumer.ErrDeliveries)
				assert.Len(t, slices.Compact(slices.Sorted(slices.Values(valuesOf(handled.all())))), 499)
				for _, m := range handled.all() {
					assert.LessOrEqual(t, m.Deliveries, 4, "only the culprit's count goes on growing")
				}
			})
		})
	}
}

func TestSuspectRunsAloneAndWhatCameBehindItIsHandedBack(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.Deliveries = countInValue
		q.consume(hourly, options{Workers: 8}, func(ctx context.Context, m message) (int, error) {
			q.calls.add("begin " + m.Value)
			work(ctx, 1500*time.Millisecond)
			return 0, nil
		})
		q.send("a1", "b3", "c3", "d6", "e1")
		h.Advance(time.Minute)
		assert.Equal(t, []string{"begin a1", "hand back c3 e1", "ack a1", "begin b3", "ack b3", "begin d6", "ack d6"}, q.calls.all())
		assert.Equal(t, 1, q.rooms.all()[1].Messages)
	})
}

func TestSuspectBehindAWaitingKeyDoesNotStallOthers(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.Deliveries = countInValue
		opts := options{Key: func(m message) string { return m.Value[2:] }}
		_, results := q.consume(hourly, opts, func(ctx context.Context, m message) (int, error) {
			if m.Key == "a" {
				return fail(ctx, m)
			}
			return succeed(ctx, m)
		})
		q.send("a3x")
		q.send("b3x")
		q.send("c1y")
		h.Advance(2 * time.Second)
		require.Len(t, results.all(), 1)
		assert.Equal(t, "c1y", results.all()[0].Input.Value)
	})
}
