package each

import (
	"time"

	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// pause is the latest time that an item was Head, Held or Waiting.
type pause[T, R any] struct {
	wait
	hold          guard.Hold // its By is nil for a backoff
	unlessAtLimit fifo.Link[*item[T, R]]
}

// Wait implements series.Driver.
func (it *item[T, R]) Wait(delay time.Duration, outage bool) {
	w := wait{awaits: itsBackoff, ends: sched.Now() + min(delay, guard.Forever), sure: delay}
	if outage {
		w.awaits = aService
	}
	it.become(Waiting)
	it.pause(w, guard.Hold{})
}

// Hold implements series.Driver.
func (it *item[T, R]) Hold(h guard.Hold) {
	d, now := it.dispatcher, sched.Now()
	w := wait{awaits: aTurn, ends: never, sure: h.AtLeast, own: d.opts.Park != nil && h.For != guard.Room && !d.lanes.usual.guards.Has(h.By)}
	if h.AtMost < guard.Forever {
		w.ends = now + h.AtMost
	}
	it.more().pause.hold.For = h.For // A half keeps the item only while it waits for a token.
	if h.For.InLine() {
		it.become(Head)
		it.lane.setHead(it)
	} else {
		it.become(Held)
	}
	if h.For <= guard.Proof {
		w.awaits, w.laneDue = aService, h.Since+d.opts.ParkAfter
		w.urgent = h.For == guard.Service || it.Situation().HoldsUpKey
	} else if w.own {
		w.laneDue = now + d.opts.ParkAfter - it.lane.beginHold(h, now)
	}
	if h.Known && now-h.Since >= hangTime {
		it.warnOfWait(now - h.Since)
	}
	it.pause(w, h)
}

func (it *item[T, R]) pause(w wait, h guard.Hold) {
	p := &it.more().pause
	p.wait, p.hold, p.unlessAtLimit.Value = w, h, it
	it.dispatcher.paused.all.Push(&it.place)
	it.review()
}

// endPause is a part of become.
func (it *item[T, R]) endPause() {
	p := &it.extras.pause
	p.unlessAtLimit.Remove()
	if p.own && p.awaits == aTurn {
		it.lane.pace.endHold(sched.Now())
	}
}

// review sends a paused item away or on, if it is time, and otherwise sets its timer.
func (it *item[T, R]) review() {
	if !it.state.pauses() {
		return
	}
	d, p, now := it.dispatcher, &it.extras.pause, sched.Now()
	p.parkableAt = it.parkableAt()
	leavesAt := p.leavesAt(outlook{
		now: now, parkAfter: d.opts.ParkAfter, atLimit: d.supply.HoldsBack(),
		stopping: d.stop.begun, graceEnds: d.stop.graceEnds, canLeave: it.canLeave(),
	})
	switch next := min(p.ends, leavesAt); {
	case leavesAt <= now:
		it.sendAway(now)
		return
	case p.ends <= now:
		it.resume()
		return
	case next != never:
		it.setTimer(next - now)
	}
	if p.own && !p.urgent && !d.supply.HoldsBack() && !p.unlessAtLimit.Linked() {
		d.paused.unlessAtLimit.Push(&p.unlessAtLimit)
	}
}

// setTimer has a paused item reviewed, and has one that is Ready give up for WithMaxElapsed.
func (it *item[T, R]) setTimer(d time.Duration) {
	x := it.more()
	if x.timer == nil {
		x.timer = it.scope.NewTimer(func() {
			if it.state == Ready {
				it.series.Refuse(guard.Exhausted)
			} else {
				it.review()
			}
			it.dispatcher.dispatch()
		})
	}
	x.timer.Set(d)
}

// Wake implements guard.Waker, on any goroutine.
func (it *item[T, R]) Wake() {
	it.scope.Send(func() {
		if it.state != Head && it.state != Held {
			return
		}
		d := it.dispatcher
		it.resume()
		if d.handler.Size > 1 {
			d.dispatchSoon()
		} else {
			d.dispatch()
		}
	})
}

// resume ends a pause, and has the item ask for its next attempt.
func (it *item[T, R]) resume() {
	switch x := it.extras; {
	case it.state == Head:
		if it.dispatcher.workers.idle == 0 {
			it.series.Permits().StepAside()
		}
		it.lineUp(frontQueue)
	case x.parking.early:
		x.parking.early = false
		it.takeKey(&x.parking.order)
	default:
		it.lineUp(retryQueue)
	}
}

// canLeave reports whether a stop has somewhere to put the item.
func (it *item[T, R]) canLeave() bool { return it.dispatcher.opts.Name != nil || it.canPark() }

// sendAway ends a pause that is not to be seen through in this process.
func (it *item[T, R]) sendAway(now time.Duration) {
	it.series.Permits().Withdraw()
	if it.canPark() {
		it.park(now)
	} else {
		it.abandon()
	}
}

// leaveLate sends away an item that is Ready after a stop's grace, and reports whether it could.
// One that has not failed has nothing to park, and only a broker can have it back.
func (it *item[T, R]) leaveLate() bool {
	switch failed := it.series.HasFailed(); {
	case failed && it.canLeave():
		it.Wait(0, false)
	case !failed && it.dispatcher.opts.Name != nil:
		it.abandon()
	default:
		return false
	}
	return true
}

// abandon leaves an unfinished item to its broker, or else gives it up.
func (it *item[T, R]) abandon() {
	d := it.dispatcher
	if it.key != nil {
		it.key.abandoned = true // The items behind it go the same way, or they would pass it.
	}
	if d.opts.Name != nil {
		it.become(Left)
		it.leave()
		return
	}
	if d.opts.DeadLetter == nil {
		d.stop.dropped++
	}
	it.series.Refuse(guard.Open)
}
