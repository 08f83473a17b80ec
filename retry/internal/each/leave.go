package each

import (
	"math"
	"time"
)

// never is later than any time.
const never time.Duration = math.MaxInt64

// awaited is what a paused item waits for.
type awaited uint8

const (
	itsBackoff awaited = iota
	aService           // one that may be down: a breaker holds the item, or one inside its handler refused it
	aTurn              // from a limiter, or a token from a budget
)

// wait is what decides whether a paused item leaves the process.
type wait struct {
	awaits awaited
	ends   time.Duration // when it is over, unless a guard ends it sooner
	sure   time.Duration // how long it was sure to last, as it began
	// own says that the guard is from PolicyFor. What it holds up is then one lane, and not
	// all of the source.
	own        bool
	urgent     bool          // that guard is an open breaker, or the item waits for evidence and holds up its key
	laneDue    time.Duration // when that guard will have held the lane for ParkAfter
	parkableAt time.Duration // before a stop, the item is not parked sooner; it may be never
}

// outlook is the dispatcher's side of that.
type outlook struct {
	now, parkAfter time.Duration
	atLimit        bool // the source is
	stopping       bool
	graceEnds      time.Duration
	canLeave       bool // there is Parking, or a broker to have the item back
}

// leavesAt returns when the item is to be parked or, after a stop, sent away in any manner.
func (w wait) leavesAt(o outlook) time.Duration {
	switch {
	case o.stopping:
		return w.leavesAfterStop(o)
	case (w.own || w.awaits == itsBackoff) && w.sure >= o.parkAfter:
		return max(o.now, w.parkableAt)
	case w.own && (w.urgent || o.atLimit):
		return max(w.laneDue, w.parkableAt)
	}
	return never
}

func (w wait) leavesAfterStop(o outlook) time.Duration {
	switch {
	case w.awaits == aService:
		return o.now
	case !o.canLeave:
		return never
	case w.awaits == aTurn:
		return o.graceEnds
	case w.ends > o.graceEnds:
		return o.now
	}
	return never
}
