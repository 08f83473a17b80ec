package retry

import (
	"context"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// trial is the pass of a Breaker: the case for and against one piece of work. What
// the breaker's lists reach is guarded by its lock.
type trial struct {
	*visitor
	breaker        *Breaker
	outer, attempt *admitted

	// The attempt that was admitted last.
	watched  bool // its outcome is to count
	probe    bool
	cooldown backoff.Step // that follows it, if it is a probe
	epoch    uint64
	number   uint64
	began    time.Duration
	evidence bool // other work had succeeded before it began

	tried, failed bool
	counted       bool // toward opening, which happens once in its life
	failedAt      uint64
	streak        *streak
	inStreak      int // its failures in that streak that used up a retry

	needsEvidence bool
	*waiting
}

// waiting is the part of a trial that only work which has to wait needs.
type waiting struct {
	tries                           probing // while it lacks evidence
	lacksSince                      time.Duration
	place, amongUntried, amongQuits fifo.Link[*trial]
}

func (b *Breaker) join(v *visitor) pass {
	t := &trial{visitor: v, breaker: b, outer: enclosing(v.ctx, b)}
	b.noteLogger(v.logger)
	if v.kind != forCall {
		t.waiting = new(waiting)
		t.place.Value, t.amongUntried.Value, t.amongQuits.Value = t, t, t
	}
	return t
}

func (t *trial) admit(r request) (a admission) {
	b := t.breaker
	t.watched, t.probe = !r.copy && !t.outer.running(), false
	if r.copy && b.IsOpen() {
		return admission{refusal: ErrOpen}
	} else if !t.watched {
		return a
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.failed && !t.tried {
		t.recall(r.since)
	}
	t.epoch = b.epoch.Load()
	if b.IsOpen() {
		b.now(t.clock)
	}
	switch {
	case b.IsOpen() && t.kind == forCall:
		a = t.askAsCaller()
	case b.IsOpen():
		a = t.askAsWaiter(r)
	case t.needsEvidence && b.proven <= t.failedAt:
		a = t.askWithoutEvidence(r)
	}
	if t.probe {
		t.cooldown = t.after(t.probing().step)
	}
	if t.probe && t.panicked != nil {
		t.probe = false
		t.spendProbe(sched.Now())
	}
	if t.streak != nil && t.streak.opened {
		a.refund, t.inStreak = t.inStreak, 0
	}
	if a.hold == 0 {
		t.leaveLines()
	}
	return a
}

// recall takes up the case of an item that first failed, at the given time, before it was parked.
func (t *trial) recall(since time.Duration) {
	b := t.breaker
	t.tried, t.failed, t.counted, t.failedAt = true, true, true, b.starts
	if b.proven > 0 && b.provenAt > since {
		t.failedAt = 0
	}
	if b.starts == 0 {
		b.untriedAt = sched.Now()
	}
}

func (t *trial) askAsCaller() admission {
	p := &t.breaker.callers
	if now := sched.Now(); now >= p.due {
		p.probe, p.due = t, now+max(p.step.Previous, time.Millisecond)
	}
	if p.probe != t {
		return admission{refusal: ErrOpen}
	}
	t.probe = true
	return admission{probe: true}
}

func (t *trial) askAsWaiter(r request) admission {
	b := t.breaker
	if b.waiters.probe != t && !t.place.Linked() {
		first := b.held.Empty()
		b.held.Push(&t.place)
		if !t.tried {
			b.untried.Push(&t.amongUntried)
		}
		if first {
			b.sendProbe()
		}
	}
	patience := t.patienceLeft(r)
	switch {
	case patience == 0:
		return admission{refusal: ErrExhausted}
	case b.waiters.probe == t && !r.rider:
		t.probe = true
		return admission{probe: true}
	case b.waiters.probe == t:
		patience = time.Nanosecond // It will lead a call of its own.
	}
	return admission{hold: patience, outage: true, since: b.changedAt}
}

func (t *trial) askWithoutEvidence(r request) admission {
	patience, rest := t.patienceLeft(r), t.tries.due-sched.Now()
	switch {
	case patience == 0:
		return admission{refusal: ErrExhausted}
	case rest <= 0:
		return admission{probe: true}
	case !t.place.Linked():
		t.breaker.unproven.Push(&t.place)
	}
	return admission{hold: min(patience, rest), outage: true, since: t.lacksSince}
}

// patienceLeft returns how long to wait before asking again, or 0 if the work is to
// give up without evidence. That happens to one item at a time, since the item behind
// it is untried work, which may well bring the evidence for all the others.
func (t *trial) patienceLeft(r request) time.Duration {
	b := t.breaker
	triedHere := t.number > 0 // One that is back from parking may have failed only once, long ago.
	if !r.failed || !triedHere || r.endless || b.opts.IsOutage != nil {
		return forever
	}
	left := max(r.since, b.untriedAt) + b.opts.Patience - sched.Now()
	switch {
	case left <= 0 && b.quitter == nil && b.untried.Empty() && (b.waiters.probe == nil || b.waiters.probe.tried):
		b.quitter = t
		return 0
	case left <= 0 && b.quitter != nil:
		if !t.amongQuits.Linked() {
			b.impatient.Push(&t.amongQuits)
		}
		return forever
	}
	b.callImpatient(t)
	if left <= 0 {
		return b.opts.Patience
	}
	return left
}

// callImpatient wakes the next of those that waited for a quitter, unless there is
// another. Each passes the call on when it has had its answer.
func (b *Breaker) callImpatient(answered *trial) {
	answered.amongQuits.Remove()
	if b.quitter == nil && !b.impatient.Empty() {
		b.impatient.Front().wake()
	}
}

func (t *trial) begin(ctx context.Context) context.Context {
	if !t.watched {
		return ctx
	}
	b := t.breaker
	t.attempt = &admitted{Context: ctx, by: b}
	b.mu.Lock()
	defer b.mu.Unlock()
	t.number, t.began = b.start(!t.tried)
	t.tried, t.evidence = true, t.failed && b.proven > t.failedAt
	if t.probe {
		t.spendProbe(t.began)
	}
	return t.attempt
}

// spendProbe begins the next cooldown. From here on, a probe that hangs holds up no other.
func (t *trial) spendProbe(now time.Duration) {
	if p := t.probing(); p.probe == t {
		p.probe = nil
		p.restart(t.cooldown, now)
		t.breaker.sendProbe()
	}
}

func (t *trial) probing() *probing {
	if t.kind == forCall {
		return &t.breaker.callers
	}
	return &t.breaker.waiters
}

func (t *trial) report(o outcome) (excused bool) {
	if !o.ongoing {
		t.attempt.end()
	}
	if !t.watched {
		return false
	}
	b := t.breaker
	outage := o.err != nil && b.mayBeOutage(o)
	excused, changed := t.weigh(o, outage)
	if changed {
		b.announce()
	}
	return excused
}

func (t *trial) weigh(o outcome, outage bool) (excused, changed bool) {
	b := t.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	epoch := b.epoch.Load()
	if o.err != nil && !o.shared && !t.failed {
		t.failed, t.failedAt = true, b.starts
	}
	switch {
	case o.err == nil:
		t.succeed()
	case outage:
		excused = t.fail(o) && t.kind != forCall
	default:
		t.needsEvidence = false
		t.giveBackProbe()
	}
	t.probe = false
	return excused, b.epoch.Load() != epoch
}

func (t *trial) succeed() {
	b := t.breaker
	b.prove(t.number, t.began)
	if t.epoch == b.epoch.Load() {
		b.streak = nil
		if b.IsOpen() {
			b.set(false, t, nil)
		}
		t.epoch = b.epoch.Load()
	}
	t.counted, t.streak, t.inStreak = false, nil, 0 // A stream goes on.
}

// fail takes a failure that may mean an outage, and reports whether it is excused.
func (t *trial) fail(o outcome) (excused bool) {
	b := t.breaker
	if b.IsOpen() || t.epoch != b.epoch.Load() {
		return true
	}
	if b.streak == nil {
		b.streak = new(streak)
	}
	if t.streak != b.streak {
		t.streak, t.inStreak = b.streak, 0
	}
	if !t.counted && !o.quiet {
		t.counted = true
		b.streak.counted++
	}
	if b.streak.counted == failuresToOpen {
		b.streak.opened = true
		b.set(true, t, o.err)
		return true
	}
	if o.shared {
		return true
	}
	lacks := o.last && t.kind == forItem && !t.evidence
	if lacks {
		now := sched.Now()
		if !t.needsEvidence {
			t.lacksSince = now
		}
		t.tries.restart(t.after(t.tries.step), now)
	} else {
		t.inStreak++
	}
	t.needsEvidence = lacks
	return lacks
}

// giveBackProbe lets the next probe start at once, if this one has shown nothing.
func (t *trial) giveBackProbe() {
	b, p := t.breaker, t.probing()
	if p.probe == t || t.probe && t.epoch == b.epoch.Load() {
		p.probe, p.due = nil, sched.Now()
		b.sendProbe()
	}
	t.probe = false
}

func (t *trial) heed(time.Duration) {}

func (t *trial) reserve() error {
	if t.kind == forCall && t.watched && t.breaker.IsOpen() {
		return ErrOpen
	}
	return nil
}

func (t *trial) withdraw(final bool) {
	t.attempt.end()
	if t.kind == forCall && !t.probe {
		return
	}
	b := t.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	t.leaveLines()
	t.giveBackProbe()
	if b.held.Empty() {
		b.alarm.stop()
	}
	if final && b.quitter == t {
		b.quitter = nil
		b.callImpatient(t)
	}
}

func (t *trial) leaveLines() {
	if t.waiting == nil {
		return
	}
	t.place.Remove()
	t.amongUntried.Remove()
	if t.amongQuits.Linked() {
		t.breaker.callImpatient(t)
	}
}
