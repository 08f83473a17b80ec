// Package series has the life of an attempt, for every entry point of package retry:
//
//	Admit → Begin → (the attempt) → Conclude → (hooks) → AfterHooks → (a wait) → Admit …
//
// A [Series] is the attempts at one piece of work, and its methods return the next [Step].
// An entry point does only the parts in brackets.
package series

import (
	"context"
	"math"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// Series is the attempts at one piece of work.
type Series struct {
	rules   *Rules
	clock   sched.Scheduler
	permits *guard.Permits // nil until it has joined some guards

	attempts count         // those that have failed
	charged  count         // those of them that count toward MaxRetries
	since    time.Duration // the first failure, on the clock of sched.Now
	previous time.Duration // what the backoff returned last
	last     error

	kind     guard.Kind
	past     guard.Past // what the next attempt follows
	delayed  bool       // the next attempt has had to wait for more than its backoff
	skipped  bool       // the latest attempt returned ErrSkip
	gaveUp   bool       // the OnGiveUp hooks have had their turn
	refusals uint8      // attempts in a row that a breaker inside the handler refused
}

// count is small because a million calls may be waiting. It stops at two billion.
type count int32

func (n *count) add() { *n = min(*n+1, math.MaxInt32-1) }

// Step is what the entry point must do next. It is small enough to stay in registers,
// without which a resubscription takes a third longer.
type Step struct {
	Do    Action
	cause cause
	Delay time.Duration // how long to wait, or at most to hold
	Err   error         // the final error, if there is to be no other attempt
}

// Action is the kind of a Step.
type Action uint8

// The actions.
const (
	End      Action = iota // report Err
	Start                  // call Begin, make the attempt, and call Conclude
	RunHooks               // run Hooks, and call AfterHooks
	Wait                   // let Delay pass, and call Admit
	Hold                   // the same, but a guard may cut it short by a wake
)

// cause is why an attempt or a wait is not an ordinary one.
type cause uint8

const (
	ordinary cause = iota
	outage         // the attempt is a probe, or the wait is for a breaker inside the handler
)

// New returns a series that has made no attempt.
func New(rules *Rules, clock sched.Scheduler, kind guard.Kind) Series {
	return Series{rules: rules, clock: clock, kind: kind}
}

// Join introduces the series to its policy's guards, if there are any.
func (s *Series) Join(ctx context.Context, w guard.Waker) {
	if s.rules.guarded {
		s.join(ctx, w, nil, nil)
	}
}

func (s *Series) join(ctx context.Context, w guard.Waker, item guard.Situated, spare *guard.Permits) {
	r := s.rules
	s.permits = r.guards.Join(guard.Work{Context: ctx, Kind: s.kind, Endless: r.endless(), Clock: s.clock, Logger: r.logger, Waker: w, Item: item}, spare)
}

// Rules returns the series' rules.
func (s *Series) Rules() *Rules { return s.rules }

// Clock returns its scheduler.
func (s *Series) Clock() sched.Scheduler { return s.clock }

// Permits returns its standing with its guards.
func (s *Series) Permits() *guard.Permits { return s.permits }

// Admit asks the guards whether an attempt may start.
func (s *Series) Admit(ctx context.Context) Step {
	if s.permits == nil && !s.delayed {
		return Step{Do: Start}
	}
	return s.ask(ctx, guard.Caller)
}

func (s *Series) ask(ctx context.Context, role guard.Role) Step {
	left := s.TimeLeft()
	if s.delayed && left < 0 {
		return s.refuse(guard.Exhausted)
	}
	r := guard.Request{Role: role, Follows: s.past, Since: s.since}
	if s.kind != guard.Item {
		r.Deadline, _ = ctx.Deadline()
	}
	a := s.permits.Admit(r)
	if s.charged = max(s.charged-count(a.Refund), 0); s.charged == 0 {
		s.excuse()
	}
	switch {
	case s.permits.Panicked() != nil:
		return s.giveUp(s.permits.Panicked())
	case a.Verdict == guard.Admitted:
		return Step{Do: Start}
	case a.Verdict == guard.Probe:
		return Step{Do: Start, cause: outage}
	case a.Verdict == guard.Refused:
		return s.refuse(a.Reason)
	case left <= 0:
		return s.refuse(guard.Exhausted)
	}
	s.delayed = true
	return Step{Do: Hold, Delay: min(a.Hold.AtMost, left)}
}

// PutOff says that the entry point cannot start the next attempt just now.
func (s *Series) PutOff() {
	s.permits.StepAside()
	s.delayed = true
}

// Begin starts the attempt that was admitted, and returns its context.
func (s *Series) Begin(ctx context.Context) context.Context { return s.begin(s.Next().In(ctx)) }

func (s *Series) begin(ctx context.Context) context.Context {
	s.delayed = false
	if s.permits != nil {
		ctx = s.permits.Begin(ctx)
	}
	return ctx
}

// BeginLazily is Begin for a series with no permits, whose entry point makes the context on demand.
func (s *Series) BeginLazily() { s.delayed = false }

// Next describes the attempt that is about to start, or is running.
func (s *Series) Next() Attempt { return Attempt{Number: int(s.attempts) + 1, LastErr: s.last} }

// Conclude takes an attempt's outcome, and decides what follows. It runs user code:
// the policy's predicates and backoff, and the error's own methods.
func (s *Series) Conclude(ctx context.Context, err error) Step { return s.conclude(ctx, err, false) }

func (s *Series) conclude(ctx context.Context, err error, quiet bool) Step {
	if err == nil {
		s.permits.Report(guard.Outcome{Skipped: s.skipped, Quiet: quiet})
		return Step{}
	}
	before := s.last
	s.record(err)
	var f Failure
	f.read(s.rules, err)
	if s.kind == guard.Item && f.Refused && !f.permanent {
		return s.standBack(ctx, &f)
	}
	f.Quiet, f.Last, s.refusals = quiet, f.Final || int(s.charged) >= s.rules.MaxRetries, 0
	ruling := guard.Charged
	if s.permits != nil {
		ruling, _ = s.permits.Report(f.Outcome)
	}
	switch {
	case s.permits.Panicked() != nil:
		return s.giveUp(s.permits.Panicked())
	case ruling == guard.Undecided && f.Hint == 0:
		return Step{Do: Wait} // No hook may say "retrying" yet.
	case ruling != guard.Charged:
		return s.retry(ctx, s.stretch(f.Hint))
	}
	s.past = guard.ChargedFailure
	s.charged.add()
	switch {
	case f.misuse:
		return s.giveUp(fault.WithLast(spend(f.Err), before))
	case f.Final:
		return s.giveUp(spend(f.Err))
	case f.Last:
		return s.refuse(guard.Exhausted)
	}
	s.previous = s.rules.Backoff(backoff.Step{Retry: int(s.charged), Previous: s.previous, Rand: s.clock.Rand()})
	return s.retry(ctx, max(s.previous, s.stretch(f.Hint)))
}

// concludeSafely is conclude for an entry point in which a panic ends only this work.
func (s *Series) concludeSafely(ctx context.Context, err error, quiet bool) (st Step) {
	if panicked := fault.Contain(func() { st = s.conclude(ctx, err, quiet) }); panicked != nil {
		s.last = panicked // The error itself may be what panics.
		return s.giveUp(panicked)
	}
	return st
}

// standBack is what follows when a guard inside an item's handler has turned a call away.
// That says nothing about the item, or about the service of its own policy.
func (s *Series) standBack(ctx context.Context, f *Failure) Step {
	s.permits.Withdraw()
	s.refusals = min(s.refusals+1, 64)
	delay := f.Hint
	if delay == 0 {
		delay = guard.DefaultCooldown(backoff.Step{Retry: int(s.refusals), Rand: s.clock.Rand()})
	}
	st := s.retry(ctx, delay)
	if f.open {
		st.cause = outage
	}
	return st
}

// retry returns a wait, behind its hooks, unless a limit rules it out.
func (s *Series) retry(ctx context.Context, delay time.Duration) Step {
	reason := s.tooLate(ctx, delay)
	if reason == guard.NoReason && s.past == guard.ChargedFailure && s.permits != nil {
		reason = s.permits.Reserve()
	}
	switch {
	case reason != guard.NoReason:
		return s.refuse(reason)
	case len(s.rules.OnRetry) > 0:
		return Step{Do: RunHooks, Delay: delay}
	}
	return Step{Do: Wait, Delay: delay}
}

// Cancelled takes the end of ctx, and what the attempt that it interrupted
// returned, if anything. It also returns the last real failure, or nil.
func (s *Series) Cancelled(ctx context.Context, cause, late error) (_ Step, last error) {
	if late != nil && (IsPanic(late) || !fault.Echoes(ctx, late)) {
		s.heed(late)
		s.record(late)
	}
	if s.last == nil {
		s.permits.Withdraw()
		return Step{Err: cause}, nil
	}
	last = spend(s.last)
	return s.giveUp(fault.WithLast(cause, last)), last
}

// heed passes on the hint of a failure that came too late to be concluded.
func (s *Series) heed(late error) {
	var m marks
	_ = fault.Contain(func() { m.read(late, false) })
	s.permits.Heed(min(m.hint, s.rules.MaxHint))
}

// Fail ends the work with a failure that no attempt returned, such as a panic.
func (s *Series) Fail(err error) Step {
	s.record(err)
	return s.giveUp(err)
}

// refuse ends the work, which could have been tried again, for the given reason.
func (s *Series) refuse(reason guard.Reason) Step {
	return s.giveUp(Public.Error(int(s.attempts), s.elapsed(), Public.Reasons[reason], spend(s.last), s.permits.RetryAfter()))
}

func (s *Series) giveUp(err error) Step {
	s.permits.Withdraw()
	st := Step{Err: err}
	if len(s.rules.OnGiveUp) > 0 && !s.gaveUp {
		st.Do = RunHooks
	}
	s.gaveUp = true
	return st
}

// Reset forgets the failures so far.
func (s *Series) Reset() {
	*s = Series{rules: s.rules, clock: s.clock, permits: s.permits, kind: s.kind, gaveUp: s.gaveUp}
}

// record notes a failure, which is not yet charged.
func (s *Series) record(err error) {
	if s.past == guard.NoFailure {
		s.since = sched.Now()
	}
	s.attempts.add()
	s.past, s.last = guard.ExcusedFailure, err
}

// excuse has the next attempt not count as a retry.
func (s *Series) excuse() { s.past = min(s.past, guard.ExcusedFailure) }
