package natsretry

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
)

const (
	watchInterval = 2 * time.Second
	// nakTime is many times what a server needs for one Nak.
	nakTime = 200 * time.Microsecond
)

// queue is one subscription's link to JetStream.
type queue struct {
	fresh *link
}

func source(c jetstream.Consumer, opts retry.EachOptions[jetstream.Msg]) consumer.Source[jetstream.Msg] {
	return consumer.FromQueue(func(ctx context.Context) (consumer.Queue[jetstream.Msg], error) {
		q := &queue{fresh: &link{consumer: c, hasDeadLetter: opts.DeadLetter != nil}}
		if err := q.fresh.inspect(ctx); err != nil {
			return consumer.Queue[jetstream.Msg]{}, err
		}
		return q.adapter(), nil
	})
}

func (q *queue) adapter() consumer.Queue[jetstream.Msg] {
	return consumer.Queue[jetstream.Msg]{
		ID:        func(msg jetstream.Msg) string { return received(msg).id() },
		Name:      func(msg jetstream.Msg) string { return received(msg).name() },
		Size:      func(msg jetstream.Msg) int { return len(msg.Data()) },
		Receive:   newPuller(q.fresh).receive,
		Ack:       acknowledge,
		HandBack:  q.handBack,
		KeepAlive: q.keepAlive,
		Lease:     q.fresh.ackWait,
		Deliveries: func(msg jetstream.Msg) (count, limit int) {
			return int(received(msg).delivery.NumDelivered), max(q.fresh.config().MaxDeliver, 0)
		},
		Watch: q.watch,
	}
}

// acknowledge waits for the server's answer: a plain Ack succeeds with the server down.
func acknowledge(ctx context.Context, msg jetstream.Msg) error {
	if received(msg).link.replaced.Load() {
		return retry.Permanent(errReplaced)
	}
	err := msg.DoubleAck(ctx)
	switch {
	case errors.Is(err, jetstream.ErrMsgAlreadyAckd):
		return nil
	case errors.Is(err, nats.ErrConnectionClosed):
		return retry.Permanent(closed(err))
	}
	return err
}

// keepAlive sends nothing to a server that is away. It would pile up in the
// connection's buffer, and crowd out what the program itself publishes.
func (q *queue) keepAlive(ctx context.Context, held []jetstream.Msg) error {
	if err := q.fresh.reach(ctx); err != nil {
		return err
	}
	return tellEach(held, jetstream.Msg.InProgress)
}

// handBack returns when the server has the Naks, so that the process may exit, and
// has had time to act on them. Until it has, the next pull would get newer messages
// first. The client offers no confirmed Nak, so that time is an ample estimate.
func (q *queue) handBack(ctx context.Context, held []jetstream.Msg) error {
	start := time.Now()
	if err := tellEach(held, jetstream.Msg.Nak); err != nil {
		return err
	}
	if _, err := within(ctx, q.fresh.consumer.Info); err != nil {
		return err
	}
	pause(ctx, min(4*time.Since(start)+time.Duration(len(held))*nakTime, time.Second))
	return nil
}

// tellEach sends the server a word on each message that still belongs to its consumer.
func tellEach(held []jetstream.Msg, send func(jetstream.Msg) error) error {
	for _, msg := range held {
		if received(msg).link.replaced.Load() {
			continue
		}
		if err := send(msg); err != nil && !errors.Is(err, jetstream.ErrMsgAlreadyAckd) {
			return err
		}
	}
	return nil
}

// watch returns the error that cannot heal, once there is one. The server tells
// only a waiting pull that its consumer was deleted, so watch has to ask.
func (q *queue) watch(ctx context.Context) error {
	for pause(ctx, watchInterval) {
		if err := q.fresh.inspect(ctx); err != nil {
			return err
		}
	}
	return nil
}
