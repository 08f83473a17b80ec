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
)

func (p *permit) Flowing() {
	if p.attempt.use != ignored {
		p.succeed()
	}
}

func (p *permit) Report(o guard.Outcome) bool {
	p.inside.End()
	switch {
	case p.attempt.use == ignored:
	case o.Err == nil:
		p.succeed()
	case p.breaker.mayBeOutage(o):
		return p.fail(o) != charged && p.work.Kind != guard.Call
	default:
		p.failByItself(o)
	}
	return false
}

func (p *permit) succeed() {
	b := p.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.succeed(p.attempt) {
		b.close(p.work)
		p.attempt.generation = b.circuit.generation // A stream goes on.
	}
	p.attempt.use, p.history.counted = ordinary, false
	p.history.join(nil)
}

// failByItself takes a failure that cannot mean an outage.
func (p *permit) failByItself(o guard.Outcome) {
	b := p.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	if !o.Shared {
		b.evidence.blame(&p.history)
	}
	p.history.phase = min(p.history.phase, failing)
	p.giveBackProbe()
}

// fail takes a failure that may mean an outage, and asks for the cooldown that follows it.
func (p *permit) fail(o guard.Outcome) (result effect) {
	b := p.breaker
	defer func() { // Deferred, since the listeners of a breaker that opens may panic.
		switch result {
		case opens:
			first := b.cooldownAfter(backoff.Step{}, p.work)
			b.mu.Lock()
			defer b.mu.Unlock()
			b.startProbing(first)
		case needsProof:
			p.tries.start(b.cooldownAfter(p.tries.step, p.work), sched.Now())
		case charged, excused:
		}
	}()
	b.mu.Lock()
	defer b.mu.Unlock()
	return p.weigh(o)
}

func (p *permit) weigh(o guard.Outcome) effect {
	b, h := p.breaker, &p.history
	p.attempt.use = ordinary
	if !o.Shared {
		b.evidence.blame(h)
	}
	if !b.circuit.heeds(p.attempt.generation) {
		return excused
	}
	h.join(b.circuit.fail(!h.counted && !o.Quiet))
	h.counted = h.counted || !o.Quiet
	switch {
	case h.run.opened:
		b.open(p.work, o.Err)
		return opens
	case o.Shared:
		return excused
	case !o.Last || p.work.Kind != guard.Item || p.attempt.hadProof:
		h.phase = failing
		h.charged++
		return charged
	case h.phase != unproven:
		h.phase, p.unprovenSince = unproven, sched.Now()
	}
	return needsProof
}
