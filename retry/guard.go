package retry

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/internal/sched"
)

// guard is something that many pieces of work share, and that has a say in their
// attempts: a breaker, a budget or a limiter. A policy has a place for each kind.
type guard interface {
	// join returns the guard's side of one piece of work.
	join(*visitor) pass
}

// pass is one piece of work's standing with one guard. Its methods are called one
// at a time, in the order of the series' life.
type pass interface {
	// admit says whether an attempt may start. After a hold, the guard wakes the
	// visitor when it is worth asking again.
	admit(request) admission
	// begin starts the attempt that every guard has admitted, and may add to its context.
	begin(context.Context) context.Context
	// report takes the attempt's outcome. It may excuse a failure, which then uses up
	// no retry and is followed by no backoff.
	report(outcome) (excused bool)
	// heed takes the hint of any call that failed, such as one copy of a hedged attempt.
	heed(hint time.Duration)
	// reserve is asked before the wait for a retry, and returns the reason if the
	// work should give up instead.
	reserve() error
	// withdraw gives back all that the work holds, and forgets a running attempt.
	// Once the work has left, it is called one last time with final set.
	withdraw(final bool)
}

// visitor is the piece of work, as its guards see it.
type visitor struct {
	ctx    context.Context // from outside the work
	kind   kind
	clock  sched.Scheduler
	logger *slog.Logger
	waker
	panicked error // of a guard's user code, which ends this work
}

// waker ends a hold. A guard may call it on any goroutine, under its own lock, and
// more often than needed.
type waker interface{ wake() }

// request describes the attempt that wants to start.
type request struct {
	failed   bool          // the work has failed before
	since    time.Duration // its first failure
	retry    bool          // the attempt is one that MaxRetries counts
	endless  bool          // the policy is Forever
	deadline time.Time     // by which it must start; zero if there is none
	rider    bool          // it shares a call that was admitted for another item
	copy     bool          // it is a hedge's copy, which waits for nothing
}

// admission is a guard's answer. The zero admission lets the attempt start.
type admission struct {
	refusal error         // the Reason for which the work gives up
	hold    time.Duration // how long to wait at most before asking again
	refund  int           // earlier failures that turn out to use up no retry
	since   time.Duration // for a hold in an outage: when that began
	least   time.Duration // how long a hold is sure to last
	probe   bool          // these three are the circumstances of the step
	outage  bool
	inTurn  bool
}

// passes is one piece of work's standing with all its guards. A nil *passes has none.
type passes struct {
	visitor
	all     [guardKinds]pass
	holding pass // the one that it waits for in turn

	heldSince, heldAtLeast time.Duration // from the admission of the latest hold
}

// join introduces the series to its policy's guards, of which there must be some.
func (s *series) join(ctx context.Context, w waker) {
	s.passes = s.rules.join(visitor{ctx: ctx, kind: s.kind, clock: s.clock, logger: s.rules.logger, waker: w})
}

func (r *rules) join(v visitor) *passes {
	ps := &passes{visitor: v}
	for i, g := range r.guards {
		if g != nil {
			ps.all[i] = g.join(&ps.visitor)
		}
	}
	return ps
}

// admit asks each guard in turn. Work that one guard holds keeps nothing of the later ones.
func (ps *passes) admit(r request) (sum admission) {
	if ps == nil {
		return sum
	}
	ps.holding = nil
	for _, p := range ps.all {
		switch {
		case p == nil:
		case sum.hold > 0 || sum.refusal != nil:
			p.withdraw(false)
		default:
			a := p.admit(r)
			a.refund += sum.refund
			a.probe = a.probe || sum.probe
			r.retry = r.retry && !a.probe && a.refund == 0
			sum = a
			if a.inTurn {
				ps.holding = p
			}
		}
	}
	return sum
}

// stepAside lets others have the turn that the work was waiting for.
func (ps *passes) stepAside() {
	if ps != nil && ps.holding != nil {
		ps.holding.withdraw(false)
		ps.holding = nil
	}
}

func (ps *passes) each(f func(pass)) {
	if ps == nil {
		return
	}
	for _, p := range ps.all {
		if p != nil {
			f(p)
		}
	}
}

func (ps *passes) begin(ctx context.Context) context.Context {
	ps.each(func(p pass) { ctx = p.begin(ctx) })
	return ctx
}

func (ps *passes) report(o outcome) (excused bool) {
	ps.heed(o.hint)
	ps.each(func(p pass) { excused = p.report(o) || excused })
	return excused
}

func (ps *passes) heed(hint time.Duration) {
	if hint > 0 {
		ps.each(func(p pass) { p.heed(hint) })
	}
}

func (ps *passes) reserve() (refusal error) {
	ps.each(func(p pass) {
		if refusal == nil {
			refusal = p.reserve()
		}
	})
	return refusal
}

func (ps *passes) withdraw() { ps.each(func(p pass) { p.withdraw(false) }) }

// leave is called when the work is over, however it ended.
func (ps *passes) leave() { ps.each(func(p pass) { p.withdraw(true) }) }

// admitted is the context of an attempt that a guard has let in. By it, the guard
// knows a call from inside that attempt.
type admitted struct {
	context.Context
	by   guard
	over atomic.Bool // the attempt has ended, though somebody may have kept its context
	lent atomic.Bool // a call inside it has used its turn
}

func (a *admitted) Value(key any) any {
	if key == a.by {
		return a
	}
	return a.Context.Value(key)
}

// enclosing returns the attempt that g has admitted and that ctx comes from, or nil.
func enclosing(ctx context.Context, g guard) *admitted {
	a, _ := ctx.Value(g).(*admitted)
	return a
}

func (a *admitted) running() bool { return a != nil && !a.over.Load() }

func (a *admitted) end() {
	if a != nil {
		a.over.Store(true)
	}
}

// alarm is the one timer of a guard, which guards it with its lock.
type alarm struct{ timer sched.Timer }

func (a *alarm) set(clock sched.Scheduler, d time.Duration, ring func()) {
	a.stop()
	a.timer = clock.AfterFunc(d, ring)
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}

// timeline reads the time for a guard, under its lock.
type timeline struct {
	used    bool
	seen    time.Duration
	virtual sched.Scheduler // the latest that was not the real one
}

// read also reports whether the time has begun anew, as it does when the guard passes
// from one test's virtual clock to another's. The guard's earlier readings then mean nothing.
func (l *timeline) read(clock sched.Scheduler) (now time.Duration, anew bool) {
	now = sched.Now()
	anew = !l.used || now < l.seen
	if clock != (sched.Real{}) && clock != l.virtual {
		anew, l.virtual = anew || l.virtual != nil, clock
	}
	l.used, l.seen = true, now
	return now, anew
}
