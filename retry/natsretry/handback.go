package natsretry

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry/consumer"
)

const (
	// nakTime is many times what a server needs for one Nak.
	nakTime = 200 * time.Microsecond
	// maxRecallBytes limits what is fetched only to be handed back in order.
	maxRecallBytes = 64 << 20
)

// handBack returns when the server has the Naks, so that the process may exit, and
// has had time to act on them. Until it has, the next pull would get newer messages
// first. The client offers no confirmed Nak, so that time is an ample estimate.
func (q *queue) handBack(ctx context.Context, held []jetstream.Msg) error {
	if q.ending.Load() {
		held = slices.Concat(held, q.puller.recall(ctx, held))
		slices.SortStableFunc(held, func(a, b jetstream.Msg) int {
			return cmp.Compare(received(a).delivery.Sequence.Stream, received(b).delivery.Sequence.Stream)
		})
	}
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

// recall fetches the messages that still wait for their redelivery. The server
// redelivers in the order of the Naks, so held would otherwise go behind them. That
// costs them a delivery, so it is not done once half of a limit has been used.
func (p *puller) recall(ctx context.Context, held []jetstream.Msg) (more []jetstream.Msg) {
	if limit := p.config().MaxDeliver; p.count <= 1 || limit > 0 && 2*int(p.count) >= limit {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, err := p.consumer.Info(ctx)
	if err != nil {
		return nil
	}
	others := info.NumAckPending
	for _, msg := range held {
		if received(msg).link == p.link {
			others--
		}
	}
	// Other members may hold those, so the pulls start small, and end at a first delivery.
	for bytes := 0; len(more) < others && p.count > 1 && bytes < maxRecallBytes && ctx.Err() == nil; {
		before := len(more)
		p.backlog = min(others-before, before+1)
		err := p.pull(ctx, consumer.Room{Messages: math.MaxInt, Bytes: maxRecallBytes}, func(msg jetstream.Msg) {
			more, bytes = append(more, msg), bytes+len(msg.Data())
		})
		if err != nil || len(more) == before {
			break
		}
	}
	return more
}
