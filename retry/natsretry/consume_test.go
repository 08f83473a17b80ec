package natsretry_test

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

func TestNoFaultMeansNoDuplicateAndKeyOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{MaxRequestBatch: 7, MaxRequestExpires: time.Second})
	r.publish(600)
	opts := options{Workers: 4, MaxPending: 16, Key: func(m jetstream.Msg) string { return strconv.Itoa(number(m) % 5) }}
	_, err := operators.Take(natsretry.Consume(r.consumer, quickly, opts, r.flaky), 600).ToSlice(t.Context())
	require.NoError(t, err)
	assert.Len(t, r.All(), 600)
	for key := range 5 {
		assert.IsIncreasing(t, slices.DeleteFunc(r.All(), func(n int) bool { return n%5 != key }))
	}
	r.awaitAll()
}

func TestSlowHandlersAndLongWaitsAreNotRedelivered(t *testing.T) {
	slow(t)
	r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Second})
	r.publish(20)
	r.start(retry.Forever().WithBackoff(backoff.Constant(3*time.Second)), options{}, func(ctx context.Context, m jetstream.Msg) (int, error) {
		<-time.After(300 * time.Millisecond) // the handler's work
		return r.flaky(ctx, m)
	})
	r.awaitAll()
	assert.Len(t, r.All(), 20)
	r.awaitInfo("one delivery each", func(i *jetstream.ConsumerInfo) bool { return i.Delivered.Consumer == 20 })
}

func TestOnlyWhatThereIsRoomForIsFetchedAndCancelHandsItBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Hour})
	r.publish(50)
	sub := r.start(hourly, options{MaxPending: 10}, func(ctx context.Context, m jetstream.Msg) (int, error) {
		if number(m) < 5 {
			return r.handle(ctx, m)
		}
		return 0, errFlaky
	})
	r.awaitInfo("a full hand", func(i *jetstream.ConsumerInfo) bool { return i.NumAckPending == 10 && i.AckFloor.Stream == 5 })
	sub.Cancel()
	require.ErrorIs(t, r.endOf(sub), context.Canceled)
	assert.EqualValues(t, 35, r.consumer.CachedInfo().NumPending)

	r.start(quickly, options{}, r.handle)
	r.awaitAll()
	assert.Len(t, r.All(), 50)
}

func TestSuccessDuringCancellationIsAcknowledged(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Hour})
	r.publish(1)
	sub := r.start(quickly, options{}, func(ctx context.Context, m jetstream.Msg) (int, error) {
		defer func() { <-ctx.Done() }()
		return r.handle(ctx, m)
	})
	brokertest.Await(t, "the handler", func() bool { return r.Distinct() == 1 })
	sub.Cancel()
	r.awaitAll()
}

func TestStopDrainsAndLeavesNothingInLimbo(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Hour})
	r.publish(2000)
	for round := 1; round <= 4; round++ {
		stop := make(chan struct{})
		calls := 0
		require.NoError(t, r.endOf(r.start(quickly, options{Stop: stop, MaxPending: 200}, func(ctx context.Context, m jetstream.Msg) (int, error) {
			if calls++; calls == 20 {
				close(stop)
			}
			return r.flaky(ctx, m)
		})))
	}
	r.start(quickly, options{}, r.handle)
	r.awaitAll()
	assert.Len(t, r.All(), 2000)
}

func TestUnsafeConsumersAreRefused(t *testing.T) {
	t.Parallel()
	opts := options{DeadLetter: func(context.Context, jetstream.Msg, error) error { return nil }}
	for want, config := range map[string]jetstream.ConsumerConfig{
		"AckNone":     {AckPolicy: jetstream.AckNonePolicy},
		"AckAll":      {AckPolicy: jetstream.AckAllPolicy},
		"MaxDeliver":  {MaxDeliver: 3},
		"HeadersOnly": {HeadersOnly: true},
	} {
		r := newRig(t, config)
		r.publish(1)
		assert.ErrorContains(t, r.endOf(r.start(quickly, opts, r.handle)), want)
		assert.Empty(t, r.All())
	}
	r := newRig(t, jetstream.ConsumerConfig{})
	ordered, err := r.js.OrderedConsumer(t.Context(), "IN", jetstream.OrderedConsumerConfig{})
	require.NoError(t, err)
	r.consumer = ordered
	assert.ErrorContains(t, r.endOf(r.start(quickly, opts, r.handle)), "explicit acks")
}

// deafConsumer loses every ack of a first delivery.
type (
	deafConsumer struct{ jetstream.Consumer }
	deafBatch    struct{ jetstream.MessageBatch }
	deafMsg      struct{ jetstream.Msg }
)

func (c deafConsumer) Fetch(n int, opts ...jetstream.FetchOpt) (jetstream.MessageBatch, error) {
	batch, err := c.Consumer.Fetch(n, opts...)
	return deafBatch{batch}, err
}

func (b deafBatch) Messages() <-chan jetstream.Msg {
	msgs := make(chan jetstream.Msg)
	go func() {
		defer close(msgs)
		for m := range b.MessageBatch.Messages() {
			msgs <- deafMsg{m}
		}
	}()
	return msgs
}

func (m deafMsg) DoubleAck(ctx context.Context) error {
	if meta, _ := m.Metadata(); meta.NumDelivered == 1 {
		return nats.ErrTimeout
	}
	return m.Msg.DoubleAck(ctx)
}

func TestFailedAckDoesNotRerunTheHandler(t *testing.T) {
	slow(t)
	r := newRig(t, jetstream.ConsumerConfig{AckWait: 500 * time.Millisecond})
	r.publish(3)
	var results atomic.Int32
	sub := natsretry.Consume(deafConsumer{r.consumer}, quickly, options{}, r.handle).Subscribe(t.Context(), func(result) { results.Add(1) })
	r.awaitAll()
	sub.Cancel()
	<-sub.Done()
	assert.Len(t, r.All(), 3)
	assert.EqualValues(t, 3, results.Load())
}
