package each

import (
	"context"
	"time"

	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
	"github.com/rebound-go/rebound/retry/internal/monitor"
	"github.com/rebound-go/rebound/retry/internal/series"
)

const (
	// maxOutageParking is the longest that a breaker's items are parked for at a time.
	maxOutageParking = time.Hour
	// maxParkFailures is how many calls of Park may fail in a row during a consumer's stop. Each
	// may take seconds if the broker is away, so the other items are then just handed back.
	maxParkFailures = 3
)

// parkingRecord is what an item has had to do with parking.
type parkingRecord struct {
	isBack   bool          // it has come from there
	backAt   time.Duration // at this time
	early    bool          // before it was due, and it has yet to take its key
	order    Order         // in which it takes that
	withLane bool          // it is to be parked once it has its key
	failed   bool          // Park has, since its last attempt
	failedAt time.Duration
	hopeless bool // Park has failed since the stop
}

// unpark takes up the progress of an item that is back from parking.
func (it *item[T, R]) unpark(p series.Progress, order Order) {
	delay := it.series.Restore(p)
	it.more().parking = parkingRecord{isBack: true, backAt: sched.Now(), early: delay > 0, order: order}
	if it.series.HasFailed() {
		it.dispatcher.watch.Move(&it.entry, monitor.Waiting, false)
	}
	if delay > 0 {
		it.Wait(delay, false)
	} else {
		it.takeKey(&order)
	}
}

func (it *item[T, R]) canPark() bool {
	return it.dispatcher.opts.Park != nil && !it.more().parking.hopeless
}

// parkableAt returns from when a paused item may be parked, other than by a stop.
func (it *item[T, R]) parkableAt() time.Duration {
	d, x := it.dispatcher, it.extras
	switch r, p := &x.parking, &x.pause; {
	case d.opts.Park == nil:
		return never
	case r.isBack && x.half != nil:
		return never // Parking dissolves a half. Done every time, it would never find the bad item.
	case r.early && d.opts.Name == nil:
		return never // Only a broker sends an item back early, to be parked for the rest of its wait.
	case r.failed && p.awaits == itsBackoff:
		return never
	case r.failed:
		return r.failedAt + d.opts.ParkAfter
	case r.isBack && p.awaits == aTurn && p.sure < d.opts.ParkAfter && 2*it.lane.members < d.opts.MaxPending:
		return r.backAt + d.opts.ParkAfter // Its turn should be near.
	}
	return -never
}

// park stores an item that is paused.
func (it *item[T, R]) park(now time.Duration) {
	d, p := it.dispatcher, &it.extras.pause
	var delay time.Duration
	switch {
	case it.state == Waiting:
		delay = max(p.ends-now, 0)
	case d.stop.begun:
		delay = p.sure
	case p.awaits == aService:
		// The longer an outage has lasted, the less often its items come back to look.
		delay = max(d.opts.ParkAfter, min((now-p.hold.Since)/4, maxOutageParking))
	default:
		delay = it.lane.pace.book(now, max(p.sure, d.opts.ParkAfter), d.handler.Size)
		it.markFollowers()
	}
	it.store(delay)
}

// markFollowers has the items of the same lane that are behind this one's key be parked
// too, if the source is at a limit. Their guard holds them as it does this one.
func (it *item[T, R]) markFollowers() {
	if it.key == nil || !it.dispatcher.supply.HoldsBack() {
		return
	}
	for follower := range it.key.behind.All() {
		if follower.lane == it.lane {
			follower.more().parking.withLane = true
		}
	}
}

// goesWithItsLane reports whether an item that has just got its key is to be parked. It
// is not if the one before it could not be.
func (it *item[T, R]) goesWithItsLane() bool {
	d := it.dispatcher
	return it.extras != nil && it.extras.parking.withLane && !d.stop.begun && !d.opts.ParkingWatch.ParkingFails()
}

func (it *item[T, R]) parkWithLane() {
	pace := it.lane.pace
	it.extras.pause.hold = pace.hold
	it.store(pace.book(sched.Now(), max(pace.hold.AtLeast, it.dispatcher.opts.ParkAfter), it.dispatcher.handler.Size))
}

// store calls Park. If that fails, the item goes back to its pause.
func (it *item[T, R]) store(delay time.Duration) {
	d, x := it.dispatcher, it.extras
	progress, atStop := it.series.Save(delay), d.stop.begun
	it.callIn(&d.pools.parking, func(ctx context.Context) error { return d.opts.Park(ctx, it.input, progress) }, func(err error, _ bool) {
		d.noteParking(contained(err))
		if err == nil {
			d.watch.Move(&it.entry, monitor.Parked, false)
			it.become(Left)
			it.leave()
			return
		}
		x.parking.failedAt, x.parking.hopeless = sched.Now(), atStop || d.pools.parking.refusal != nil
		it.setParkFailed(true)
		it.pauseAgain()
	})
}

func (it *item[T, R]) pauseAgain() {
	p := &it.extras.pause
	if p.hold.By == nil {
		it.Wait(max(p.ends-sched.Now(), 0), p.awaits == aService)
		return
	}
	again := p.hold
	again.AtMost = 0 // It has given up its place with the guards, and must ask again.
	if again.For.InLine() {
		again.For = guard.Token // Nor is it first in its lane any more.
	}
	it.Hold(again)
}

func (it *item[T, R]) setParkFailed(failed bool) {
	switch r := &it.extras.parking; {
	case r.failed == failed:
	case failed:
		it.dispatcher.opts.ParkingWatch.CountUnparked(+1)
	default:
		it.dispatcher.opts.ParkingWatch.CountUnparked(-1)
	}
	it.extras.parking.failed = failed
}

func (d *Dispatcher[T, R]) noteParking(err error) {
	d.opts.ParkingWatch.SetParkingErr(err)
	d.stop.parkFailures++
	if err == nil || !d.stop.begun {
		d.stop.parkFailures = 0
	}
	if d.stop.parkFailures == maxParkFailures && d.opts.Name != nil {
		d.pools.parking.refusal = err
	}
}
