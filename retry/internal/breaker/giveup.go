package breaker

import (
	"cmp"
	"time"

	"github.com/rebound-go/rebound/retry/internal/guard"
)

// This file has the pure rules by which an item that may be healthy gives up.

const (
	day           = 24 * time.Hour
	usualPatience = 10 * time.Minute
	// quickPatience is how long one item may hold up its key, or the end of its source.
	quickPatience = 30 * time.Second

	// An item with a known error fails alone if other work has succeeded this often for
	// each item that is failing.
	successesToEach = 100
	// That many may never come once the source is full or has ended.
	successesWhenStuck = 5
)

// failsAlone reports whether other work has done well enough for an item with a known
// error to give up, given that it has evidence.
func (e *evidence) failsAlone(h *history, at guard.Situation) bool {
	needed := successesToEach
	switch {
	case at.Last:
		return true
	case at.Supply >= guard.AtLimit:
		needed = successesWhenStuck
	}
	return e.successes-h.successes >= uint64(needed*e.failing)
}

// mayQuitQuickly reports whether an item that lacks evidence is to wait only for quickPatience.
func (e *evidence) mayQuitQuickly(h *history, at guard.Situation) bool {
	inTheWay := at.Last || !h.known && (at.HoldsUpKey || at.Supply == guard.Ended)
	return inTheWay && e.starts == h.ownStarts && e.successes > e.atQuit
}

// patience returns how long work may fail, with no untried work starting, before it gives
// up without evidence.
func (o *Options) patience(h *history, circuit state) time.Duration {
	switch {
	case o.IsOutage != nil:
		return guard.Forever
	case o.Check != nil && circuit != open:
		return max(o.Patience, day)
	case h.known:
		return cmp.Or(o.Patience, day)
	}
	return cmp.Or(o.Patience, usualPatience)
}

// outlasts reports whether trouble has gone on for so long that a parked item must end.
func (o *Options) outlasts(trouble time.Duration) bool {
	return o.IsOutage == nil && trouble >= max(o.Patience, day)
}
