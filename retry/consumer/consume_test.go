package consumer_test

import (
	"context"
	"errors"
	"slices"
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

type broker = consumertest.Broker[string]

func TestMistakesPanicWhereTheyAreMade(t *testing.T) {
	source := consumertest.NewLog[string](consumertest.LogOptions{}).Source()
	for want, mistake := range map[string]func(){
		"consumer.Consume: src is the zero Source":                func() { consumer.Consume(consumer.Source[message]{}, hourly, options{}, succeed) },
		"consumer.Consume: handle is nil":                         func() { consumer.Consume[message, int](source, hourly, options{}, nil) },
		"consumer.Consume: MaxBytes is -1; it must be at least 0": func() { consumer.Consume(source, hourly, options{MaxBytes: -1}, succeed) },
		"consumer.FromQueue: open is nil":                         func() { consumer.FromQueue[int](nil) },
	} {
		assert.PanicsWithValue(t, want, mistake)
	}
}

func TestAdapterThatCannotBeUsedEndsTheStream(t *testing.T) {
	queue := func(q consumer.Queue[message], err error) consumer.Source[message] {
		return consumer.FromQueue(func(context.Context) (consumer.Queue[message], error) { return q, err })
	}
	for want, source := range map[string]consumer.Source[message]{
		"no such queue": queue(consumer.Queue[message]{}, errors.New("no such queue")),
		"consumer: a Queue needs ID, Receive and Ack": queue(consumer.Queue[message]{}, nil),
		"consumer: a Log needs Position and Run": consumer.FromLog(func(context.Context) (consumer.Log[message], error) {
			return consumer.Log[message]{}, nil
		}),
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			sub, _ := subscribe(h.Context(), consumer.Consume(source, hourly, options{}, succeed))
			assert.EqualError(t, end(sub), want)
		})
	}
}

func TestStopStartsNothingAfterItsGrace(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *consumertest.Broker[string]) {
		for _, v := range numbers(500) {
			b.Publish(v[len(v)-1:], v)
		}
		var ran journal[string]
		stop := make(chan struct{})
		opts := options{Key: byKey, Stop: stop, Parking: b.Parking()}
		sub, _ := subscribe(h.Context(), consumer.Consume(b.Source(), hourly, opts, func(ctx context.Context, m message) (int, error) {
			work(ctx, 7*time.Second)
			ran.add(m.Value)
			return 0, nil
		}))
		h.Advance(time.Second)
		close(stop)
		assert.NoError(t, end(sub))
		assert.LessOrEqual(t, h.Elapsed(), 35*time.Second)
		assert.Equal(t, numbers(500), slices.Concat(ran.all(), valuesOf(b.Unfinished())), "nothing is lost, or parked out of its order")
	})
}

func TestStopEndsAnOpenThatWaitsForTheBroker(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		stop := make(chan struct{})
		source := consumer.FromQueue(func(ctx context.Context) (consumer.Queue[message], error) {
			<-ctx.Done()
			return consumer.Queue[message]{}, ctx.Err()
		})
		sub, _ := subscribe(h.Context(), consumer.Consume(source, hourly, options{Stop: stop}, succeed))
		h.Advance(time.Minute)
		close(stop)
		assert.NoError(t, end(sub))
	})
}

func TestPanicInAnAdapterEndsTheStreamAndHandsBack(t *testing.T) {
	for name, breakIt := range map[string]func(*scriptedQueue){
		"Receive": func(q *scriptedQueue) {
			q.Check = func(m message) error {
				if m.Value == "b" {
					panic("adapter")
				}
				return nil
			}
		},
		"KeepAlive": func(q *scriptedQueue) { q.KeepAlive = func(context.Context, []message) error { panic("adapter") } },
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				q := newScriptedQueue(h)
				breakIt(q)
				sub, _ := q.consume(hourly, options{}, fail)
				q.send("a", "b")
				require.ErrorAs(t, end(sub), new(*observable.PanicError))
				assert.Contains(t, q.calls.all()[0], "hand back a")
			})
		})
	}
}

func TestPanicInAnAdaptersLookAtARecordEndsTheStream(t *testing.T) {
	for name, breakIt := range map[string]func(*scriptedLog){
		"Position": func(l *scriptedLog) { l.Position = func(*record) consumer.Position { panic("adapter") } },
		"Check":    func(l *scriptedLog) { l.Check = func(*record) error { panic("adapter") } },
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				l := newScriptedLog(h)
				breakIt(l)
				sub, _ := l.consume(hourly, recordOptions{}, failBad)
				p := l.assign("in/0")
				l.fetch(p, "ok")
				require.ErrorAs(t, end(sub), new(*observable.PanicError))
				if name == "Check" {
					assert.EqualValues(t, 0, p.commit(t), "the record is not skipped")
				}
			})
		})
	}
}

func TestDownstreamThatLeavesGivesTheRestBack(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
		b.Publish("", numbers(10)...)
		sub, _ := subscribe(h.Context(), operators.Take(consumer.Consume(b.Source(), hourly, options{}, func(ctx context.Context, _ message) (int, error) {
			work(ctx, time.Second)
			return 0, ctx.Err()
		}), 3))
		require.NoError(t, end(sub))
		assert.Equal(t, numbers(10)[3:], valuesOf(b.Unfinished()))
	})
}

func TestSlowDownstreamLimitsTheWorkAndLosesNothing(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
		b.Publish("", numbers(200)...)
		var handled journal[string]
		results := consumer.Consume(b.Source(), hourly, options{MaxPending: 20}, func(_ context.Context, m message) (int, error) {
			handled.add(m.Value)
			return 0, nil
		})
		subscribe(h.Context(), operators.MapConcurrent(results, 1, func(ctx context.Context, r result) (result, error) {
			work(ctx, time.Second)
			return r, nil
		}))
		h.Advance(500 * time.Millisecond)
		assert.LessOrEqual(t, len(handled.all()), 21)
		h.Advance(time.Hour)
		assert.Equal(t, numbers(200), handled.all())
		assert.Empty(t, b.Unfinished())
	})
}

func TestBrokerThatIsAwayIsWaitedFor(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
		b.Publish("", "poison")
		opts := options{DeadLetter: b.DeadLetter}
		sub, results := subscribe(h.Context(), consumer.Consume(b.Source(), retry.MaxRetries(0), opts, func(ctx context.Context, m message) (int, error) {
			if m.Value != "poison" {
				return 0, nil
			}
			b.SetDown(true)
			return fail(ctx, m)
		}))
		h.Advance(time.Minute)
		b.Publish("", "later")
		assert.Empty(t, results.all())
		b.SetDown(false)
		h.Advance(time.Minute)
		assert.NoError(t, sub.Err())
		assert.Len(t, results.all(), 2)
		assert.Len(t, b.DeadLetters(), 1)
		assert.Empty(t, b.Unfinished())
	})
}

func TestDrainOnStopsAConsumerGracefully(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
		b.Publish("", numbers(100)...)
		slow := consumer.Consume(b.Source(), hourly, options{MaxPending: 2}, func(ctx context.Context, _ message) (int, error) {
			work(ctx, time.Second)
			return 0, ctx.Err()
		})
		sub, results := subscribe(h.Context(), operators.DrainOn(slow, observable.Timer(2500*time.Millisecond)))
		require.NoError(t, end(sub))
		assert.Len(t, results.all(), 4)
		assert.Equal(t, numbers(100)[4:], valuesOf(b.Unfinished()))
	})
}
