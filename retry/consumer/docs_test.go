package consumer_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
)

const lease = 30 * time.Second

func Source(client *Client) consumer.Source[Message] {
	return consumer.FromQueue(func(context.Context) (consumer.Queue[Message], error) { return queueOf(client), nil })
}

func queueOf(client *Client) consumer.Queue[Message] {
	hideFor := func(d time.Duration) func(context.Context, []Message) error {
		return func(ctx context.Context, messages []Message) (err error) {
			for ten := range slices.Chunk(messages, 10) {
				err = errors.Join(err, client.Hide(ctx, ten, d))
			}
			return err
		}
	}
	return consumer.Queue[Message]{
		ID:   func(m Message) string { return m.ID },
		Size: func(m Message) int { return len(m.Body) },
		Receive: func(ctx context.Context, room consumer.Room, deliver func(Message)) error {
			messages, err := client.Receive(ctx, min(room.Messages, 10), lease)
			for _, m := range messages {
				deliver(m)
			}
			return err
		},
		Ack:       func(ctx context.Context, m Message) error { return client.Delete(ctx, m.Receipt) },
		Lease:     func() time.Duration { return lease },
		KeepAlive: hideFor(lease),
		HandBack:  hideFor(0),
	}
}

func TestAdapter(t *testing.T) {
	consumertest.CheckAdapterInMemory(t, func(*testing.T) consumertest.Adapter[Message] {
		client := new(Client)
		return consumertest.Adapter[Message]{
			Consume: consumertest.ConsumerOf(Source(client)),
			Publish: client.Send,
			Payload: func(m Message) string { return m.Body },
			Lease:   lease,
		}
	})
}
