package breaker

import (
	"slices"
	"time"

	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// probes lets one piece of work through in each cooldown.
type probes struct {
	cooldowns
	chosen *permit // it has been let through, and has yet to begin
}

// waiters are the items and streams that a breaker holds. Each is in held or in unproven,
// and may also be in one of the other two lists.
type waiters struct {
	probes
	held      fifo.List[*permit] // wait for the breaker to close, in order of arrival
	unproven  fifo.List[*permit] // wait for evidence, or a check, while it is closed
	untried   fifo.List[*permit] // have made no attempt
	impatient fifo.List[*permit] // would give up without evidence, but for the quitter
	quitter   *permit            // is giving up without evidence
	alarm     guard.Alarm        // for the next probe, while any is held
}

// waiter is the part of a permit that only work which can wait needs.
type waiter struct {
	hold         guard.Hold
	insides      guard.Insides
	tries        cooldowns     // of its own, while it is unproven
	waitingSince time.Duration // when it had used its retries, by the stopwatch
	// The checks that had begun at its first failure, and those that it cannot go on by.
	firstCheck, awaitedCheck        uint64
	hasRoom                         bool // in a slow start
	place, amongUntried, amongQuits fifo.Link[*permit]
}

func (ws *waiters) remove(p *permit) {
	if p.waiter == nil {
		return
	}
	p.place.Remove()
	p.amongUntried.Remove()
	if p.amongQuits.Linked() {
		ws.callImpatient(p)
	}
}

func (ws *waiters) release(p *permit) {
	ws.remove(p)
	p.work.Waker.Wake()
}

func (ws *waiters) releaseAll() {
	ws.alarm.Stop()
	for !ws.held.Empty() {
		ws.release(ws.held.Front())
	}
}

// releaseUnproven wakes those against whom there is evidence, or with nil all of them.
func (ws *waiters) releaseUnproven(e *evidence) {
	if ws.unproven.Empty() {
		return
	}
	for _, p := range slices.Collect(ws.unproven.All()) {
		if e == nil || p.history.phase == unproven && e.against(&p.history) {
			ws.release(p)
		}
	}
}

func (ws *waiters) holdUnproven() {
	for !ws.unproven.Empty() {
		ws.held.Push(&ws.unproven.Pop().place)
	}
}

// callImpatient wakes the next of those that waited for a quitter, unless there is
// another. Each passes the call on when it has had its answer.
func (ws *waiters) callImpatient(answered *permit) {
	answered.amongQuits.Remove()
	if ws.quitter == nil && !ws.impatient.Empty() {
		ws.impatient.Front().work.Waker.Wake()
	}
}

// hasUntried reports whether work that has made no attempt waits for one.
func (ws *waiters) hasUntried() bool {
	return !ws.untried.Empty() || ws.chosen != nil && ws.chosen.history.phase == untried
}

// patienceLeft returns how long p should wait before asking again, or 0 if it is to give
// up without evidence. That happens to one item at a time, since the item behind it is
// untried work, which may well bring the evidence for all the others.
func (ws *waiters) patienceLeft(p *permit, patience, quietFor time.Duration) time.Duration {
	switch left := patience - quietFor; {
	case left > 0:
		ws.callImpatient(p)
		return left
	case ws.quitter != nil:
		if !p.amongQuits.Linked() {
			ws.impatient.Push(&p.amongQuits)
		}
		return guard.Forever
	case ws.hasUntried():
		ws.callImpatient(p)
		return patience
	}
	ws.quitter = p
	return 0
}

// sendProbe starts a check, or lets one of the waiters through, if a cooldown is over. It
// picks the one that is least like the work that has failed, and sets the alarm for the next.
func (b *Breaker) sendProbe() {
	ws, state := &b.waiters, b.circuit.state
	ws.alarm.Stop()
	if ws.held.Empty() || state == paused || state == down && b.checks.state == running {
		return
	}
	now, next := sched.Now(), ws.held.Front()
	if !ws.untried.Empty() {
		next = ws.untried.Back()
	}
	switch {
	case state == down && b.checks.state == idle && now >= ws.due:
		b.askForCheck(next.work.Clock)
		return
	case ws.claim(now): // That is so too while a check hangs.
		ws.chosen = next
		ws.release(next)
	}
	if !ws.held.Empty() {
		ws.alarm.Set(ws.held.Front().work.Clock, ws.due-now, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.sendProbe()
		})
	}
}
