package series

import (
	"cmp"
	"context"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// Item is the series of an item in Each. It returns no steps: it has its Driver take them.
type Item struct {
	series Series
	driver Driver
}

// Driver takes an Item's steps, other than the attempts.
type Driver interface {
	guard.Waker
	guard.Situated
	// Joining returns the context from outside the item, and spare permits if it has any.
	Joining() (context.Context, *guard.Permits)
	// Wait has Admit called after a backoff. If outage is set, the cause is a breaker
	// inside the handler.
	Wait(delay time.Duration, outage bool)
	// Hold has Admit called after a wake, or when the hold has lasted its most.
	Hold(guard.Hold)
	// RunHooks has run called on a goroutine, and afterwards then, with run's panic.
	RunHooks(run func(context.Context) error, then func(panicked error))
	// End takes the item's outcome.
	End(err error)
}

// Init readies the series. It meets its guards only at its first Admit.
func (it *Item) Init(rules *Rules, clock sched.Scheduler, driver Driver) {
	it.series.rules, it.series.clock, it.series.kind, it.driver = rules, clock, guard.Item, driver
}

// Rules returns the item's rules.
func (it *Item) Rules() *Rules { return it.series.rules }

// Permits returns its standing with its guards.
func (it *Item) Permits() *guard.Permits { return it.series.permits }

// Attempts returns how many attempts have failed.
func (it *Item) Attempts() int { return int(it.series.attempts) }

// HasFailed reports whether the item has failed, here or before it was parked.
func (it *Item) HasFailed() bool { return it.series.past != guard.NoFailure }

// TimeLeft is [Series.TimeLeft].
func (it *Item) TimeLeft() time.Duration { return it.series.TimeLeft() }

// noDeadline is the context for an item's decisions. A deadline is the whole stream's.
var noDeadline = context.Background()

// Admit asks the guards whether an attempt may start. If not, the driver has been told
// what follows instead.
func (it *Item) Admit(role guard.Role) (admitted, probe bool) {
	s := &it.series
	if s.permits == nil && s.rules.guarded {
		ctx, spare := it.driver.Joining()
		s.join(ctx, it.driver, it.driver, spare)
	}
	if s.permits == nil && !s.delayed {
		return true, false
	}
	st := s.ask(noDeadline, role)
	if st.Do != Start {
		it.follow(st)
	}
	return st.Do == Start, st.Do == Start && st.cause == outage
}

// Begin is [Series.Begin], for a context from [Outside].
func (it *Item) Begin(ctx context.Context) context.Context {
	if it.series.attempts > 0 {
		return it.series.Begin(ctx)
	}
	return it.series.begin(ctx)
}

// Try makes the item's attempt. It reads only what does not change in the series.
func Try[T, R any](ctx context.Context, it *Item, handle func(context.Context, T) (R, error), input T) (R, error) {
	if it.series.rules.callsDirectly() {
		value, err := handle(ctx, input)
		return value, it.series.Unskip(err)
	}
	return TryHere(ctx, &it.series, func(ctx context.Context) (R, error) { return handle(ctx, input) })
}

// Conclude takes the attempt's outcome. quiet says that another item's report to the
// guards speaks for the call that this one shared.
func (it *Item) Conclude(err error, quiet bool) {
	if err == nil && it.series.permits == nil {
		it.driver.End(nil)
		return
	}
	it.follow(it.series.concludeSafely(noDeadline, err, quiet))
}

// Share takes the failure of a call that the item shared, and is not to blame for. It
// returns how long the error asks the next call to wait, whether it means an outage, and the
// backoff for a call that is to wait longer.
func (it *Item) Share(o guard.Outcome) (hint time.Duration, isOutage bool, _ backoff.Strategy) {
	s := &it.series
	o.Shared = true
	if panicked := fault.Contain(func() { _, o.Fault = s.permits.Report(o) }); panicked != nil {
		s.permits.Withdraw() // It will panic again for the item to blame, once that is alone.
	}
	s.excuse()
	return s.stretch(o.Hint), o.Fault == guard.Outage, s.rules.Backoff
}

// Interrupt takes the error of an attempt that was cancelled, which counts for nothing.
func (it *Item) Interrupt(err error) {
	it.series.heed(err)
	it.series.permits.Withdraw()
	it.series.excuse()
}

// Fail ends the item with a failure that no attempt returned.
func (it *Item) Fail(err error) { it.follow(it.series.Fail(err)) }

// Refuse ends the item, which could have been tried again, for the given reason.
func (it *Item) Refuse(reason guard.Reason) { it.follow(it.series.refuse(reason)) }

// AfterFailure returns a context in which AttemptFrom gives the item's last attempt.
func (it *Item) AfterFailure(ctx context.Context, failure error) context.Context {
	return Attempt{max(it.Attempts(), 1), cmp.Or(it.series.last, failure)}.In(ctx)
}

func (it *Item) follow(st Step) {
	s := &it.series
	switch st.Do {
	case RunHooks:
		h := s.Hooks(st)
		it.driver.RunHooks(h.Run, func(panicked error) { it.follow(s.AfterHooks(noDeadline, h, panicked)) })
	case Wait:
		it.driver.Wait(st.Delay, st.cause == outage)
	case Hold:
		hold := s.permits.Hold()
		hold.AtMost = st.Delay
		it.driver.Hold(hold)
	case End, Start:
		it.driver.End(st.Err)
	}
}
