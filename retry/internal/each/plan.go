// Package each gives items their workers, their order and their waits. It is the inside of
// retry.Each, retry.EachBatch and the consumers, each of which is a [Source].
//
// Everything here runs on the subscription's queue, unless its comment says otherwise.
package each

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/retry/internal/guard"
	"github.com/rebound-go/rebound/retry/internal/monitor"
	"github.com/rebound-go/rebound/retry/internal/series"
)

// Limits are the numbers of retry.EachOptions, which documents them. The Source keeps to
// MaxPending and MaxBytes.
type Limits struct {
	Workers, MaxPending, MaxBytes int
	ParkAfter                     time.Duration
}

// Checked returns the limits with their defaults. It panics, in the name of fn, at a bad one.
func (l Limits) Checked(fn string) Limits {
	check.AtLeast(fn, "Workers", l.Workers, 0)
	check.AtLeast(fn, "MaxPending", l.MaxPending, 0)
	check.AtLeast(fn, "MaxBytes", l.MaxBytes, 0)
	check.AtLeast(fn, "ParkAfter", l.ParkAfter, 0)
	return Limits{
		Workers: cmp.Or(l.Workers, 1), MaxPending: cmp.Or(l.MaxPending, max(1024, l.Workers)),
		MaxBytes: cmp.Or(l.MaxBytes, 256<<20), ParkAfter: min(cmp.Or(l.ParkAfter, 30*time.Second), guard.Forever/2),
	}
}

// Options are the functions of retry.EachOptions. Any may be nil, but Park needs Progress.
type Options[T any] struct {
	Limits
	Rules      *series.Rules
	RulesFor   func(T) *series.Rules
	Key        func(T) string
	Context    func(context.Context, T) context.Context
	DeadLetter func(context.Context, T, error) error
	Park       func(context.Context, T, series.Progress) error
	Progress   func(T) series.Progress
	Stop       <-chan struct{}
	// Name is set if the items are a broker's, which can have them back. It gives an
	// item's position, to any goroutine.
	Name func(T) string
	// Void is for CancelVoid. It reports whether the broker has taken an item back.
	Void func(T) bool
	// ParkingWatch, if set, hears of trouble with parking, in the place of the dispatcher's own.
	ParkingWatch *monitor.Watch
	// FlushesOnDemand has a batch wait to fill whatever the supply is, until Flush is called.
	FlushesOnDemand bool
}

// Handler has One, or else Batch and its two numbers.
type Handler[T, R any] struct {
	One         func(context.Context, T) (R, error)
	Batch       func(context.Context, []T) error
	Size        int
	longestWait time.Duration
}

// Batches checks the arguments of fn, and returns their Handler.
func Batches[T any](fn string, size int, maxWait time.Duration, handle func(context.Context, []T) error) Handler[T, struct{}] {
	check.AtLeast(fn, "size", size, 1)
	check.AtLeast(fn, "maxWait", maxWait, 0)
	check.NotNil(fn, "handle", handle != nil)
	return Handler[T, struct{}]{Batch: handle, Size: size, longestWait: min(cmp.Or(maxWait, guard.Forever/2), guard.Forever/2)}
}

// Source gives a Dispatcher its items, and takes what becomes of them.
type Source[T, R any] interface {
	// Finished says that an item has succeeded while Running, or that its DeadLetter is stored,
	// or that its Parking is done. That is told even if the item has been cancelled meanwhile.
	Finished(item T, by State)
	// Result takes the outcome of an item that is Done.
	Result(item T, size int, value R, attempts int, err error)
	// Left says that an item will give no Result and has no goroutine: it was parked, its
	// scope has stopped, or a stop has left it to the broker. It is not called once the
	// whole dispatcher has stopped.
	Left(item T, size int)
	// Probe asks for one more item, beyond the limits and within the ProbeLimits, because a
	// breaker needs untried work.
	Probe()
	// Stop says that a graceful stop has begun, so that nothing more is to be taken.
	Stop()
	// Abort says that every item has been cancelled, and that the stream must end with err.
	Abort(err error)
	// Settled says that the counts may have changed, and that nothing more can start just now.
	Settled()
}

// Terms come with an item.
type Terms struct {
	// Scope, if set, is where the item's work runs. Stopping it cancels its items alone. It
	// must stop when the Source is told to Abort.
	Scope *engine.Scope
	// Size is given back with the item.
	Size int
	// Order, if it is Given, takes the place of Options.Key.
	Order Order
	// Unfit, if set, is the error with which the item gives up before any attempt. It first
	// waits its turn in a Given Order.
	Unfit error
	// Moved, if set, is told each of the item's states. It must not call the dispatcher.
	Moved func(State)
}

// Order is an item's place among the others.
type Order struct {
	Key string
	// Siblings, unless it is 0, is the same for items that count as one of their key.
	Siblings uint64
	Given    bool
}

// Measure returns the Size of an item, by the user's function. If that panics, the item is Unfit.
func Measure[T any](size func(T) int, item T) (n int, unfit error) {
	unfit = fault.Contain(func() { n = max(size(item), 0) })
	return n, unfit
}

// ProbeLimits returns how far probes may take a Source beyond its limits, however many
// breakers there are.
func (l Limits) ProbeLimits() (pending, bytes int) {
	const most = math.MaxInt / 2
	return max(2*min(l.MaxPending, most), 100), 2 * min(l.MaxBytes, most)
}

// Roomy reports whether a blocking consumer may take results many at a time. They keep their
// room until it has had them all, which must be a small part of MaxPending.
func (l Limits) Roomy() bool { return l.MaxPending >= 16*engine.MaxGather }
