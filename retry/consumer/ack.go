package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry"
)

const (
	acking  = "acknowledge"
	ackTime = 2 * time.Second
	// maxRepeats is how often a finished message may come again, and have its ack go
	// unanswered, before that is taken for a refusal.
	maxRepeats = 3
)

// ackPolicy outlasts an election. Past that, a redelivery is acknowledged instead.
var ackPolicy = retry.Forever().WithAttemptTimeout(ackTime).WithMaxElapsed(5 * time.Second)

// acknowledge tells the broker that d is finished, and calls then once it has
// answered or has been given up on.
func (q *queue[M]) acknowledge(d *delivery[M], then func()) {
	s := q.s
	d.finished.Store(true)
	q.acking++
	s.work.Go(func(ctx context.Context) error {
		return retry.Run(s.troubles.in(ctx), ackPolicy, func(ctx context.Context) error { return q.ack(ctx, d) })
	}, func(err error) {
		q.acking--
		switch {
		case err == nil:
		case !errors.Is(err, retry.ErrExhausted) && !errors.Is(err, context.DeadlineExceeded):
			s.end(fmt.Errorf("acknowledging %s: %w", s.Name(d), err))
			return
		case d.lease.repeats >= maxRepeats:
			s.end(fmt.Errorf("%s is finished, and %w: %w", s.Name(d), errAcksMissed, err))
			return
		}
		then()
		if q.acking == 0 && q.acked != nil {
			q.acked()
		}
	})
}

func (q *queue[M]) ack(ctx context.Context, d *delivery[M]) error {
	q.mu.Lock()
	latest := d.lease.latest
	q.mu.Unlock()
	err := q.Ack(ctx, latest)
	if !errors.Is(ctx.Err(), context.Canceled) {
		q.s.troubles.report(acking, err)
	}
	if err == nil {
		q.mu.Lock()
		d.lease.acked = true
		q.mu.Unlock()
	}
	return err
}

// afterAcks calls f when no ack is under way.
func (q *queue[M]) afterAcks(f func()) {
	q.acked = f
	if q.acking == 0 {
		f()
	}
}

// settle makes one more try for every finished message that is not acknowledged.
func (q *queue[M]) settle() {
	q.mu.Lock()
	defer q.mu.Unlock()
	all := slices.Collect(q.held.All())
	for _, id := range slices.Sorted(maps.Keys(q.unconfirmed)) {
		all = append(all, q.unconfirmed[id])
	}
	for _, d := range all {
		if !d.finished.Load() || d.lease.acked {
			continue
		}
		q.s.background.Go(func(context.Context) error {
			ctx := context.WithoutCancel(q.s.lasting)
			ctx, cancel := sched.From(ctx).WithTimeout(ctx, ackTime)
			defer cancel()
			return q.ack(ctx, d)
		}, func(error) {})
	}
}
