package consumer_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

const lease = 30 * time.Second

func Source(client *Client) consumer.Source[Message] {
	return consumer.FromQueue(func(context.Context) (consumer.Queue[Message], error) {
		return consumer.Queue[Message]{
			ID:         func(m Message) string { return m.ID },
			Size:       func(m Message) int { return len(m.Body) },
			Key:        func(m Message) string { return m.Group },
			Deliveries: func(m Message) (int, int) { return m.Receives, client.MaxReceives },
			BatchSize:  10,
			Receivers:  20,
			Receive: func(ctx context.Context, room consumer.Room, deliver func(Message)) error {
				// The poll is short. To cancel it would strand the messages that are on their way.
				messages, err := client.Receive(context.WithoutCancel(ctx), room.Messages, lease)
				for _, m := range messages {
					deliver(m)
				}
				return err
			},
			AckBatch:  func(ctx context.Context, ms []Message) error { return answer(client.Delete(ctx, ms)) },
			KeepAlive: func(ctx context.Context, ms []Message) error { return answer(client.Hide(ctx, ms, lease)) },
			HandBack:  func(ctx context.Context, ms []Message) error { return answer(client.Hide(ctx, ms, 0)) },
			Lease:     func() time.Duration { return lease },
		}, nil
	})
}

func answer(failed map[int]error, err error) error {
	if len(failed) == 0 {
		return err
	}
	for i := range failed {
		if errors.Is(failed[i], ErrReceipt) {
			failed[i] = consumer.ErrVoid
		}
	}
	return retry.BatchError(failed)
}

func TestAdapter(t *testing.T) {
	consumertest.CheckAdapterInMemory(t, func(*testing.T) consumertest.Adapter[Message] {
		client := new(Client)
		return consumertest.Adapter[Message]{
			Consume:         consumertest.ConsumerOf(Source(client)),
			Publish:         client.Send,
			Payload:         func(m Message) string { return m.Body },
			Lease:           lease,
			SetDown:         client.SetDown,
			Revoke:          client.EndLeases,
			LimitDeliveries: func(n int) { client.MaxReceives = n },
		}
	})
}

func TestConsumeAsDocumented(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		type Order = message
		broker := consumertest.NewLog[string](consumertest.LogOptions{})
		broker.Publish("", "poison")
		source, shutdown, charge := broker.Source(), make(chan struct{}), fail
		ping := func(context.Context) error { return nil }

		policy := retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{Check: ping}))
		results := consumer.Consume(source, policy, retry.EachOptions[Order]{
			Workers:    8,
			DeadLetter: broker.DeadLetter,
			Stop:       shutdown,
		}, charge)

		subscribe(h.Context(), results)
		h.Advance(time.Second)
		assert.Len(t, broker.DeadLetters(), 1, "with a check, poison needs no other traffic")
	})
}

func TestOutageAndCrash(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		type Order = consumertest.Message[int]
		broker := consumertest.NewQueue[int](consumertest.QueueOptions{})
		for amount := range 100 {
			broker.Publish("", amount)
		}
		ping := func(context.Context) error {
			if h.Elapsed() < 10*time.Minute {
				return errors.New("the bank is down")
			}
			return nil
		}
		charge := func(ctx context.Context, _ Order) (string, error) { return "charged", ping(ctx) }
		start := func(ctx context.Context) {
			policy := retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{Check: ping}))
			opts := retry.EachOptions[Order]{Workers: 8, DeadLetter: broker.DeadLetter}
			consumer.Consume(broker.Source(), policy, opts, charge).Subscribe(ctx, func(retry.Result[Order, string]) {})
		}

		ctx, crash := consumertest.WithCrash(h.Context())
		start(ctx)
		h.Advance(5 * time.Minute)
		crash()
		start(h.Context())
		h.Advance(6 * time.Minute)

		assert.Empty(t, broker.Unfinished())
		assert.Empty(t, broker.DeadLetters())
	})
}
