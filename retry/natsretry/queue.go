package natsretry

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
)

const watchInterval = 2 * time.Second

// queue is one subscription's link to JetStream.
type queue struct {
	fresh *link
	due   []*link // for parked messages, as lot.open gives them; nil without ParkIn

	puller *puller // of fresh messages
	ending atomic.Bool
}

func source(c jetstream.Consumer, hasDeadLetter bool, parks retry.Parking[jetstream.Msg]) consumer.Source[jetstream.Msg] {
	return consumer.FromQueue(func(ctx context.Context) (consumer.Queue[jetstream.Msg], error) {
		q := &queue{fresh: &link{consumer: c, hasDeadLetter: hasDeadLetter}}
		err := q.fresh.inspect(ctx)
		if p, ok := parks.(*parking); ok && err == nil {
			err = q.openLot(ctx, p)
		}
		if err != nil {
			return consumer.Queue[jetstream.Msg]{}, err
		}
		q.puller = newPuller(q.fresh)
		return q.adapter(), nil
	})
}

func (q *queue) openLot(ctx context.Context, p *parking) error {
	lot, err := newLot(p, q.fresh)
	if err != nil {
		return err
	}
	readers, err := lot.open(ctx)
	if err != nil {
		return err
	}
	q.fresh.lot = lot
	for _, reader := range readers {
		due := &link{consumer: reader, hasDeadLetter: q.fresh.hasDeadLetter, lot: lot, readsLot: true}
		if err := due.inspect(ctx); err != nil {
			return err
		}
		q.due = append(q.due, due)
	}
	return nil
}

func (q *queue) adapter() consumer.Queue[jetstream.Msg] {
	adapter := consumer.Queue[jetstream.Msg]{
		ID:         func(msg jetstream.Msg) string { return received(msg).id() },
		Name:       func(msg jetstream.Msg) string { return received(msg).name() },
		Size:       func(msg jetstream.Msg) int { return len(msg.Data()) },
		Check:      func(msg jetstream.Msg) error { return received(msg).damage() },
		Clone:      copyOf,
		Receive:    q.puller.receive,
		Ack:        acknowledge,
		HandBack:   q.handBack,
		KeepAlive:  q.keepAlive,
		Lease:      q.lease,
		Deliveries: q.deliveries,
		Full:       q.full,
		Watch:      q.watch,
	}
	if q.due != nil {
		adapter.ReceiveParked = inTurn(q.due)
		adapter.Close = func(context.Context) error {
			q.fresh.lot.closed.Store(true)
			return nil
		}
	}
	return adapter
}

// inTurn receives from each link in turn. It passes over all but the first when they had
// no messages at the last look.
func inTurn(links []*link) func(context.Context, consumer.Room, func(jetstream.Msg)) error {
	var pullers []*puller
	for _, l := range links {
		pullers = append(pullers, newPuller(l))
	}
	turn := 0
	return func(ctx context.Context, room consumer.Room, deliver func(jetstream.Msg)) error {
		turn = (turn + 1) % len(pullers)
		if info := pullers[turn].info.Load(); info.NumPending == 0 && info.NumAckPending == 0 {
			turn = 0
		}
		return pullers[turn].receive(ctx, room, deliver)
	}
}

func (q *queue) lease() time.Duration {
	shortest := q.fresh.ackWait()
	for _, due := range q.due {
		shortest = min(shortest, due.ackWait())
	}
	return shortest
}

// full is as of the last look at the consumer.
func (q *queue) full() bool {
	info := q.fresh.info.Load()
	return info.NumPending > 0 && info.Config.MaxAckPending > 0 && info.NumAckPending >= info.Config.MaxAckPending
}

// deliveries guards a parked message by the limit of the consumer that it came from,
// unless the one that delivers it now has its own.
func (q *queue) deliveries(msg jetstream.Msg) (count, limit int) {
	m := received(msg)
	return int(m.delivery.NumDelivered), cmp.Or(max(m.link.config().MaxDeliver, 0), max(q.fresh.config().MaxDeliver, 0))
}

// acknowledge waits for the server's answer: a plain Ack succeeds with the server down.
func acknowledge(ctx context.Context, msg jetstream.Msg) error {
	if err := received(msg).link.gone(); err != nil {
		return retry.Permanent(err)
	}
	err := msg.DoubleAck(ctx)
	switch {
	case errors.Is(err, jetstream.ErrMsgAlreadyAckd):
		return nil
	case errors.Is(err, nats.ErrConnectionClosed):
		return retry.Permanent(closed(err))
	}
	return explain("acknowledging", err)
}

// keepAlive sends nothing to a server that is away. It would pile up in the
// connection's buffer, and crowd out what the program itself publishes.
func (q *queue) keepAlive(ctx context.Context, held []jetstream.Msg) error {
	if err := q.fresh.reach(ctx); err != nil {
		return err
	}
	return explain("keeping messages alive", tellEach(held, jetstream.Msg.InProgress))
}

// tellEach sends the server a word on each message that still belongs to its consumer.
func tellEach(held []jetstream.Msg, send func(jetstream.Msg) error) error {
	for _, msg := range held {
		if received(msg).link.gone() != nil {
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
	defer q.ending.Store(true)
	if lot := q.fresh.lot; lot != nil {
		var sweeping sync.WaitGroup
		defer sweeping.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		sweeping.Go(func() { lot.sweep(ctx) })
	}
	for pause(ctx, watchInterval) {
		if err := q.inspect(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (q *queue) inspect(ctx context.Context) error {
	lot := q.fresh.lot
	if err := q.fresh.inspect(ctx); err != nil || lot == nil {
		return err
	}
	for _, due := range q.due {
		if err := due.inspect(ctx); err != nil {
			return explain("parking in "+lot.stream, err)
		}
	}
	return lot.inspect(ctx)
}
