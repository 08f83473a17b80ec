package breaker

import (
	"context"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// permit is one piece of work's standing with a Breaker. What the breaker's lists reach
// is under its lock.
type permit struct {
	work          *guard.Work
	breaker       *Breaker
	outer, inside *guard.Inside
	history       history
	attempt       attempt // the one that was admitted last
	*waiter
}

type attempt struct {
	use        use
	hadProof   bool // other work had succeeded before it began
	generation uint64
	stamp      stamp
	cooldown   backoff.Step // that follows it, if it is a probe
}

// use is what the breaker makes of an attempt's outcome.
type use uint8

const (
	ignored use = iota // it is a copy, or a call inside an attempt that the breaker admitted
	ordinary
	probe
)

// Join implements guard.Guard.
func (b *Breaker) Join(w *guard.Work) guard.Permit {
	p := &permit{work: w, breaker: b, outer: guard.Enclosing(w.Context, b)}
	b.noteLogger(w.Logger)
	if w.Kind != guard.Call {
		p.waiter = new(waiter)
		p.place.Value, p.amongUntried.Value, p.amongQuits.Value = p, p, p
	}
	return p
}

func refused(why guard.Reason) guard.Admission {
	return guard.Admission{Verdict: guard.Refused, Reason: why}
}

func (p *permit) held(atMost, since time.Duration) guard.Admission {
	p.hold = guard.Hold{By: p.breaker, For: guard.Service, AtMost: atMost, Since: since}
	return guard.Admission{Verdict: guard.Held, Hold: &p.hold}
}

func (p *permit) Admit(r guard.Request) guard.Admission {
	b := p.breaker
	p.attempt.use = ignored
	switch {
	case r.Role == guard.Copy && b.IsOpen():
		return refused(guard.Open)
	case r.Role == guard.Copy || p.outer.Running():
		return guard.Admission{}
	}
	a := p.ask(r)
	if p.attempt.use == probe {
		p.prepareProbe()
	}
	return a
}

func (p *permit) ask(r guard.Request) (a guard.Admission) {
	b := p.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.Follows != guard.NoFailure && p.history.phase == untried {
		b.evidence.recall(&p.history, r.Since, sched.Now())
	}
	p.attempt.use, p.attempt.generation = ordinary, b.circuit.generation
	switch {
	case b.circuit.state == open:
		a = p.askWhileOpen(r, b.now(p.work.Clock))
	case p.history.phase == unproven && !b.evidence.against(&p.history):
		a = p.askWithoutEvidence(r, sched.Now())
	}
	a.Refund = p.history.refund()
	if a.Verdict != guard.Held {
		b.waiters.remove(p)
	}
	return a
}

func (p *permit) askWhileOpen(r guard.Request, now time.Duration) guard.Admission {
	b, probes := p.breaker, p.probes()
	patience := guard.Forever
	if p.work.Kind != guard.Call {
		p.awaitClosing()
		patience = p.patienceLeft(r, now)
	} else if probes.claim(now) {
		probes.chosen = p
	}
	switch {
	case patience == 0:
		return refused(guard.Exhausted)
	case probes.chosen == p && r.Role == guard.Caller:
		p.attempt.use, p.attempt.cooldown = probe, probes.step
		return guard.Admission{Verdict: guard.Probe}
	case probes.chosen == p:
		patience = time.Nanosecond // It will lead a call of its own.
	case p.work.Kind == guard.Call:
		return refused(guard.Open)
	}
	return p.held(patience, b.circuit.since)
}

func (p *permit) awaitClosing() {
	ws := &p.breaker.waiters
	if ws.chosen == p || p.place.Linked() {
		return
	}
	first := ws.held.Empty()
	ws.held.Push(&p.place)
	if p.history.phase == untried {
		ws.untried.Push(&p.amongUntried)
	}
	if first {
		p.breaker.sendProbe()
	}
}

func (p *permit) askWithoutEvidence(r guard.Request, now time.Duration) guard.Admission {
	patience, cooling := p.patienceLeft(r, now), p.tries.due-now
	switch {
	case patience == 0:
		return refused(guard.Exhausted)
	case cooling <= 0:
		return guard.Admission{Verdict: guard.Probe}
	case !p.place.Linked():
		p.breaker.waiters.unproven.Push(&p.place)
	}
	return p.held(min(patience, cooling), p.unprovenSince)
}

func (p *permit) patienceLeft(r guard.Request, now time.Duration) time.Duration {
	b := p.breaker
	triedHere := p.attempt.stamp.number > 0 // One that is back from parking may have failed only once, long ago.
	if r.Follows == guard.NoFailure || !triedHere || p.work.Endless || b.opts.IsOutage != nil {
		return guard.Forever
	}
	return b.waiters.patienceLeft(p, b.opts.Patience, b.evidence.quietFor(r.Since, now))
}

func (p *permit) probes() *probes {
	if p.work.Kind == guard.Call {
		return &p.breaker.callers
	}
	return &p.breaker.waiters.probes
}

// prepareProbe finds the cooldown that is to follow. If that ends the work, the cooldown
// still starts, so that a panic does not end all the waiters in turn.
func (p *permit) prepareProbe() {
	b := p.breaker
	p.attempt.cooldown = b.cooldownAfter(p.attempt.cooldown, p.work)
	if p.work.Panicked != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		p.spendProbe(sched.Now())
		p.attempt.use = ordinary
	}
}

// spendProbe starts the next cooldown. From here on, a probe that hangs holds up no other.
func (p *permit) spendProbe(now time.Duration) {
	if probes := p.probes(); probes.chosen == p {
		probes.chosen = nil
		probes.start(p.attempt.cooldown, now)
		p.breaker.sendProbe()
	}
}

// giveBackProbe lets the next probe start at once, if this one has shown nothing.
func (p *permit) giveBackProbe() {
	b, probes := p.breaker, p.probes()
	if probes.chosen == p || p.attempt.use == probe && p.attempt.generation == b.circuit.generation {
		probes.chosen, probes.due = nil, sched.Now()
		b.sendProbe()
	}
	p.attempt.use = min(p.attempt.use, ordinary)
}

func (p *permit) Begin(ctx context.Context) context.Context {
	if p.attempt.use == ignored {
		return ctx
	}
	b := p.breaker
	p.inside = guard.Enter(ctx, b)
	b.mu.Lock()
	defer b.mu.Unlock()
	p.attempt.stamp, p.attempt.hadProof = b.evidence.start(&p.history, sched.Now()), b.evidence.against(&p.history)
	if p.attempt.use == probe {
		p.spendProbe(p.attempt.stamp.began)
	}
	return p.inside
}

func (p *permit) Heed(time.Duration) {}

func (p *permit) Reserve() guard.Reason {
	if p.work.Kind == guard.Call && p.attempt.use != ignored && p.breaker.IsOpen() {
		return guard.Open
	}
	return guard.NoReason
}

func (p *permit) Withdraw() { p.withdraw(nil) }

func (p *permit) Leave() { p.withdraw(p) }

func (p *permit) withdraw(leaver *permit) {
	p.inside.End()
	if p.work.Kind == guard.Call && p.attempt.use != probe {
		return
	}
	b, ws := p.breaker, &p.breaker.waiters
	b.mu.Lock()
	defer b.mu.Unlock()
	ws.remove(p)
	p.giveBackProbe()
	if ws.held.Empty() {
		ws.alarm.Stop()
	}
	if leaver != nil && ws.quitter == leaver {
		ws.quitter = nil
		ws.callImpatient(p)
	}
}
