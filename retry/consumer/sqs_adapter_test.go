package consumer_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/testutil"
)

type sqsOptions = retry.EachOptions[Message]

// join starts a member, and returns a function that cancels it and waits.
func join(t *testing.T, h *testutil.Harness, src consumer.Source[Message], p retry.Policy, opts sqsOptions, handle func(context.Context, Message) error) (leave func()) {
	sub, _ := subscribe(h.Context(), consumer.Consume(src, p, opts, func(ctx context.Context, m Message) (int, error) { return 0, handle(ctx, m) }))
	return func() {
		sub.Cancel()
		require.ErrorIs(t, end(sub), context.Canceled)
	}
}

func refuse(context.Context, Message) error { return errService }

func TestSQSAcknowledgesInBatches(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		client := &Client{Latency: 100 * time.Millisecond}
		client.sendTo("", numbers(500)...)
		leave := join(t, h, Source(client), hourly, sqsOptions{Workers: 200}, func(context.Context, Message) error { return nil })
		h.Advance(time.Second) // One Receive at a time would take five.
		leave()
		assert.Zero(t, client.left())
		assert.Less(t, client.requests, 130, "50 receives and 50 acks, and the polls of an empty queue")
	})
}

func TestSQSGroupsKeepTheirOrder(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		client := &Client{Latency: 10 * time.Millisecond, MaxReceives: 20}
		groups := map[string]*journal[string]{}
		for _, group := range numbers(8) {
			groups[group] = new(journal[string])
			client.sendTo(group, numbers(50)...)
		}
		start := func() func() {
			return join(t, h, Source(client), every(300*time.Millisecond), sqsOptions{Workers: 50}, func(ctx context.Context, m Message) error {
				n, _ := strconv.Atoi(m.Body)
				if work(ctx, time.Duration(50-n)*time.Millisecond); n%7 == 0 && retry.AttemptFrom(ctx).Number == 1 {
					return errService
				}
				groups[m.Group].add(m.Body)
				return nil
			})
		}
		defer start()()
		leave := start()
		h.Advance(time.Second)
		leave()
		require.NotZero(t, client.left())
		h.Advance(time.Minute)
		for group, handled := range groups {
			assert.Equal(t, numbers(50), handled.all(), "group %s", group)
		}
	})
}

func TestSQSRenewalsKeepUp(t *testing.T) {
	// In turn, the renewals would take 10 s at the first latency, and more than a lease at the second.
	for _, latency := range []time.Duration{100 * time.Millisecond, 400 * time.Millisecond} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			client := &Client{Latency: latency}
			client.sendTo("", numbers(1000)...)
			leave := join(t, h, Source(client), hourly, sqsOptions{Workers: 200}, refuse)
			h.Advance(10 * lease)
			leave()
			assert.Equal(t, 1000, client.receives)
		})
	}
}

func TestSQSLostReceiptCancelsItsHandlerAlone(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		client := new(Client)
		client.sendTo("", numbers(10)...)
		var cancelled journal[string]
		defer join(t, h, Source(client), hourly, sqsOptions{Workers: 10, MaxPending: 10}, func(ctx context.Context, m Message) error {
			<-ctx.Done()
			cancelled.add(m.Body)
			return ctx.Err()
		})()
		h.Advance(time.Second)
		client.locked(func() { client.lent["4"].visible = time.Now() })
		taken, err := client.Receive(h.Context(), 10, time.Hour)
		require.NoError(t, err)
		require.Len(t, taken, 1)

		h.Advance(3 * lease)
		assert.Equal(t, []string{taken[0].Body}, cancelled.all())
		assert.Equal(t, 11, client.receives)
	})
}

func TestSQSAckThatIsRefusedRunsNothingAgain(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		client := &Client{Latency: 10 * time.Millisecond}
		client.sendTo("", numbers(10)...)
		var handled journal[string]
		defer join(t, h, Source(client), hourly, sqsOptions{Workers: 10, MaxPending: 10}, func(ctx context.Context, m Message) error {
			handled.add(m.Body)
			work(ctx, 2*time.Second)
			return nil
		})()
		h.Advance(time.Second)
		client.locked(func() { client.lent["4"].visible = time.Now() })
		h.Advance(time.Minute)
		assert.ElementsMatch(t, numbers(10), handled.all())
		assert.Greater(t, client.receives, 10, "it came again")
		assert.Zero(t, client.left())
	})
}

// One message kills the process each time, until it is dead-lettered or the queue moves it away.
func TestSQSRestartsSpareTheReceivesOfHealthyMessages(t *testing.T) {
	run := func(source func(*Client) consumer.Source[Message]) (handled, letters, redriven []string) {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			client := &Client{Latency: 10 * time.Millisecond, MaxReceives: consumer.MinDeliveries}
			client.sendTo("", "killer")
			client.sendTo("", numbers(20)...)
			var succeeded, stored journal[string]
			opts := sqsOptions{Workers: 30, DeadLetter: func(_ context.Context, m Message, _ error) error {
				stored.add(m.Body)
				return nil
			}}
			for client.left() > 0 {
				require.Less(t, h.Elapsed(), time.Hour)
				killed := make(chan struct{})
				leave := join(t, h, source(client), hourly, opts, func(ctx context.Context, m Message) error {
					if m.Body == "killer" {
						work(ctx, time.Second)
						client.SetDown(true)
						close(killed)
						<-ctx.Done()
					} else if pause(ctx, 2*time.Second) == nil {
						succeeded.add(m.Body)
					}
					return ctx.Err()
				})
				select {
				case <-killed:
				case <-time.After(5 * time.Minute):
				}
				leave()
				client.SetDown(false)
				h.Advance(lease)
			}
			handled, letters, redriven = succeeded.all(), stored.all(), client.redriven
		})
		return handled, letters, redriven
	}
	handled, letters, redriven := run(Source)
	assert.ElementsMatch(t, numbers(20), handled)
	assert.Equal(t, []string{"killer"}, letters)
	assert.Empty(t, redriven)

	_, _, redriven = run(plainSource)
	assert.Len(t, redriven, 21, "without the counts")
}

func TestSQSEndStrandsNothingOnItsWay(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		client := &Client{Latency: 100 * time.Millisecond}
		client.sendTo("", "on its way")
		leave := join(t, h, Source(client), hourly, sqsOptions{}, refuse)
		h.Advance(75 * time.Millisecond)
		leave()
		require.Equal(t, 1, client.receives)
		visible, err := client.Receive(h.Context(), 10, lease)
		require.NoError(t, err)
		assert.Len(t, visible, 1)
	})
}
