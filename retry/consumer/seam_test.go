package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/flow"
	"github.com/rebound-go/rebound/testutil"
)

func (q *scriptedQueue) source() consumer.Source[message] {
	return consumer.FromQueue(func(context.Context) (consumer.Queue[message], error) { return q.Queue, nil })
}

// noting returns a call that is noted, takes d, and then answers.
func (q *scriptedQueue) noting(call string, d time.Duration, answer func([]message) error) func(context.Context, []message) error {
	return func(ctx context.Context, messages []message) error {
		q.calls.add(call + " " + strings.Join(valuesOf(messages), " "))
		work(ctx, d)
		return answer(messages)
	}
}

func accept([]message) error { return nil }

// answering answers err for the message with that value.
func answering(value string, err error) func([]message) error {
	return func(messages []message) error {
		for i, m := range messages {
			if m.Value == value {
				return retry.BatchError{i: err}
			}
		}
		return nil
	}
}

// slowToCancel is a handler whose first deliveries run until they are cancelled, and a second longer.
func (q *scriptedQueue) slowToCancel(ctx context.Context, m message) (int, error) {
	q.calls.add("handle " + m.Value)
	if !strings.HasSuffix(m.Value, "1") {
		return 0, nil
	}
	<-ctx.Done()
	work(ctx, time.Second)
	q.calls.add("cancelled " + m.Value)
	return 0, ctx.Err()
}

// onChannels ties the first deliveries to a channel that closes.
func (q *scriptedQueue) onChannels() (closeFirst func()) {
	first, closeFirst := context.WithCancel(context.Background())
	q.Lifetime = func(m message) context.Context {
		if strings.HasSuffix(m.Value, "1") {
			return first
		}
		return context.Background()
	}
	return closeFirst
}

func TestAcksGatherWhileOneIsUnderWay(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.Ack, q.AckBatch, q.BatchSize = nil, q.noting("ack", time.Second, accept), 3
		_, results := q.consume(hourly, options{}, succeed)
		q.send("a", "b", "c", "d", "e", "f")
		assert.Equal(t, []string{"ack a", "ack b c d"}, q.calls.all())
		assert.Empty(t, results.all())
		h.Advance(2 * time.Second)
		assert.Equal(t, []string{"ack a", "ack b c d", "ack e f"}, q.calls.all())
		assert.Len(t, results.all(), 6)
	})
}

func TestOnlyTheAcksThatFailedAreSentAgain(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.AckBatch = q.noting("ack", time.Second, func(messages []message) error {
			if len(messages) == 1 {
				return nil
			}
			return answering("c", errService)(messages)
		})
		_, results := q.consume(hourly, options{}, succeed)
		q.send("a", "b", "c", "d")
		h.Advance(4 * time.Second)
		assert.Equal(t, []string{"ack a", "ack b c d", "ack c"}, q.calls.all())
		assert.Len(t, results.all(), 4)
	})
}

func TestPermanentAnswerInABatchOfAcksEndsTheStream(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.AckBatch = q.noting("ack", time.Second, answering("c", retry.Permanent(errService)))
		sub, _ := q.consume(hourly, options{}, succeed)
		q.send("a", "b", "c")
		require.ErrorIs(t, end(sub), errService)
		assert.ErrorContains(t, sub.Err(), "acknowledging message c")
	})
}

func TestReceiversShareTheRoomInWholeBatches(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.BatchSize, q.Receivers = 10, 4
		q.consume(hourly, options{Workers: 35, MaxBytes: 400}, succeed)
		h.Advance(time.Second)
		assert.Equal(t, []consumer.Room{{Messages: 10, Bytes: 100}, {Messages: 10, Bytes: 100}, {Messages: 10, Bytes: 100}}, q.rooms.all())
	})
}

func TestSeveralReceiversNeedABatchSize(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.Receivers = 2
		sub, _ := q.consume(hourly, options{}, succeed)
		assert.ErrorContains(t, end(sub), "need a BatchSize")
	})
}

func TestRenewalsGoTogetherAndHandBacksInTurn(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.BatchSize, q.KeepAlive = 2, q.noting("keep alive", time.Second, accept)
		sub, _ := q.consume(hourly, options{}, fail)
		q.send("a", "b", "c", "d", "e")
		h.Advance(6500 * time.Millisecond)
		assert.ElementsMatch(t, []string{"keep alive a b", "keep alive c d", "keep alive e"}, q.calls.all())
		sub.Cancel()
		<-sub.Done()
		assert.Equal(t, []string{"hand back a b", "hand back c d", "hand back e", "close"}, q.calls.all()[3:])
	})
}

func TestQueuesKeyIsTheDefault(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.Key = func(m message) string { return m.Value[1:] }
		q.consume(hourly, options{Workers: 4}, func(_ context.Context, m message) (int, error) {
			q.calls.add(m.Value)
			return 0, errService
		})
		q.send("ax", "bx", "cy", "d", "e")
		assert.Equal(t, []string{"ax", "cy", "d", "e"}, q.calls.all())
	})
}

func TestLostLeaseCancelsItsHandlerAlone(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.KeepAlive = q.noting("keep alive", 0, answering("a1", consumer.ErrVoid))
		var monitor retry.Monitor
		sub, results := q.consume(hourly, options{Workers: 4, Monitor: &monitor}, q.slowToCancel)
		q.send("a1", "b1")
		h.Advance(6500 * time.Millisecond)
		q.send("a2")
		h.Advance(6 * time.Second)
		assert.Equal(t, retry.Snapshot{Running: 1, Succeeded: 1, Oldest: h.Elapsed()}, monitor.Snapshot())
		sub.Cancel()
		<-sub.Done()
		assert.Equal(t, []string{
			"handle a1", "handle b1", "keep alive a1 b1", "cancelled a1", "handle a2", "ack a2", "keep alive b1", "cancelled b1", "hand back b1", "close",
		}, q.calls.all())
		assert.Len(t, results.all(), 1)
	})
}

func TestLostChannelVoidsAllItsDeliveries(t *testing.T) {
	for name, consume := range map[string]func(*scriptedQueue, options){
		"Consume": func(q *scriptedQueue, opts options) { q.consume(hourly, opts, q.slowToCancel) },
		"ConsumeBatch": func(q *scriptedQueue, opts options) {
			subscribe(q.h.Context(), consumer.ConsumeBatch(q.source(), hourly, opts, 2, time.Millisecond, func(ctx context.Context, batch []message) error {
				_, err := q.slowToCancel(ctx, batch[0])
				return err
			}))
		},
		"a flow": func(q *scriptedQueue, opts options) {
			first := flow.Each(flow.From(q.source(), flow.Options[message]{Key: opts.Key, MaxPending: opts.MaxPending}), hourly, flow.Stage[message]{},
				func(_ context.Context, m message) (message, error) { return m, nil })
			go func() {
				_ = flow.Each(first, hourly, flow.Stage[message]{Workers: 2}, q.slowToCancel).Run(q.h.Context())
			}()
		},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				q := newScriptedQueue(h)
				q.ID = func(m message) string { return m.Value } // As on RabbitMQ, each delivery has its own.
				closeFirst := q.onChannels()
				consume(q, options{Workers: 2, MaxPending: 3, Key: func(message) string { return "" }})
				h.Advance(time.Millisecond)
				q.send("a1", "b1", "c1", "d1")
				h.Advance(time.Second)
				closeFirst()
				h.Advance(0)
				q.send("a2")
				h.Advance(time.Minute)
				assert.Equal(t, []string{"handle a1", "cancelled a1", "handle a2", "ack a2"}, q.calls.all())
			})
		})
	}
}

func TestVoidValueThatWasGatheredReachesNoHandler(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		closeFirst, stop := q.onChannels(), make(chan struct{})
		groups := flow.Gather(flow.From(q.source(), flow.Options[message]{Stop: stop}), byKey, 10, time.Second)
		time.AfterFunc(time.Millisecond, closeFirst)
		time.AfterFunc(time.Minute, func() { close(stop) })
		q.send("a1", "b2")
		require.NoError(t, flow.Each(groups, hourly, flow.Stage[[]message]{}, func(ctx context.Context, group []message) (int, error) {
			return q.slowToCancel(ctx, group[0])
		}).Run(h.Context()))
		assert.Equal(t, []string{"handle b2", "ack b2", "close"}, q.calls.all())
	})
}

func TestSuccessOfAVoidDeliveryIsAcknowledgedWhenItComesAgain(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.AckBatch = q.noting("ack", 0, answering("a1", consumer.ErrVoid))
		_, results := q.consume(hourly, options{}, succeed)
		q.send("a1")
		q.send("a2")
		assert.Equal(t, []string{"ack a1", "ack a2"}, q.calls.all())
		assert.Len(t, results.all(), 1)
	})
}

func TestSettledMessageGetsNoAck(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		sub, results := q.consume(retry.MaxRetries(0), options{DeadLetter: func(ctx context.Context, m message, _ error) error {
			if m.Key != "b" {
				consumer.Settled(ctx)
			}
			return map[string]error{"c": errService}[m.Key]
		}}, fail)
		q.send("a", "b")
		q.send("c")
		require.ErrorIs(t, end(sub), errService)
		assert.Equal(t, []string{"ack b", "hand back c", "close"}, q.calls.all())
		assert.Len(t, results.all(), 2)
	})
}

func TestDeadLetterAndParkGetTheLatestDeliveryAndMayFindItVoid(t *testing.T) {
	for _, parks := range []bool{false, true} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			q := newScriptedQueue(h)
			store := storing(func(ctx context.Context, m message) error {
				q.calls.add("store " + m.Value)
				work(ctx, time.Second)
				return map[bool]error{true: consumer.ErrVoid}[m.Value < "a4"]
			})
			p, opts := retry.MaxRetries(0), options{DeadLetter: func(ctx context.Context, m message, _ error) error { return store(ctx, m) }}
			if parks {
				p, opts.Parking = hourly, store
			}
			q.consume(p, opts, func(ctx context.Context, m message) (int, error) {
				q.calls.add("handle " + m.Value)
				work(ctx, time.Second)
				return 0, errService
			})
			q.send("a1", "a2")
			h.Advance(1500 * time.Millisecond)
			q.send("a3")
			h.Advance(2 * time.Second)
			q.send("a4")
			h.Advance(3 * time.Second)
			assert.Equal(t, []string{"handle a1", "store a2", "store a3", "handle a4", "store a4", "ack a4"}, q.calls.all())
		})
	}
}

type storing func(context.Context, message) error

func (s storing) Park(ctx context.Context, m message, _ retry.Progress) error { return s(ctx, m) }

func (storing) Progress(message) retry.Progress { return retry.Progress{} }

func TestCancelledBatchCostsTheOthersNoRetryEvenIfItNamesThem(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		closeFirst := q.onChannels()
		_, results := subscribe(h.Context(), consumer.ConsumeBatch(q.source(), retry.MaxRetries(0), options{}, 2, time.Second, func(ctx context.Context, batch []message) error {
			if len(batch) == 1 {
				return nil
			}
			<-ctx.Done()
			return retry.BatchError{0: ctx.Err(), 1: ctx.Err()}
		}))
		q.send("a1", "b2")
		closeFirst()
		h.Advance(time.Minute)
		assert.Equal(t, []retry.Result[message, struct{}]{{Input: message{Key: "b", Value: "b2"}, Attempts: 1}}, results.all())
	})
}

func TestWrappedAnswersAreReadAndOthersFailTheCall(t *testing.T) {
	void := retry.BatchError{0: consumer.ErrVoid}
	for answer, cancelled := range map[error]int{
		fmt.Errorf("renewing: %w", void): 1, errors.Join(void, errService): 0, fmt.Errorf("%w", retry.BatchError{2: consumer.ErrVoid}): 0,
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			q := newScriptedQueue(h)
			q.KeepAlive = func(_ context.Context, held []message) error { return map[int]error{2: answer}[len(held)] }
			var monitor retry.Monitor
			q.consume(hourly, options{Monitor: &monitor}, fail)
			q.send("a1", "b1")
			h.Advance(7 * time.Second)
			assert.Equal(t, 2-cancelled, monitor.Snapshot().Waiting, answer)
			assert.Equal(t, cancelled == 0, monitor.Snapshot().SourceErr != nil, answer)
		})
	}
}

func TestLaterMessagesOfAKeyDoNotPassAVoidOne(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.Key, q.KeepAlive = func(message) string { return "group" }, q.noting("keep alive", 0, answering("a1", consumer.ErrVoid))
		q.consume(hourly, options{Workers: 2}, q.slowToCancel)
		q.send("a1", "b2")
		h.Advance(time.Minute)
		q.send("a3", "b3")
		assert.Equal(t, []string{"handle a1", "keep alive a1 b2", "cancelled a1", "handle a3"}, q.calls.all()[:4])
		assert.Contains(t, q.calls.all(), "ack b3")
	})
}

func TestAckThatKeepsFailingHoldsUpNoOther(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.AckBatch = q.noting("ack", time.Millisecond, answering("a", errService))
		sub, results := q.consume(hourly, options{}, succeed)
		q.send("a", "b")
		h.Advance(10 * time.Millisecond)
		assert.Len(t, results.all(), 1)
		sub.Cancel()
		<-sub.Done()
	})
}
