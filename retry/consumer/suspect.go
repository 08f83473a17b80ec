package consumer

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/sched"
)

const (
	// suspectFrom is the delivery from which a message may be what killed the process.
	suspectFrom = 3
	// sparesToHandBack is how many deliveries a message must have left to be handed
	// back: one to run alone, one to be dead-lettered, and one in reserve.
	sparesToHandBack = 3
	// quietTime is how long no handler must have run for a suspect to start beside
	// messages that wait.
	quietTime = 10 * time.Millisecond
	// startTime is how long others are held up for a suspect that does not start,
	// because its key or a breaker holds it.
	startTime = time.Second
)

// guard finds the message that kills the process. A crash costs every held message
// a delivery, so while a suspect runs, as little else as possible is held.
type guard[M any] struct {
	running atomic.Int64                // messages in the handler
	entered atomic.Pointer[delivery[M]] // the last suspect that reached it

	// singly says that the next message may well be a suspect, as it is after a
	// redelivery. It is guarded by the queue's lock.
	singly bool

	// Touched only on the subscription's queue.
	alone       *delivery[M] // the suspect that Each has, until it proves harmless
	aloneSince  time.Duration
	quiet       bool  // no handler was running at the last look
	startedThen int64 // the attempts that had started by then
	quietSince  time.Duration
	handingBack bool
	timer       *engine.Timer
}

// countDeliveries marks a suspect, and condemns one that is near the limit. It
// reports whether the next message should be received alone.
func (q *queue[M]) countDeliveries(d *delivery[M]) (singly bool) {
	d.lease.spare = sparesToHandBack
	if q.Deliveries == nil {
		return false
	}
	count, limit := q.Deliveries(d.message)
	if limit <= 0 {
		return false
	}
	d.lease.spare, d.lease.suspect = limit-count, count >= suspectFrom
	if d.lease.suspect && d.lease.spare <= 1 && d.unfit == nil {
		d.unfit = fmt.Errorf("%w: this is delivery %d of %d", ErrDeliveries, count, limit)
	}
	return count > 1
}

// mayRun reports whether Each may have d, the front of the backlog. If d is a
// suspect, it is then the one that runs alone. The caller holds the lock.
func (q *queue[M]) mayRun(d *delivery[M]) bool {
	g := &q.guard
	switch {
	case g.alone != nil || g.handingBack:
		return false
	case !d.lease.suspect:
		return true
	case slices.ContainsFunc(q.receivers, (*receiver[M]).busy) || q.canShed() || !q.isQuiet():
		return false
	}
	g.alone, g.aloneSince, g.quiet = d, sched.Now(), false
	return true
}

// isQuiet reports whether all that Each has is waiting. An attempt is not seen until
// it reaches the handler, so that must hold for a little while.
func (q *queue[M]) isQuiet() bool {
	if q.lent == 0 {
		return true
	}
	g, now, started := &q.guard, sched.Now(), q.pace.started.Load()
	quiet := g.running.Load() == 0 && q.acking == 0
	if !g.quiet || started != g.startedThen {
		g.quietSince = now
	}
	g.quiet, g.startedThen = quiet, started
	return quiet && now-g.quietSince >= quietTime
}

// canShed reports whether a message behind the front of the backlog can be handed back.
func (q *queue[M]) canShed() bool {
	if q.HandBack == nil || q.backlog.Len() < 2 {
		return false
	}
	found := false
	for i := range q.backlog.Len() {
		d := q.backlog.Pop()
		q.backlog.Push(d)
		found = found || i > 0 && sheddable(d)
	}
	return found
}

func sheddable[M any](d *delivery[M]) bool {
	return d.lease.spare >= sparesToHandBack && !d.finished.Load()
}

// isolate makes way for a suspect: it ends the calls of Receive, hands back what
// came behind the suspect, and has the feed look again soon.
func (q *queue[M]) isolate() {
	g := &q.guard
	receiving := false
	for _, r := range q.receivers {
		if r.busy() {
			receiving = true
			r.call.Stop()
		}
	}
	switch waited := sched.Now() - g.aloneSince; {
	case receiving || g.handingBack:
	case g.alone == nil:
		q.shed()
		g.timer.Set(quietTime)
	case g.entered.Load() == g.alone || g.alone.unfit != nil && q.lent == 1:
	case waited < startTime:
		g.timer.Set(startTime - waited)
	case q.s.borrower.Runnable() > 0:
		g.timer.Set(startTime) // It may only be waiting for a limiter.
	default:
		q.cleared(g.alone)
	}
}

// shed hands back what it can of the backlog behind its front.
func (q *queue[M]) shed() {
	var messages []M
	q.mu.Lock()
	for i := range q.backlog.Len() {
		d := q.backlog.Pop()
		if i == 0 || q.HandBack == nil || !sheddable(d) {
			q.backlog.Push(d)
			continue
		}
		messages = append(messages, d.lease.latest)
		q.forget(d)
		q.guard.singly = true
	}
	q.mu.Unlock()
	if len(messages) == 0 {
		return
	}
	q.guard.handingBack = true
	q.s.work.Go(func(context.Context) error {
		q.renewing <- struct{}{}
		defer func() { <-q.renewing }()
		q.handBack(context.WithoutCancel(q.s.lasting), messages)
		return nil
	}, func(error) {
		q.guard.handingBack = false
		q.s.wake()
	})
}

// cleared lets others run again, if d is the suspect that ran alone.
func (q *queue[M]) cleared(d *delivery[M]) {
	if q.guard.alone == d {
		q.guard.alone = nil
		q.guard.entered.Store(nil)
		q.s.wake()
	}
}
