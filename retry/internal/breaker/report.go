package breaker

import (
	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// effect is what comes of a failure.
type effect uint8

const (
	charged    effect = iota // it uses up a retry
	excused                  // it does not
	opens                    // it is excused, and opens the breaker
	needsProof               // it is excused, since the item cannot give up yet
	lastCheck                // the item gives up if the next check passes
)

func (p *permit) Flowing() {
	if p.attempt.use != ignored {
		p.succeed()
	}
}

func (p *permit) Report(o *guard.Outcome) guard.Ruling {
	p.inside.End()
	if isOutage := p.breaker.opts.IsOutage; isOutage != nil && o.Err != nil && o.Fault != guard.Bug {
		o.Fault = guard.Answer
		if isOutage(o.Err) {
			o.Fault = guard.Outage
		}
	}
	switch {
	case p.attempt.use == ignored:
	case o.Skipped:
		p.skip()
	case o.Err == nil:
		p.succeed()
	case o.Fault == guard.Answer || o.Fault == guard.Bug:
		p.failByItself(o)
	default:
		return p.fail(o).ruling(p.work.Kind)
	}
	return guard.Charged
}

func (e effect) ruling(kind guard.Kind) guard.Ruling {
	switch {
	case e == charged || kind == guard.Call:
		return guard.Charged
	case e == lastCheck:
		return guard.Undecided
	}
	return guard.Excused
}

func (p *permit) succeed() {
	b := p.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	b.evidence.acquit(&p.history)
	if b.succeed(p.attempt) {
		b.close(p.work)
		p.attempt.generation = b.circuit.generation // A stream goes on.
	}
	p.attempt.use = ordinary
	p.giveBackRoom()
	if p.work.Kind == guard.Item && b.circuit.state == closed && b.waiters.chosen != p && b.waiters.quitter != p {
		p.attempt.use = spent
	}
}

func (p *permit) skip() {
	b := p.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	b.evidence.acquit(&p.history)
	p.giveBackProbe()
	p.giveBackRoom()
}

// failByItself takes a failure that cannot mean an outage. An answer shows that the service is up.
func (p *permit) failByItself(o *guard.Outcome) {
	b := p.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	p.blame(o)
	p.history.phase = min(p.history.phase, failing)
	switch {
	case o.Fault == guard.Bug:
		p.giveBackProbe()
	case b.circuit.state != down && b.circuit.succeed(p.attempt.generation):
		b.close(p.work)
	}
	p.attempt.use = ordinary
	p.giveBackRoom()
}

func (p *permit) blame(o *guard.Outcome) {
	b := p.breaker
	p.history.known = o.Fault == guard.Outage
	if !o.Shared && b.evidence.blame(&p.history, b.stopwatch.read(sched.Now())) {
		p.checksAtFailure(b.checks.begun)
	}
}

// fail takes a failure that may mean an outage, and asks for the cooldown that follows it.
func (p *permit) fail(o *guard.Outcome) (result effect) {
	b := p.breaker
	defer func() { // Deferred, since the listeners of a breaker that opens may panic.
		if result == opens {
			b.startCooldown(backoff.Step{}, p.work)
		} else if result == needsProof && p.history.phase == unproven {
			p.tries.start(b.cooldownAfter(p.tries.step, p.work), sched.Now())
		}
	}()
	b.mu.Lock()
	defer b.mu.Unlock()
	result = p.weigh(o)
	p.attempt.use = ordinary
	p.giveBackRoom()
	if b.opts.Check != nil && b.circuit.state < down {
		b.askForCheck(p.work.Clock)
	}
	return result
}

func (p *permit) weigh(o *guard.Outcome) effect {
	b, h := p.breaker, &p.history
	p.blame(o)
	if !b.circuit.heeds(p.attempt.generation) {
		if h.phase > unproven {
			h.phase = failing // The service has been down since the checks that it had.
		}
		return excused
	}
	tooMany := b.circuit.fail(!h.counted && !o.Quiet, b.opts.Check == nil || h.known || o.TimedOut)
	h.join(b.circuit.run)
	h.counted = h.counted || !o.Quiet
	switch {
	case tooMany:
		b.open(open, p.work, o.Err)
		return opens
	case o.Shared:
		return excused
	case o.Last && p.work.Kind == guard.Item:
		if lacking := p.lacks(); lacking != failing {
			return p.await(lacking)
		}
	}
	h.phase = failing
	h.charged++
	return charged
}

// lacks returns the phase in which an item that has used its retries must wait, or else failing.
func (p *permit) lacks() phase {
	b, h, at := p.breaker, &p.history, p.situation()
	checked := b.opts.Check != nil
	proven := p.attempt.hadProof && (!h.known || b.evidence.failsAlone(h, at))
	switch {
	case at.Parked && !p.work.Endless && p.hasFailedTooLong(sched.Now()):
		return failing
	case !proven && (h.known || !checked):
		return unproven
	case !checked:
		return failing
	case p.attempt.hadCheck:
		return accused
	}
	return unchecked
}

func (p *permit) await(lacking phase) effect {
	b := p.breaker
	if p.history.phase < unproven {
		p.waitingSince = b.stopwatch.read(sched.Now())
	}
	p.history.phase, p.awaitedCheck = lacking, p.firstCheck
	if lacking != accused {
		return needsProof
	}
	p.awaitedCheck = b.checks.begun
	return lastCheck
}
