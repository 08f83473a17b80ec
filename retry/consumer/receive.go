package consumer

import (
	"context"
	"slices"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// patience is the policy toward a broker that is away.
var patience = retry.Forever().WithBackoff(backoff.Jitter(backoff.Exponential(100*time.Millisecond, 2*time.Second), 0.5))

// receiver makes one call of a Receive at a time.
type receiver[M any] struct {
	activity string
	parked   bool
	receive  func(context.Context, Room, func(M)) error
	call     *engine.Scope // nil between calls
	// singly says that its next message may well be a suspect, as it is after a
	// redelivery. It is guarded by the queue's lock.
	singly bool
}

func (r *receiver[M]) busy() bool { return r.call != nil }

// regulate calls each idle Receive, if there is room. It runs whenever the feed has
// nothing more for the stage.
func (q *queue[M]) regulate() {
	s := q.s
	q.mu.Lock()
	room := Room{Messages: s.limits.MaxPending - len(q.byID), Bytes: s.limits.MaxBytes - q.bytes}
	backlog := q.backlog.Len()
	suspectIsNext := backlog > 0 && q.backlog.Front().lease.Suspect
	q.mu.Unlock()

	isolating := suspectIsNext || q.Deliveries != nil && q.suspects.Bars(sched.Now())
	full := room.Messages <= 0 || room.Bytes <= 0
	supply := guard.Flowing
	if full || isolating || q.Full != nil && q.Full() {
		supply = guard.AtLimit
	}
	s.setSupply(backlog, supply)
	q.watching = isolating
	switch {
	case isolating:
		q.isolate(suspectIsNext)
		return
	case !slices.ContainsFunc(q.receivers, func(r *receiver[M]) bool { return !r.busy() }):
		return
	case full && q.probing && backlog == 0:
		room = Room{Messages: 1, Bytes: s.limits.MaxBytes}
	case full:
		return
	default:
		room.Messages = min(room.Messages, s.stage.Appetite()-backlog)
		q.watching = room.Messages <= 0
	}
	for _, r := range q.receivers {
		if room.Messages > 0 && !r.busy() {
			q.call(r, room)
		}
	}
}

func (q *queue[M]) call(r *receiver[M], room Room) {
	s := q.s
	q.mu.Lock()
	if r.singly {
		room.Messages = 1
	}
	q.mu.Unlock()
	r.call = s.feed.Child()
	r.call.Go(func(ctx context.Context) error {
		return retry.Run(s.troubles.in(ctx), patience, func(ctx context.Context) error {
			err := r.receive(ctx, room, func(m M) {
				s.troubles.report(r.activity, nil)
				q.deliver(r, m)
			})
			if ctx.Err() == nil {
				s.troubles.report(r.activity, err)
			}
			return err
		})
	}, func(err error) {
		cutOff := r.call.Stopped()
		r.call.Stop()
		r.call = nil
		if err != nil && !cutOff {
			s.end(err)
			return
		}
		if q.acks.underWay == 0 {
			s.troubles.report(acking, nil) // No later ack may come to say so.
		}
		s.wake()
	}).EvenIfStopped()
}
