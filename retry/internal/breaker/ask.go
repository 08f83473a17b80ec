package breaker

import (
	"time"

	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

func (p *permit) Admit(r guard.Request) guard.Admission {
	b := p.breaker
	switch {
	case r.Role == guard.Copy && b.IsOpen():
		return refused(guard.Open)
	case r.Role == guard.Copy || p.outer.Running():
		p.attempt.use = ignored
		return guard.Admission{}
	}
	if calm := b.calm.Load(); calm > 0 && r.Follows == guard.NoFailure && p.history.phase == untried && p.attempt.use == ignored {
		p.attempt.use, p.attempt.generation = ordinary, calm-1 // It is new to a closed breaker.
		return guard.Admission{}
	}
	a := p.ask(r)
	if p.attempt.use == probe {
		p.prepareProbe()
	}
	return a
}

func refused(why guard.Reason) guard.Admission {
	return guard.Admission{Verdict: guard.Refused, Reason: why}
}

func (p *permit) held(atMost, since time.Duration) guard.Admission {
	p.hold = guard.Hold{By: p.breaker, For: guard.Service, AtMost: atMost, Since: since}
	return guard.Admission{Verdict: guard.Held, Hold: &p.hold}
}

func (p *permit) ask(r guard.Request) (a guard.Admission) {
	b := p.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	p.catchUp(r)
	switch {
	case b.circuit.isOpen() && p.work.Kind == guard.Call:
		a = p.askAsCaller(b.now(p.work.Clock))
	case b.circuit.isOpen():
		p.giveBackRoom()
		a = p.askAsWaiter(r, b.now(p.work.Clock))
	case p.history.phase == unproven:
		a = p.askWithoutEvidence(sched.Now())
	case p.history.phase > unproven:
		a = p.askWithoutCheck(sched.Now())
	}
	if b.circuit.state == slowStart && a.Verdict < guard.Held && p.work.Kind != guard.Call && r.Role != guard.BatchMember {
		if room := p.askForRoom(); room.Verdict == guard.Held {
			a = room
		}
	}
	if b.circuit.state == closed {
		b.calm.Store(b.circuit.generation + 1)
	}
	a.Refund = p.history.refund()
	if a.Verdict != guard.Held {
		b.waiters.remove(p)
	}
	return a
}

// catchUp takes in what has happened since the work last asked.
func (p *permit) catchUp(r guard.Request) {
	b := p.breaker
	if r.Follows != guard.NoFailure && p.history.phase == untried {
		b.evidence.recall(&p.history, b.stopwatch.read(r.Since), b.stopwatch.read(sched.Now()))
		p.checksAtFailure(b.checks.begun)
	}
	if p.history.phase > unproven && p.attempt.generation != b.circuit.generation {
		p.history.phase = failing // The service has been down since.
	}
	if probes := p.probes(); p.attempt.use == probe && probes.chosen != nil {
		probes.chosen = p // It has waited for a limiter, and the one that took its place has not begun either.
	}
	p.attempt.use, p.attempt.generation = ordinary, b.circuit.generation
}

func (p *permit) askAsCaller(now time.Duration) guard.Admission {
	b := p.breaker
	if b.circuit.state != paused && b.callers.claim(now) {
		b.callers.chosen = p
	}
	if b.callers.chosen != p {
		p.work.RetryAfter = b.untilProbe(now)
		return refused(guard.Open)
	}
	return p.admitProbe()
}

// untilProbe returns how long a call that is refused should stay away.
func (b *Breaker) untilProbe(now time.Duration) time.Duration {
	if left := b.callers.due - now; left < guard.Forever/2 {
		return max(left, 0)
	}
	return b.callers.step.Previous
}

func (p *permit) admitProbe() guard.Admission {
	p.attempt.use, p.attempt.cooldown = probe, p.probes().step
	return guard.Admission{Verdict: guard.Probe}
}

func (p *permit) askAsWaiter(r guard.Request, now time.Duration) guard.Admission {
	b, ws := p.breaker, &p.breaker.waiters
	p.awaitClosing()
	if b.circuit.state == paused {
		return p.held(guard.Forever, b.circuit.since)
	}
	patience, mayProbe := p.patienceLeft(now), ws.chosen == p
	if p.situation().Parked && !p.work.Endless {
		// One that was never tried gets an attempt, so that it does not give up unheard.
		mayProbe = mayProbe || p.history.phase < failing && b.opts.outlasts(now-b.circuit.since)
		if !mayProbe && p.hasFailedTooLong(now) {
			patience = 0
		}
	}
	switch {
	case patience == 0:
		return refused(guard.Exhausted)
	case mayProbe && r.Role != guard.BatchMember:
		return p.admitProbe()
	case mayProbe:
		patience = time.Nanosecond // It will lead a call of its own.
	}
	return p.held(patience, b.circuit.since)
}

func (p *permit) hasFailedTooLong(now time.Duration) bool {
	b := p.breaker
	return p.history.phase >= failing && b.opts.outlasts(b.stopwatch.read(now)-p.history.since)
}

func (p *permit) awaitClosing() {
	ws := &p.breaker.waiters
	if ws.chosen == p || p.place.In(&ws.held) {
		return
	}
	first := ws.held.Empty()
	p.place.Remove()
	ws.held.Push(&p.place)
	if p.history.phase == untried {
		ws.untried.Push(&p.amongUntried)
	}
	if first {
		p.breaker.sendProbe()
	}
}

func (p *permit) askWithoutEvidence(now time.Duration) guard.Admission {
	b, h := p.breaker, &p.history
	if b.evidence.against(h) && (!h.known || b.evidence.failsAlone(h, p.situation())) {
		return guard.Admission{}
	}
	patience, cooling := p.patienceLeft(now), p.tries.due-now
	if b.opts.Check == nil && b.opts.IsOutage == nil && b.evidence.mayQuitQuickly(h, p.situation()) {
		patience = min(patience, max(p.waitingSince+quickPatience-b.stopwatch.read(now), 0))
	}
	switch {
	case patience == 0:
		b.evidence.atQuit = b.evidence.successes
		return refused(guard.Exhausted)
	case cooling <= 0:
		return guard.Admission{Verdict: guard.Probe}
	case !p.place.Linked() && !b.evidence.against(h):
		b.waiters.unproven.Push(&p.place)
	}
	return p.heldForProof(min(patience, cooling), now)
}

func (p *permit) askWithoutCheck(now time.Duration) guard.Admission {
	b := p.breaker
	switch passed := b.checks.passed > p.awaitedCheck; {
	case passed && p.history.phase == accused:
		return refused(guard.Exhausted)
	case passed:
		return guard.Admission{}
	}
	patience := p.patienceLeft(now)
	if patience == 0 {
		return refused(guard.Exhausted)
	}
	if !p.place.Linked() {
		b.waiters.unproven.Push(&p.place)
	}
	if b.checks.state == idle {
		b.askForCheck(p.work.Clock)
	}
	return p.heldForProof(patience, now)
}

func (p *permit) heldForProof(atMost, now time.Duration) guard.Admission {
	a := p.held(atMost, now-(p.breaker.stopwatch.read(now)-p.waitingSince))
	p.hold.For, p.hold.Known = guard.Proof, p.history.known
	return a
}

// patienceLeft returns how long to wait before asking again, or 0 if the work is to give up.
func (p *permit) patienceLeft(now time.Duration) time.Duration {
	b := p.breaker
	patience := b.opts.patience(&p.history, b.circuit.state)
	triedHere := p.attempt.stamp.number > 0 // One that is back from parking may have failed only once, long ago.
	if p.history.phase < failing || !triedHere || p.work.Endless || patience == guard.Forever {
		return guard.Forever
	}
	left := b.waiters.patienceLeft(p, patience, b.evidence.quietFor(&p.history, b.stopwatch.read(now)))
	if left == 0 {
		b.evidence.atQuit = b.evidence.successes
	}
	return left
}
