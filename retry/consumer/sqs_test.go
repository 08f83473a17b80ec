package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Client is a queue in the manner of SQS, for the adapter that the manual shows. Each
// delivery has a receipt of its own, only the latest receipt acts, and no request
// takes more than ten messages.
type Client struct {
	mu       sync.Mutex
	sent     int
	messages []*stored
}

// Message is one delivery.
type Message struct{ ID, Receipt, Body string }

type stored struct {
	Message
	deliveries int
	visible    time.Time
}

func (c *Client) Send(body string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sent++
	c.messages = append(c.messages, &stored{Message: Message{ID: fmt.Sprint(c.sent), Body: body}})
	return nil
}

// Receive waits for messages, and hides them from others for a time.
func (c *Client) Receive(ctx context.Context, most int, hide time.Duration) ([]Message, error) {
	if most > 10 {
		return nil, fmt.Errorf("asked for %d messages", most)
	}
	for ctx.Err() == nil {
		if messages := c.take(most, hide); len(messages) > 0 {
			return messages, nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil, ctx.Err()
}

func (c *Client) take(most int, hide time.Duration) (messages []Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.messages {
		if len(messages) < most && !m.visible.After(time.Now()) {
			m.deliveries++
			m.Receipt, m.visible = fmt.Sprint(m.ID, "/", m.deliveries), time.Now().Add(hide)
			messages = append(messages, m.Message)
		}
	}
	return messages
}

func (c *Client) Delete(_ context.Context, receipt string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.messages = slices.DeleteFunc(c.messages, func(m *stored) bool { return m.Receipt == receipt })
	return nil
}

// Hide changes how long messages stay hidden, counted from now.
func (c *Client) Hide(_ context.Context, messages []Message, d time.Duration) error {
	if len(messages) > 10 {
		return fmt.Errorf("given %d messages", len(messages))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.messages {
		if slices.Contains(messages, m.Message) {
			m.visible = time.Now().Add(d)
		}
	}
	return nil
}
