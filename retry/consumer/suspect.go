package consumer

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
)

const (
	// suspectFrom is the delivery from which a message may be what killed the process.
	suspectFrom = 3
	// fewSpares is how many deliveries are left to a message that is near the limit:
	// one to run alone, one to be dead-lettered, and one in reserve.
	fewSpares = 3
	// quietTime is how long no handler must have run for a suspect to start beside
	// messages that wait.
	quietTime = 10 * time.Millisecond
	// startTime is how long others are held up for a suspect that does not start,
	// because its key or a breaker holds it.
	startTime = time.Second
	// noiseTime is how long suspects wait for quiet, which retries may never give.
	noiseTime = 10 * time.Second
	// stallTime is how long others are held up to save their deliveries. There must be
	// an end to that: they may be another tenant's, or the evidence that a breaker needs.
	stallTime = 10 * time.Minute
)

// guard finds the message that kills the process. A crash costs every held message
// a delivery, so while a suspect runs, as little else as possible is held.
type guard[M any] struct {
	running atomic.Int64                // messages in the handler
	entered atomic.Pointer[delivery[M]] // the last suspect that reached it

	// Touched only on the subscription's queue.
	alone       *delivery[M] // the suspect that Each has, until it proves harmless
	aloneSince  time.Duration
	quiet       bool  // no handler was running at the last look
	startedThen int64 // the attempts that had started by then
	quietSince  time.Duration
	noisy       period // of suspects that find no quiet
	nearLimit   int    // messages near the limit that Each has
	stall       period // from the first of those, until the suspects are through
	handingBack bool
	timer       *engine.Timer
}

// period is a time that may not have begun.
type period struct {
	begun bool
	since time.Duration
}

func (p *period) begin() {
	if !p.begun {
		*p = period{true, sched.Now()}
	}
}

func (p *period) hasLasted(d time.Duration) bool { return p.begun && sched.Now()-p.since >= d }

// stalls reports whether nothing is to be received. What came behind a message near the
// limit may be as near, and would spend a delivery on waiting for its key or a breaker.
func (g *guard[M]) stalls() bool { return g.nearLimit > 0 && !g.stall.hasLasted(stallTime) }

// countDeliveries marks a suspect, and condemns one that is near the limit. It
// reports whether the next message should be received alone.
func (q *queue[M]) countDeliveries(d *delivery[M]) (singly bool, _ error) {
	d.lease.spare = math.MaxInt
	if q.Deliveries == nil {
		return false, nil
	}
	count, limit := q.Deliveries(d.lease.latest)
	if limit <= 0 {
		return false, nil
	}
	d.lease.spare, d.lease.suspect = limit-count, count >= suspectFrom
	if limit < MinDeliveries || count < 1 {
		return false, fault.Misuse(fmt.Sprintf("consumer: the Queue reports delivery %d of %d, but the count starts at 1, and a limit must be at least %d", count, limit, MinDeliveries))
	}
	if d.lease.suspect && d.lease.spare <= 1 && d.unfit == nil {
		d.unfit = fmt.Errorf("%w: this is delivery %d of %d", ErrDeliveries, count, limit)
	}
	return count > 1, nil
}

// mayRun reports whether Each may have the front of the backlog, which it may change. If
// that is a suspect, it is then the one that runs alone. The caller holds the lock.
func (q *queue[M]) mayRun() bool {
	g := &q.guard
	if g.alone != nil || g.handingBack {
		return false
	}
	if q.backlog.Front().lease.suspect {
		if slices.ContainsFunc(q.receivers, (*receiver[M]).busy) {
			return false
		}
		q.chooseFront()
	}
	d := q.backlog.Front()
	if !d.lease.suspect {
		g.noisy.begun, g.stall.begun = false, g.nearLimit > 0
		return true
	}
	if d.unfit == nil && (len(q.surplus()) > 0 || !q.hasWaitedForQuiet()) {
		return false
	}
	g.alone, g.aloneSince, g.quiet = d, sched.Now(), false
	if d.lease.spare <= fewSpares {
		d.lease.nearLimit = true
		g.nearLimit++
		g.stall.begin()
	}
	return true
}

func (q *queue[M]) hasWaitedForQuiet() bool {
	noisy := &q.guard.noisy
	if q.isQuiet() {
		noisy.begun = false
		return true
	}
	noisy.begin()
	return noisy.hasLasted(noiseTime)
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

// isolate makes way for a suspect: it ends the calls of Receive, hands back what
// came behind the suspect, and has the feed look again soon.
func (q *queue[M]) isolate(suspectIsNext bool) {
	g := &q.guard
	receiving := false
	for _, r := range q.receivers {
		if r.busy() {
			receiving = true
			r.call.Stop()
		}
	}
	switch {
	case receiving || g.handingBack:
	case g.alone == nil && suspectIsNext:
		q.shed()
		g.timer.Set(quietTime)
	case g.alone != nil && !q.staysAlone():
		q.cleared(g.alone)
	default:
		g.timer.Set(startTime)
	}
}

// staysAlone reports whether others must go on waiting for the suspect that Each has.
func (q *queue[M]) staysAlone() bool {
	g, breaker := &q.guard, q.s.breaker
	switch waited := sched.Now() - g.aloneSince; {
	case waited >= stallTime:
		return false
	case waited < startTime || g.entered.Load() == g.alone || g.alone.unfit != nil:
		return true
	case breaker != nil && breaker.IsOpen():
		return !q.probing // The next one could not run either, but as a probe.
	}
	return q.s.borrower.Runnable() > 0 // It may only be waiting for a limiter.
}

// shed hands back the surplus.
func (q *queue[M]) shed() {
	var messages []M
	q.mu.Lock()
	for _, d := range q.surplus() {
		messages = append(messages, d.lease.latest)
		q.forget(d)
		d.lease.from.singly = true
	}
	q.setBacklog(slices.DeleteFunc(q.backlogged(), func(d *delivery[M]) bool { return !d.place.Linked() }))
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
