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

// queueOf is an adapter with no batches, groups, counts or void deliveries.
func queueOf(client *Client) consumer.Queue[Message] {
	hideFor := func(d time.Duration) func(context.Context, []Message) error {
		return func(ctx context.Context, messages []Message) (all error) {
			for ten := range slices.Chunk(messages, 10) {
				_, err := client.Hide(ctx, ten, d)
				all = errors.Join(all, err)
			}
			return all
		}
	}
	return consumer.Queue[Message]{
		ID: func(m Message) string { return m.ID },
		Receive: func(ctx context.Context, room consumer.Room, deliver func(Message)) error {
			messages, err := client.Receive(ctx, min(room.Messages, 10), lease)
			for _, m := range messages {
				deliver(m)
			}
			return err
		},
		Ack: func(ctx context.Context, m Message) error {
			failed, err := client.Delete(ctx, []Message{m})
			return errors.Join(err, failed[0])
		},
		Lease:     func() time.Duration { return lease },
		KeepAlive: hideFor(lease),
		HandBack:  hideFor(0),
	}
}

func plainSource(client *Client) consumer.Source[Message] {
	return consumer.FromQueue(func(context.Context) (consumer.Queue[Message], error) { return queueOf(client), nil })
}

func TestPlainAdapterPassesWithNoHook(t *testing.T) {
	consumertest.CheckAdapterInMemory(t, func(*testing.T) consumertest.Adapter[Message] {
		client := new(Client)
		return consumertest.Adapter[Message]{
			Consume: consumertest.ConsumerOf(plainSource(client)), Publish: client.Send, Payload: func(m Message) string { return m.Body }, Lease: lease,
		}
	})
}
