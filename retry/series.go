package retry

import (
	"context"
	"math"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
)

// series is the attempts at one piece of work, and the one place that has their life:
//
//	admit → begin → (the attempt) → conclude → (hooks) → announced → (a wait) → admit …
//
// Its methods return the next step. An entry point does only the parts in brackets.
type series struct {
	rules  *rules
	clock  sched.Scheduler
	passes *passes // nil if the policy has no guard

	attempts count         // those that have failed
	charged  count         // those of them that count toward MaxRetries
	since    time.Duration // the first failure, on the clock of sched.Now
	previous time.Duration // what the backoff returned last
	last     error

	kind     kind
	failed   bool  // since is set
	excused  bool  // the last attempt used up no retry, so the next needs no token
	delayed  bool  // the next attempt has had to wait for more than its backoff
	gaveUp   bool  // the OnGiveUp hooks have had their turn
	rejected uint8 // attempts in a row that a breaker inside the handler refused
}

// count is small because a million calls may be waiting. It stops at two billion.
type count int32

func (n *count) add() { *n = min(*n+1, math.MaxInt32-1) }

// kind is what a series works for. It decides who waits, and who gives up.
type kind uint8

const (
	forCall   kind = iota // gives up at an open breaker, an empty budget or a near deadline
	forStream             // waits for a breaker
	forItem               // also waits for tokens and evidence, and leaves the deadline to its stream
)

// step is what the entry point must do next. It is small enough to stay in registers,
// without which a resubscription takes a third longer.
type step struct {
	do action
	circumstances
	delay time.Duration // how long to wait, or at most to hold
	err   error         // the final error, if there is to be no other attempt
}

type circumstances struct {
	probe  bool // for attempt: it tests a service that may be down
	outage bool // for wait and hold: the cause is a service that may be down
	inTurn bool // for hold: other work under the same guards has to wait too
}

type action uint8

const (
	end      action = iota // report err
	attempt                // call begin, make the attempt, and call conclude
	announce               // run hooks, and call announced
	wait                   // let delay pass, and call admit
	hold                   // the same, but a guard may cut it short by a wake
)

// forever is the delay of a hold that only a wake can end. Adding it to a time cannot overflow.
const forever time.Duration = 1 << 62

// admit asks the guards whether an attempt may start.
func (s *series) admit(ctx context.Context) step {
	if s.passes == nil && !s.delayed {
		return step{do: attempt}
	}
	return s.ask(ctx, request{})
}

func (s *series) ask(ctx context.Context, r request) step {
	left := s.timeLeft()
	if s.delayed && left < 0 {
		return s.refuse(ErrExhausted)
	}
	r.failed, r.since, r.retry = s.failed, s.since, s.charged > 0 && !s.excused
	r.endless = s.rules.maxRetries == math.MaxInt
	if s.kind != forItem {
		r.deadline, _ = ctx.Deadline()
	}
	a := s.passes.admit(r)
	s.charged = max(s.charged-count(a.refund), 0)
	switch {
	case s.passes != nil && s.passes.panicked != nil:
		return s.giveUp(s.passes.panicked)
	case a.refusal != nil:
		return s.refuse(a.refusal)
	case a.hold == 0:
		return step{do: attempt, circumstances: circumstances{probe: a.probe}}
	case left <= 0:
		return s.refuse(ErrExhausted)
	}
	s.delayed, s.passes.heldSince, s.passes.heldAtLeast = true, a.since, a.least
	return step{do: hold, delay: min(a.hold, left), circumstances: circumstances{outage: a.outage, inTurn: a.inTurn}}
}

// begin starts the attempt that was admitted, and returns its context.
func (s *series) begin(ctx context.Context) context.Context {
	ctx = s.next().in(ctx)
	s.delayed = false
	if s.passes != nil {
		ctx = s.passes.begin(ctx)
	}
	return ctx
}

// next describes the attempt that is about to start, or is running.
func (s *series) next() Attempt { return Attempt{Number: int(s.attempts) + 1, LastErr: s.last} }

// conclude takes an attempt's outcome, and decides what follows. It runs user code:
// the policy's predicates and backoff, and the error's own methods.
func (s *series) conclude(ctx context.Context, err error, quiet bool) step {
	if err == nil {
		s.passes.report(outcome{})
		return step{}
	}
	before := s.last
	s.record(err)
	var o outcome
	o.read(s.rules, err)
	if s.kind == forItem && o.refused {
		return s.standBack(ctx)
	}
	o.quiet, o.last, s.rejected = quiet, o.final || int(s.charged) >= s.rules.maxRetries, 0
	s.excused = s.passes != nil && s.passes.report(o)
	if s.passes != nil && s.passes.panicked != nil {
		return s.giveUp(s.passes.panicked)
	} else if s.excused {
		return s.retry(ctx, s.stretch(o.hint))
	}
	s.charged.add()
	switch {
	case o.misuse:
		return s.giveUp(fault.WithLast(spend(o.err), before))
	case o.final:
		return s.giveUp(spend(o.err))
	case o.last:
		return s.refuse(ErrExhausted)
	}
	s.previous = s.rules.backoff(backoff.Step{Retry: int(s.charged), Previous: s.previous, Rand: s.clock.Rand()})
	return s.retry(ctx, max(s.previous, s.stretch(o.hint)))
}

// standBack is what follows when a breaker inside an item's handler was open. That
// says nothing about the item, or about the service of its own policy.
func (s *series) standBack(ctx context.Context) step {
	s.passes.withdraw()
	s.excused, s.rejected = true, min(s.rejected+1, 64)
	delay := defaultCooldown(backoff.Step{Retry: int(s.rejected), Rand: s.clock.Rand()})
	st := s.retry(ctx, delay)
	st.outage = true
	return st
}

// retry returns a wait, behind its hooks, unless a limit rules it out.
func (s *series) retry(ctx context.Context, delay time.Duration) step {
	reason := s.tooLate(ctx, delay)
	if reason == nil && !s.excused && s.passes != nil {
		reason = s.passes.reserve()
	}
	switch {
	case reason != nil:
		return s.refuse(reason)
	case len(s.rules.onRetry) > 0:
		return step{do: announce, delay: delay}
	}
	return step{do: wait, delay: delay}
}

// cancelled takes the end of ctx, and what the attempt that it interrupted
// returned, if anything. It also returns the last real failure, or nil.
func (s *series) cancelled(ctx context.Context, cause, late error) (_ step, last error) {
	if late != nil && (isPanic(late) || !fault.Echoes(ctx, late)) {
		s.heed(late)
		s.record(late)
	}
	if s.last == nil {
		s.passes.withdraw()
		return step{err: cause}, nil
	}
	last = spend(s.last)
	return s.giveUp(fault.WithLast(cause, last)), last
}

// heed passes on the hint of a failure that came too late to be concluded.
func (s *series) heed(late error) {
	var m marks
	_ = contain(func() { m.read(late, false) })
	s.passes.heed(min(m.hint, s.rules.maxHint))
}

// fail ends the work with a failure that no attempt returned, such as a panic.
func (s *series) fail(err error) step {
	s.record(err)
	return s.giveUp(err)
}

// refuse ends the work, which could have been tried again, for the given reason.
func (s *series) refuse(reason error) step {
	return s.giveUp(&Error{Attempts: int(s.attempts), Elapsed: s.elapsed(), Reason: reason, Last: spend(s.last)})
}

func (s *series) giveUp(err error) step {
	s.passes.withdraw()
	st := step{err: err}
	if len(s.rules.onGiveUp) > 0 && !s.gaveUp {
		st.do = announce
	}
	s.gaveUp = true
	return st
}

// reset forgets the failures so far.
func (s *series) reset() {
	*s = series{rules: s.rules, clock: s.clock, passes: s.passes, kind: s.kind, gaveUp: s.gaveUp}
}

func (s *series) record(err error) {
	if !s.failed {
		s.failed, s.since = true, sched.Now()
	}
	s.attempts.add()
	s.last = err
}

// stretch lengthens a hint at random, by up to a tenth.
func (s *series) stretch(hint time.Duration) time.Duration {
	if hint <= 0 {
		return 0
	}
	return hint + min(time.Duration(float64(hint)*s.clock.Rand()/10), math.MaxInt64-hint)
}

// tooLate returns the reason, if there is one, why no attempt may start after delay.
func (s *series) tooLate(ctx context.Context, delay time.Duration) error {
	if s.rules.maxElapsed > 0 && delay > s.timeLeft() {
		return ErrExhausted
	}
	if s.kind != forItem {
		if deadline, ok := ctx.Deadline(); ok && delay > time.Until(deadline) {
			return context.DeadlineExceeded
		}
	}
	return nil
}

// timeLeft is how much longer WithMaxElapsed lets an attempt start.
func (s *series) timeLeft() time.Duration {
	if s.rules.maxElapsed == 0 || !s.failed {
		return forever
	}
	return s.rules.maxElapsed - s.elapsed()
}

func (s *series) elapsed() time.Duration {
	if !s.failed {
		return 0
	}
	return sched.Now() - s.since
}
