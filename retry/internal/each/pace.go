package each

import (
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// pace is how fast a lane gets through its own limiter and budget. It has the lane's parked
// items come back about as fast, so that few are parked twice.
type pace struct {
	hold    guard.Hold    // the latest
	holding int           // the items that are held now
	since   time.Duration // when that last changed
	heldFor time.Duration // how long any was held, up to then
	starts  int           // of attempts, from the first hold on
	booked  time.Duration // when the next item to be parked is due, at the earliest
	timer   *engine.Timer // drops a lane that is empty by then
}

// guessLimit is how far a measured pace is trusted, in multiples of the time that it was
// measured for.
const guessLimit = 4

func (p *pace) update(now time.Duration, change int) {
	if p.holding > 0 {
		p.heldFor += now - p.since
	}
	p.holding, p.since = p.holding+change, now
}

func (p *pace) endHold(now time.Duration) { p.update(now, -1) }

// book returns how long to park the lane's next item for, which is at least soonest.
func (p *pace) book(now, soonest time.Duration, batchSize int) time.Duration {
	p.update(now, 0)
	delay, spacing := max(p.booked-now, soonest), p.hold.Spacing/time.Duration(batchSize)
	if measured := p.heldFor / time.Duration(p.starts+1); measured > 2*spacing {
		spacing = measured
		if delay > soonest+guessLimit*p.heldFor {
			delay = soonest
		}
	}
	p.booked = now + min(delay+spacing, guard.Forever/2)
	return delay
}

// beginHold returns how long the lane has been held so far.
func (l *lane[T, R]) beginHold(h guard.Hold, now time.Duration) time.Duration {
	if l.pace == nil {
		l.pace = &pace{booked: now, timer: l.lanes.dispatcher.work.NewTimer(l.dropIfIdle)}
	}
	l.pace.hold = h
	l.pace.update(now, +1)
	return l.pace.heldFor
}

func (l *lane[T, R]) noteStart() {
	if l.pace != nil {
		l.pace.starts++
	}
}

// awaitsParked reports whether an empty lane must be kept for items that are to come back.
func (l *lane[T, R]) awaitsParked() bool {
	if l.pace == nil {
		return false
	}
	left := l.pace.booked - sched.Now()
	if left > 0 {
		l.pace.timer.Set(left)
	} else {
		l.pace.timer.Stop()
	}
	return left > 0
}
