// Package guard says what a guard is: something that many pieces of work share, and that
// has a say in their attempts. The breaker, the budget and the limiter are guards.
package guard

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/rebound-go/rebound/internal/sched"
)

// Forever is the length of a hold that only a wake can end. Adding it to a time cannot overflow.
const Forever time.Duration = 1 << 62

// Guard gives each piece of work a Permit. It may use spare again: that is nil, or one of its own
// that has left, and was never held.
type Guard interface {
	Join(w *Work, spare Permit) Permit
}

// Set is a policy's guards, each in its place. A place may be empty.
type Set [places]Guard

// The places in a Set, in the order in which the guards are asked. The limiter is last,
// because its turn must be followed by the attempt.
const (
	BreakerPlace = iota
	BudgetPlace
	LimiterPlace
	places
)

// Has reports whether g is one of the set.
func (s *Set) Has(g Guard) bool { return slices.Contains(s[:], g) }

// Permit is one piece of work's standing with one guard. Its methods are called one at
// a time, in the order of an attempt's life.
type Permit interface {
	// Admit says whether an attempt may start. After a hold, the guard wakes the work when
	// it is worth asking again.
	Admit(Request) Admission
	// Begin starts the attempt that every guard has admitted, and may add to its context.
	Begin(context.Context) context.Context
	// Flowing says that a stream's attempt has given its first value, and goes on.
	Flowing()
	// Heed takes the hint of any call that failed, such as one copy of a hedged attempt.
	Heed(hint time.Duration)
	// Report takes the attempt's outcome, and rules on a failure. It may change the Fault,
	// for the guards that follow.
	Report(*Outcome) Ruling
	// Reserve is asked before the wait for a retry, and returns the reason if the work
	// should give up instead.
	Reserve() Reason
	// Withdraw gives back all that the work has, and forgets a running attempt.
	Withdraw()
	// Leave is the last Withdraw, however the work has ended.
	Leave()
}

// Work is a call, a stream or an item, as its guards see it.
type Work struct {
	Context context.Context // from outside the work
	Kind    Kind
	Endless bool // its policy has no limit on retries
	Clock   sched.Scheduler
	Logger  *slog.Logger
	Waker   Waker
	Item    Situated // nil for other kinds

	// RetryAfter is set by a guard that refuses a call without a fault of the call's. It says
	// when to come back.
	RetryAfter time.Duration
	// Panicked is set by a guard whose user code has panicked on the work's behalf. That ends the work.
	Panicked error
}

// Kind decides which work waits, and which gives up.
type Kind uint8

// The kinds of work.
const (
	Call   Kind = iota // gives up at an open breaker, an empty budget or a near deadline
	Stream             // waits for a breaker
	Item               // also waits for tokens and evidence, and leaves the deadline to its stream
)

// Waker ends a hold. A guard may call it on any goroutine, under its own lock, and more
// often than needed.
type Waker interface{ Wake() }

// Situated is an item. A guard may ask it only during Admit and Report.
type Situated interface{ Situation() Situation }

// Situation is what an item means to its source.
type Situation struct {
	Supply     Supply
	Last       bool // its source has ended, and no other item is left
	HoldsUpKey bool // other items wait behind it, or it fills its source by itself
	Parked     bool // it has come back from parking
}

// Supply says whether a source can give more items.
type Supply uint8

// The supplies.
const (
	Flowing    Supply = iota
	Backlogged        // it holds some back until others have gone, and has room for more
	AtLimit           // none will come until some have gone
	Ended
)

// HoldsBack reports whether items wait in the source for others to go.
func (s Supply) HoldsBack() bool { return s == Backlogged || s == AtLimit }

// Reuse returns spare if it is a *P, and otherwise a new one.
func Reuse[P any](spare Permit) *P {
	if p, ok := any(spare).(*P); ok {
		return p
	}
	return new(P)
}
