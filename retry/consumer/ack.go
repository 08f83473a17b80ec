package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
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

// acks are the acknowledgements that are under way.
type acks struct {
	underWay int
	round    *ackRound
	then     func() // to call when none is
}

// ackRound is the context of the first tries of all acks that begin close together.
// A timer for each would cost as much as the ack itself.
type ackRound struct {
	ctx   context.Context
	scope *engine.Scope
	began time.Duration
	acks  int
}

func (q *queue[M]) joinRound() *ackRound {
	now := sched.Now()
	if q.acks.round == nil || q.acks.round.acks == 0 || now-q.acks.round.began > ackTime/10 {
		scope := q.s.work.Child()
		ctx, cancel := scope.Scheduler().WithTimeout(q.s.troubles.in(scope.Context()), ackTime)
		scope.OnStop(cancel)
		q.acks.round = &ackRound{ctx: ctx, scope: scope, began: now}
	}
	q.acks.round.acks++
	return q.acks.round
}

func (r *ackRound) leave() {
	r.acks--
	if r.acks == 0 {
		r.scope.Stop()
	}
}

// acknowledge tells the broker that d is finished, and calls then once it has
// answered or has been given up on.
func (q *queue[M]) acknowledge(d *delivery[M], then func()) {
	s, round := q.s, q.joinRound()
	q.acks.underWay++
	s.work.Go(func(ctx context.Context) error {
		err := q.ack(round.ctx, d)
		if err == nil {
			return nil
		}
		return retry.Run(s.troubles.in(ctx), ackPolicy, func(ctx context.Context) error {
			if retry.AttemptFrom(ctx).Number == 1 {
				return err
			}
			return q.ack(ctx, d)
		})
	}, func(err error) {
		round.leave()
		q.acks.underWay--
		switch {
		case err == nil:
		case !errors.Is(err, retry.ErrExhausted) && !errors.Is(err, context.DeadlineExceeded):
			s.end(fmt.Errorf("acknowledging %s: %w", d.Name(), err))
			return
		case d.lease.repeats >= maxRepeats:
			s.end(fmt.Errorf("%s is finished, and %w: %w", d.Name(), errAcksMissed, err))
			return
		}
		then()
		if q.acks.underWay == 0 && q.acks.then != nil {
			q.acks.then()
		} else if q.watching {
			s.wake()
		}
	})
}

func (q *queue[M]) ack(ctx context.Context, d *delivery[M]) error {
	q.mu.Lock()
	latest := d.lease.latest
	q.mu.Unlock()
	err := q.Ack(ctx, latest)
	if err == nil || !errors.Is(ctx.Err(), context.Canceled) {
		q.s.troubles.report(acking, err)
	}
	if err == nil {
		q.mu.Lock()
		d.lease.acked = true
		q.mu.Unlock()
	}
	return err
}

// afterAcks calls f when no ack is under way. The first call counts.
func (q *queue[M]) afterAcks(f func()) {
	if q.acks.then != nil {
		return
	}
	q.acks.then = f
	if q.acks.underWay == 0 {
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
			ctx := context.WithoutCancel(q.s.background.ctx)
			ctx, cancel := sched.From(ctx).WithTimeout(ctx, ackTime)
			defer cancel()
			return q.ack(ctx, d)
		}, func(error) {})
	}
}
