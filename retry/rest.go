package retry

import (
	"time"

	"github.com/rebound-go/rebound/internal/sched"
)

// rest is an item's wait or hold. What may end it early is decided here: parking,
// and a stop.
type rest struct {
	resting bool
	step    step
	until   time.Duration
	early   bool // it came back from parking before it was due, and has yet to take its key

	accepted   time.Duration // set if there is Parking
	wasParked  bool
	parkFrom   time.Duration // after a failure, parking is not tried before then
	parkFailed bool
	lastTry    bool // parking has failed since the stop
}

func (it *item[T, R]) rest(st step) {
	x := it.more()
	x.resting, x.step, x.until = true, st, sched.Now()+min(st.delay, forever)
	it.place.Remove()
	it.dispatcher.resting.Push(&it.place)
	it.review()
}

func (it *item[T, R]) stopResting() {
	x := it.extras
	if x.resting {
		x.resting = false
		it.place.Remove()
	}
	if x.timer != nil {
		x.timer.Stop()
	}
}

// review sends a resting item away if it should go now, and otherwise sets its timer.
func (it *item[T, R]) review() {
	x, now := it.extras, sched.Now()
	if !x.resting {
		return
	}
	leaveAt := it.leaveAt(now)
	switch {
	case leaveAt <= now:
		it.sendAway(now)
	case x.until <= now:
		it.resume()
	case x.step.do == wait || x.step.delay < forever || leaveAt < x.until:
		it.setTimer(min(x.until, leaveAt) - now)
	}
}

// leaveAt returns when a resting item should be parked, handed back or given ErrOpen.
func (it *item[T, R]) leaveAt(now time.Duration) time.Duration {
	d, x := it.dispatcher, it.extras
	never, waits := now+forever+1, x.step.do == wait
	switch {
	case d.stopping && x.step.outage:
		return now
	case d.stopping && it.canLeave():
		if waits && x.until > d.stopBy {
			return now
		} else if !waits {
			return d.stopBy
		}
	case d.stopping || d.Parking == nil:
	case x.half != nil && x.wasParked:
		// Parking dissolves a half. Done every time, it would never find the bad item.
	case x.step.inTurn:
		if it.series.passes.heldAtLeast >= d.ParkAfter && !x.parkFailed && it.hasOwn(limiterPlace) {
			return now
		}
	case waits && !x.step.outage && !x.parkFailed:
		// A broker may send an item back early, to be parked for the rest of its wait.
		if x.step.delay >= d.ParkAfter && (!x.early || d.lender != nil) {
			return now
		}
	case !waits && x.step.outage && it.hasOwn(breakerPlace):
		// One that has been parked before, or that holds up a key, goes as soon as the
		// outage is that old.
		held := it.series.passes.heldSince
		if !x.wasParked && it.key == nil {
			held = max(held, x.accepted)
		}
		if x.parkFailed {
			return max(held+d.ParkAfter, x.parkFrom)
		}
		return held + d.ParkAfter
	}
	return never
}

// canLeave reports whether a stop has somewhere to put the item.
func (it *item[T, R]) canLeave() bool {
	d := it.dispatcher
	return d.lender != nil || d.Parking != nil && !it.more().lastTry
}

// hasOwn reports whether the guard in that place came from PolicyFor. What it holds up
// is then one tenant, and not all of the source.
func (it *item[T, R]) hasOwn(place int) bool {
	return it.series.rules.guards[place] != it.dispatcher.rules.guards[place]
}

// sendAway ends a rest that is not to be seen through in this process.
func (it *item[T, R]) sendAway(now time.Duration) {
	d, x := it.dispatcher, it.extras
	it.leaveLines()
	it.series.passes.withdraw()
	if d.Parking != nil && !x.lastTry {
		it.park(now)
		return
	}
	if it.key != nil {
		it.key.abandoned = true // The items behind it go the same way, or they would pass it.
	}
	it.abandon()
}

// abandon leaves an unfinished item to its broker, or else gives it up.
func (it *item[T, R]) abandon() {
	if it.dispatcher.lender != nil {
		it.leave()
		return
	}
	if it.dispatcher.DeadLetter == nil {
		it.dispatcher.dropped++
	}
	it.follow(it.series.refuse(ErrOpen))
}

// wake implements waker.
func (it *item[T, R]) wake() {
	it.scope.Send(func() {
		d := it.dispatcher
		if x := it.extras; x == nil || !x.resting || x.step.do != hold {
			return
		}
		it.resume()
		if d.batchSize > 1 {
			d.dispatchSoon()
		} else {
			d.dispatch()
		}
	})
}

// resume ends a rest, and has the item ask for its next attempt.
func (it *item[T, R]) resume() {
	d, x := it.dispatcher, it.extras
	it.stopResting()
	switch {
	case it.line != nil:
		if d.idle == 0 {
			it.series.passes.stepAside()
		}
		it.line.unblock()
		it.limitQueuing()
	case x.early:
		x.early = false
		it.takeKey()
	case x.step.do == hold:
		it.queueIn(retryQueue, true)
	default:
		it.queueIn(retryQueue, false)
	}
}
