package consumer_test

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"
)

// Client is a queue in the manner of SQS, for the adapter that the manual shows. No request
// takes more than ten messages, and each has an answer of its own. A receipt acts only until
// its lease ends. A group gives nothing more while any of its messages is hidden.
type Client struct {
	// MaxReceives is the redrive limit, or 0. A message that has used it up is moved away.
	MaxReceives int
	// Latency is the length of a request, which acts half way through.
	Latency time.Duration

	mu       sync.Mutex
	down     bool
	queue    list.List          // of *stored
	lent     map[string]*stored // by the latest receipt
	sent     int
	receives int // of messages
	requests int
	redriven []string // bodies
}

// Message is one delivery.
type Message struct {
	ID, Receipt, Group, Body string
	Receives                 int
}

type stored struct {
	Message
	place   *list.Element
	visible time.Time
}

// ErrReceipt is the answer for a message whose lease has ended.
var ErrReceipt = errors.New("the receipt is not valid")

var errUnreachable = errors.New("the queue cannot be reached")

func (c *Client) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// Send stores a message that has no group.
func (c *Client) Send(body string) error {
	c.sendTo("", body)
	return nil
}

func (c *Client) sendTo(group string, bodies ...string) {
	c.locked(func() {
		for _, body := range bodies {
			c.sent++
			m := &stored{Message: Message{ID: strconv.Itoa(c.sent), Group: group, Body: body}}
			m.place = c.queue.PushBack(m)
		}
	})
}

// SetDown has every request fail, or work again.
func (c *Client) SetDown(down bool) { c.locked(func() { c.down = down }) }

// EndLeases makes every message visible.
func (c *Client) EndLeases() {
	c.locked(func() {
		for _, m := range c.lent {
			m.visible = time.Now()
		}
	})
}

// left counts the messages that are neither deleted nor moved away.
func (c *Client) left() (n int) {
	c.locked(func() { n = c.queue.Len() })
	return n
}

func pause(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err()
}

// request has serve act under the lock, again and again until it is done. If ctx ends after
// that, the answer is lost.
func (c *Client) request(ctx context.Context, messages int, serve func() (done bool)) error {
	if messages < 1 || messages > 10 {
		return fmt.Errorf("a request cannot be for %d messages", messages)
	}
	c.locked(func() { c.requests++ })
	for wait, done, down := c.Latency/2, false, false; !done; wait = 100 * time.Millisecond {
		if err := pause(ctx, wait); err != nil {
			return err
		}
		c.locked(func() { down, done = c.down, !c.down && serve() })
		if down {
			return errUnreachable
		}
	}
	return pause(ctx, c.Latency/2)
}

// Receive waits up to a second for messages, and hides them from others for a time.
func (c *Client) Receive(ctx context.Context, most int, hide time.Duration) (messages []Message, _ error) {
	deadline := time.Now().Add(time.Second)
	err := c.request(ctx, most, func() bool {
		messages = c.take(most, hide)
		return len(messages) > 0 || !time.Now().Before(deadline)
	})
	if err != nil {
		return nil, err
	}
	return messages, nil
}

func (c *Client) take(most int, hide time.Duration) (messages []Message) {
	if c.lent == nil {
		c.lent = map[string]*stored{}
	}
	now, busy := time.Now(), map[string]bool{}
	for _, m := range c.lent {
		if m.Group != "" && m.visible.After(now) {
			busy[m.Group] = true
		}
	}
	for place := c.queue.Front(); place != nil && len(messages) < most; {
		m := place.Value.(*stored)
		place = place.Next()
		switch {
		case m.visible.After(now) || busy[m.Group]:
		case c.MaxReceives > 0 && m.Receives == c.MaxReceives:
			c.redriven = append(c.redriven, m.Body)
			c.remove(m)
		default:
			delete(c.lent, m.Receipt)
			c.receives++
			m.Receives++
			m.Receipt, m.visible = strconv.Itoa(c.receives), now.Add(hide)
			c.lent[m.Receipt], messages = m, append(messages, m.Message)
		}
	}
	return messages
}

func (c *Client) remove(m *stored) {
	c.queue.Remove(m.place)
	delete(c.lent, m.Receipt)
}

// Delete removes messages. failed has those that it could not, by their index.
func (c *Client) Delete(ctx context.Context, messages []Message) (failed map[int]error, _ error) {
	return c.change(ctx, messages, c.remove)
}

// Hide changes how long messages stay hidden, counted from now. It answers as Delete does.
func (c *Client) Hide(ctx context.Context, messages []Message, d time.Duration) (failed map[int]error, _ error) {
	return c.change(ctx, messages, func(m *stored) { m.visible = time.Now().Add(d) })
}

func (c *Client) change(ctx context.Context, messages []Message, apply func(*stored)) (map[int]error, error) {
	failed := map[int]error{}
	err := c.request(ctx, len(messages), func() bool {
		for i, given := range messages {
			if m := c.lent[given.Receipt]; m != nil && m.visible.After(time.Now()) {
				apply(m)
			} else {
				failed[i] = ErrReceipt
			}
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	return failed, nil
}
