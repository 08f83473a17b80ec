package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/rebound-go/rebound/retry"
)

// maxRepeats is how often a finished message may come again, and have its ack go
// unanswered, before that is taken for a refusal.
const maxRepeats = 3

var errAcksMissed = errors.New("the broker delivers it, but keeps missing its acknowledgement; check the permissions")

// acknowledge tells the broker that d is finished, and calls then once it has
// answered or has been given up on.
func (q *queue[M]) acknowledge(d *delivery[M], then func()) {
	q.keeper.Acknowledge(&d.loan.Lease, func(err error) {
		switch {
		case err == nil:
		case !errors.Is(err, retry.ErrExhausted) && !errors.Is(err, context.DeadlineExceeded):
			q.s.end(fmt.Errorf("acknowledging %s: %w", d.Name(), err))
			return
		case d.loan.repeats >= maxRepeats:
			q.s.end(fmt.Errorf("%s is finished, and %w: %w", d.Name(), errAcksMissed, err))
			return
		}
		then()
		if !q.keeper.Acking() && q.behindAcks != nil {
			q.behindAcks()
		} else if q.watching {
			q.s.wake()
		}
	})
}

// afterAcks calls f when no ack is under way. The first call counts.
func (q *queue[M]) afterAcks(f func()) {
	if q.behindAcks != nil {
		return
	}
	q.behindAcks = f
	if !q.keeper.Acking() {
		f()
	}
}

// settle makes one more try for every finished message that is not acknowledged.
func (q *queue[M]) settle() {
	q.mu.Lock()
	defer q.mu.Unlock()
	all := slices.DeleteFunc(slices.Collect(q.held.All()), func(d *delivery[M]) bool { return !d.finished.Load() })
	for _, id := range slices.Sorted(maps.Keys(q.unconfirmed)) {
		all = append(all, q.unconfirmed[id])
	}
	for _, try := range q.keeper.LastTries(leasesOf(all...)) {
		q.s.background.Go(func(context.Context) error { return try(context.WithoutCancel(q.s.background.ctx)) }, func(error) {})
	}
}

// Settled says, from inside Park or DeadLetter, that the call has also dealt with the original
// message, as one that moves a row does. If it then returns nil, the message gets no Ack.
// Settled does nothing on a [Log], or with any other context.
func Settled(ctx context.Context) {
	if settled, ok := ctx.Value(settledKey{}).(*atomic.Bool); ok {
		settled.Store(true)
	}
}

type settledKey struct{}

// store makes a call of Park or DeadLetter. On a queue, that gets the latest delivery.
func (d *delivery[M]) store(ctx context.Context, call func(context.Context, M) error) (err error) {
	s, settled := d.session, new(atomic.Bool)
	ctx = context.WithValue(s.troubles.In(ctx), settledKey{}, settled)
	if d.loan == nil {
		err = call(ctx, d.message.Copy(&s.traits.Copier))
	} else {
		err = s.queue.keeper.Store(&d.loan.Lease, func(m M) error {
			if settled.Store(false); s.traits.Clone != nil {
				m = s.traits.Clone(m)
			}
			return call(ctx, m)
		})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", d.Name(), err)
	}
	if d.loan != nil && settled.Load() {
		d.loan.Settle()
	}
	return nil
}
