package guard

import (
	"context"
	"time"
)

// Permits is one piece of work's standing with all its guards. A nil *Permits has none.
type Permits struct {
	work    Work
	all     [places]Permit
	holder  Permit // the one that holds the work, if any does
	hold    *Hold
	outcome Outcome // the latest
}

// Join introduces some work to the guards. spare is nil, or else from the same guards, for work
// that has left, and was never held.
func (s *Set) Join(w Work, spare *Permits) *Permits {
	ps := spare
	if ps == nil {
		ps = new(Permits)
	}
	ps.work = w
	for i, g := range s {
		if g != nil {
			ps.all[i] = g.Join(&ps.work, ps.all[i])
		}
	}
	return ps
}

// AdmitCopy asks the guards for one more copy of the running attempt, and returns the
// copy's own permits.
func (ps *Permits) AdmitCopy(guards *Set) (_ *Permits, ok bool) {
	if ps == nil {
		return nil, true
	}
	copied := guards.Join(ps.work, nil)
	if copied.Admit(Request{Role: Copy, Follows: ChargedFailure}).Verdict >= Held {
		copied.Leave()
		return nil, false
	}
	return copied, true
}

// At returns the permit of the guard in that place.
func (ps *Permits) At(place int) Permit { return ps.all[place] }

// Panicked returns the panic of a guard's user code, which ends the work, or nil.
func (ps *Permits) Panicked() error {
	if ps == nil {
		return nil
	}
	return ps.work.Panicked
}

// Admit asks each guard in turn. Work that one guard holds keeps nothing of the later ones.
func (ps *Permits) Admit(r Request) (sum Admission) {
	if ps == nil {
		return sum
	}
	ps.holder, ps.work.RetryAfter = nil, 0
	for _, p := range ps.all {
		if p == nil {
			continue
		}
		if sum.Verdict >= Held {
			p.Withdraw()
			continue
		}
		a := p.Admit(r)
		sum = Admission{max(sum.Verdict, a.Verdict), a.Reason, sum.Refund + a.Refund, a.Hold}
		if sum.Verdict == Probe || sum.Refund > 0 {
			r.Follows = min(r.Follows, ExcusedFailure)
		}
		if sum.Verdict == Probe && r.Role == HalfLeader {
			r.Role = Caller
		}
		if a.Verdict == Held {
			ps.holder, ps.hold = p, a.Hold
		}
	}
	return sum
}

// Hold returns what the latest Admit imposed.
func (ps *Permits) Hold() Hold { return *ps.hold }

// StepAside lets others have the turn that the work was waiting for.
func (ps *Permits) StepAside() {
	if ps != nil && ps.holder != nil && ps.hold.For.InLine() {
		ps.holder.Withdraw()
		ps.holder = nil
	}
}

func (ps *Permits) each(f func(Permit)) {
	if ps == nil {
		return
	}
	for _, p := range ps.all {
		if p != nil {
			f(p)
		}
	}
}

// Begin is [Permit.Begin] for all.
func (ps *Permits) Begin(ctx context.Context) context.Context {
	ps.each(func(p Permit) { ctx = p.Begin(ctx) })
	return ctx
}

// Flowing is [Permit.Flowing] for all.
func (ps *Permits) Flowing() { ps.each(Permit.Flowing) }

// Heed is [Permit.Heed] for all.
func (ps *Permits) Heed(hint time.Duration) {
	if hint > 0 {
		ps.each(func(p Permit) { p.Heed(hint) })
	}
}

// Report is [Permit.Report] for all, once they have heeded the outcome's hint. They hear
// nothing of a refusal. It also returns the Fault, as they have left it.
func (ps *Permits) Report(o Outcome) (ruling Ruling, _ Fault) {
	if ps == nil || o.Refused {
		ps.Withdraw()
		return Charged, o.Fault
	}
	ps.Heed(o.Hint)
	ps.outcome = o
	ps.each(func(p Permit) { ruling = max(ruling, p.Report(&ps.outcome)) })
	return ruling, ps.outcome.Fault
}

// RetryAfter returns [Work.RetryAfter].
func (ps *Permits) RetryAfter() time.Duration {
	if ps == nil {
		return 0
	}
	return ps.work.RetryAfter
}

// Reserve is [Permit.Reserve] for all, up to the first that refuses.
func (ps *Permits) Reserve() (refusal Reason) {
	ps.each(func(p Permit) {
		if refusal == NoReason {
			refusal = p.Reserve()
		}
	})
	return refusal
}

// Withdraw is [Permit.Withdraw] for all.
func (ps *Permits) Withdraw() { ps.each(Permit.Withdraw) }

// Leave is [Permit.Leave] for all.
func (ps *Permits) Leave() { ps.each(Permit.Leave) }
