package retry

import (
	"context"
	"time"

	"github.com/rebound-go/rebound/internal/sched"
)

// Progress is how far an item had got when it was parked. Its count, its backoff and
// [Policy.WithMaxElapsed] go on from there, in whichever process gets it.
type Progress struct {
	Attempts int           // those that count toward MaxRetries
	Since    time.Time     // the first failure; zero if there has been none
	Due      time.Time     // the next attempt
	Previous time.Duration // what the backoff returned last
}

// Parking keeps items outside the process through their long waits. The brokers'
// packages each have one, called ParkIn.
type Parking[T any] interface {
	// Park returns nil once the item is stored, to come back through the source when it
	// is due. One that comes back early still does not run before then: Each holds
	// it, and a consumer parks it again if ParkAfter or more of its wait is left.
	Park(ctx context.Context, item T, p Progress) error
	// Progress returns what was stored with the item, or the zero Progress for a fresh one.
	Progress(item T) Progress
}

// maxOutageParking is the longest that a breaker's items are parked for at a time.
const maxOutageParking = time.Hour

func (s *series) progress(delay time.Duration) Progress {
	now := time.Now().Round(0) // Only the wall clock means anything to another process.
	p := Progress{Attempts: int(s.charged), Due: now.Add(delay), Previous: s.previous}
	if s.failed {
		p.Since = now.Add(-s.elapsed())
	}
	return p
}

func (s *series) restore(p Progress) {
	s.attempts = count(min(max(p.Attempts, 0), 1<<30))
	s.charged, s.previous, s.delayed = s.attempts, max(p.Previous, 0), true
	s.failed = s.attempts > 0 || !p.Since.IsZero()
	if s.failed {
		s.since = sched.Now()
	}
	if !p.Since.IsZero() {
		s.since -= min(max(time.Since(p.Since), 0), forever/2)
	}
}

// unpark takes up an item's progress, and reports whether the item is due.
func (it *item[T, R]) unpark(p Progress) (due bool) {
	x := it.more()
	x.accepted, x.wasParked = sched.Now(), p != Progress{}
	if !x.wasParked {
		return true
	}
	it.series.restore(p)
	if it.series.failed {
		x.tally.move(waitingState)
	}
	delay := time.Until(p.Due)
	if delay > 0 {
		x.early = true
		it.rest(step{do: wait, delay: delay})
	}
	return delay <= 0
}

// park stores an item that was resting. If that fails, the item goes back to its rest.
func (it *item[T, R]) park(now time.Duration) {
	d, x := it.dispatcher, it.extras
	var delay time.Duration
	switch {
	case x.step.do == wait:
		delay = max(x.until-now, 0)
	case x.step.inTurn:
		delay = it.series.passes.heldAtLeast
	case !d.stopping:
		// The longer an outage has lasted, the less often its items come back to look.
		delay = max(d.ParkAfter, min((now-it.series.passes.heldSince)/4, maxOutageParking))
	}
	progress, atStop := it.series.progress(delay), d.stopping
	it.lineUp(&d.parkers, func(ctx context.Context) error { return d.Parking.Park(ctx, it.input, progress) }, func(err error, _ bool) {
		d.noteParking(contained(err))
		if err == nil {
			x.tally.park()
			it.leave()
			return
		}
		now := sched.Now()
		x.parkFrom, x.lastTry = now+d.ParkAfter, atStop || d.parkers.refusal != nil
		it.setParkFailed(true)
		again := x.step
		if again.delay = max(x.until-now, 0); again.do == hold {
			again.delay = 0 // It has given up its place with the guards, and must ask again.
		}
		it.rest(again)
	})
}

func (it *item[T, R]) setParkFailed(failed bool) {
	switch x := it.extras; {
	case x.parkFailed == failed:
	case failed:
		it.dispatcher.watch.countUnparked(+1)
	default:
		it.dispatcher.watch.countUnparked(-1)
	}
	it.extras.parkFailed = failed
}

// maxParkFailures is how many calls of Park may fail in a row during a consumer's stop. Each
// may take seconds if the broker is away, so the other items are then just handed back.
const maxParkFailures = 3

func (d *dispatcher[T, R]) noteParking(err error) {
	d.watch.setParkingErr(err)
	d.parkFailures++
	if err == nil || !d.stopping {
		d.parkFailures = 0
	}
	if d.parkFailures == maxParkFailures && d.lender != nil {
		d.parkers.refusal = err
	}
}
