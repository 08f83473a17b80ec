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
	hadCheck   bool // and so had a check; both count from the work's first failure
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
	spent // it has succeeded as an item's last, and the breaker has nothing of it left
)

// Join implements guard.Guard.
func (b *Breaker) Join(w *guard.Work, spare guard.Permit) guard.Permit {
	p := guard.Reuse[permit](spare)
	*p = permit{work: w, breaker: b, outer: guard.Enclosing(w.Context, b), waiter: p.waiter}
	b.noteLogger(w.Logger)
	if w.Kind != guard.Call && p.waiter == nil { // One that was never held has not touched its waiter.
		p.waiter = new(waiter)
		p.place.Value, p.amongUntried.Value, p.amongQuits.Value = p, p, p
	}
	return p
}

func (p *permit) situation() guard.Situation {
	if p.work.Item == nil {
		return guard.Situation{}
	}
	return p.work.Item.Situation()
}

func (p *permit) checksAtFailure(begun uint64) {
	if p.waiter != nil {
		p.firstCheck = begun
	}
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
	if p.waiter != nil {
		p.inside = p.insides.Enter(ctx, b)
	} else {
		p.inside = guard.Enter(ctx, b)
	}
	now := sched.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	p.attempt.stamp, p.attempt.hadProof = b.evidence.start(&p.history, b.stopwatch.read(now)), b.evidence.against(&p.history)
	p.attempt.hadCheck = p.history.phase >= failing && p.waiter != nil && b.checks.passed > p.firstCheck
	if p.attempt.use == probe {
		p.spendProbe(now)
	}
	return p.inside
}

func (p *permit) Heed(time.Duration) {}

func (p *permit) Reserve() guard.Reason {
	b := p.breaker
	if p.work.Kind != guard.Call || p.attempt.use == ignored || !b.IsOpen() {
		return guard.NoReason
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	p.work.RetryAfter = b.untilProbe(sched.Now())
	return guard.Open
}

func (p *permit) Withdraw() {
	p.inside.End()
	if p.work.Kind == guard.Call && p.attempt.use != probe {
		return
	}
	p.breaker.mu.Lock()
	defer p.breaker.mu.Unlock()
	p.withdraw()
}

func (p *permit) withdraw() {
	b := p.breaker
	b.waiters.remove(p)
	p.giveBackProbe()
	p.giveBackRoom()
	if b.waiters.held.Empty() {
		b.waiters.alarm.Stop()
	}
	if b.circuit.state == slowStart {
		b.offerRoom() // It may have been woken for room that it will not use.
	}
}

func (p *permit) Leave() {
	p.inside.End()
	if p.work.Kind == guard.Call && p.attempt.use != probe && p.history.phase < failing || p.attempt.use == spent {
		return
	}
	b, ws := p.breaker, &p.breaker.waiters
	b.mu.Lock()
	defer b.mu.Unlock()
	p.withdraw()
	b.evidence.acquit(&p.history)
	if ws.quitter == p {
		ws.quitter = nil
		ws.callImpatient(p)
	}
}
