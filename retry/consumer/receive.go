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

// receiver makes the calls of a Receive.
type receiver[M any] struct {
	activity string
	parked   bool
	receive  func(context.Context, Room, func(M)) error
	most     int // calls at once, if that is more than one
	calls    []*engine.Scope
	asked    int // the messages that those may bring
	// singly says that its next message may well be a suspect, as it is after a
	// redelivery. It is guarded by the queue's lock.
	singly bool
}

func (r *receiver[M]) busy() bool { return len(r.calls) > 0 }

func (r *receiver[M]) hasSpareCall() bool { return len(r.calls) < max(r.most, 1) }

// regulate calls each idle Receive, if there is room. It runs whenever the feed has
// nothing more for the stage.
func (q *queue[M]) regulate() {
	s := q.s
	q.mu.Lock()
	room := Room{Messages: s.limits.MaxPending - len(q.byID), Bytes: s.limits.MaxBytes - q.bytes}
	backlog := q.backlog.Len()
	suspectIsNext := backlog > 0 && q.backlog.Front().loan.Suspect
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
	case !slices.ContainsFunc(q.receivers, (*receiver[M]).hasSpareCall):
		return
	case full && q.probing && backlog == 0:
		room = Room{Messages: 1, Bytes: s.limits.MaxBytes}
	case full:
		return
	default:
		room.Messages = min(room.Messages, s.stage.Appetite()-backlog)
	}
	q.watching = q.callAll(room) && !full
}

// callAll starts the calls that there is room for, and reports whether more room would start another.
func (q *queue[M]) callAll(room Room) (wantsRoom bool) {
	for _, r := range q.receivers {
		for r.hasSpareCall() {
			if !q.call(r, room) {
				wantsRoom = true
				break
			}
		}
	}
	return wantsRoom
}

// call starts a call of Receive, and reports whether there was room. One that is to run beside
// others must have room for a whole batch.
func (q *queue[M]) call(r *receiver[M], room Room) bool {
	s := q.s
	room = Room{Messages: min(room.Messages-r.asked, q.BatchSize), Bytes: max(room.Bytes/max(r.most, 1), 1)}
	q.mu.Lock()
	singly := r.singly
	q.mu.Unlock()
	if room.Messages <= 0 || r.busy() && (singly || room.Messages < q.BatchSize) {
		return false
	}
	if singly {
		room.Messages = 1
	}
	call := s.feed.Child()
	r.calls, r.asked = append(r.calls, call), r.asked+room.Messages
	call.Go(func(ctx context.Context) error {
		return retry.Run(s.troubles.In(ctx), patience, func(ctx context.Context) error {
			err := r.receive(ctx, room, func(m M) {
				s.troubles.Report(r.activity, nil)
				q.deliver(r, m)
			})
			if ctx.Err() == nil {
				s.troubles.Report(r.activity, err)
			}
			return err
		})
	}, func(err error) {
		cutOff := call.Stopped()
		call.Stop()
		r.calls, r.asked = slices.DeleteFunc(r.calls, func(other *engine.Scope) bool { return other == call }), r.asked-room.Messages
		if err != nil && !cutOff {
			s.end(err)
			return
		}
		q.keeper.ForgetFailure()
		s.wake()
	}).EvenIfStopped()
	return true
}
