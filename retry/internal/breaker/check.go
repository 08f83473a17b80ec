package breaker

import (
	"errors"
	"fmt"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

const checkTime = 5 * time.Second

var errCheckHangs = errors.New("it has not returned in " + checkTime.String())

// checks are the calls of Options.Check, of which one runs at a time.
type checks struct {
	state  checkState
	begun  uint64 // numbers them
	passed uint64 // the latest that has
	wanted bool   // something has failed since the running one began
}

type checkState uint8

const (
	idle checkState = iota
	running
	overdue // it counts as failed, and has yet to return
)

// askForCheck has a check begin, now or after the one that is running.
func (b *Breaker) askForCheck(clock sched.Scheduler) {
	c := &b.checks
	if c.wanted = c.state != idle; c.wanted {
		return
	}
	c.state = running
	c.begun++
	generation := b.circuit.generation
	clock.Go(func() { b.runCheck(clock, generation) })
}

// runCheck runs on a goroutine of its own, without the lock.
func (b *Breaker) runCheck(clock sched.Scheduler, generation uint64) {
	ctx, cancel := clock.WithTimeout(clock.Context(), checkTime)
	inside := guard.Enter(ctx, b) // The check may use a client that has this breaker.
	number := b.checks.begun      // Nothing changes it while this one runs.
	hangs := clock.AfterFunc(checkTime, func() { b.concludeCheck(clock, number, generation, errCheckHangs, overdue) })
	var err error
	ticket, returned := clock.Ticket(), false
	defer func() {
		if !returned {
			err = fault.Recovered(recover())
		}
		inside.End()
		hangs.Stop()
		cancel()
		clock.Rejoin(ticket)
		b.concludeCheck(clock, number, generation, err, idle)
	}()
	err = b.opts.Check(inside)
	returned = true
}

// concludeCheck has no caller to give a panic in user code to, so it logs that.
func (b *Breaker) concludeCheck(clock sched.Scheduler, number, generation uint64, err error, to checkState) {
	w := &guard.Work{Clock: clock}
	panicked := fault.Contain(func() {
		var last *backoff.Step
		defer func() {
			if last != nil {
				b.startCooldown(*last, w)
			}
		}()
		b.mu.Lock()
		defer b.mu.Unlock()
		last = b.weighCheck(w, number, generation, err, to)
	})
	fault.LogPanic("retry: a breaker's OnChange or Cooldown panicked", errors.Join(panicked, w.Panicked))
}

// weighCheck returns the latest cooldown, if another must start.
func (b *Breaker) weighCheck(w *guard.Work, number, generation uint64, err error, to checkState) (last *backoff.Step) {
	c, state := &b.checks, b.circuit.state
	if c.begun != number || c.state == idle {
		return nil // Its timer was late.
	}
	was := c.state
	c.state = to
	switch {
	case was == overdue || state == paused || generation != b.circuit.generation && state != open:
	case err == nil:
		c.passed = number
		b.waiters.releaseUnproven(nil)
		if state == down {
			b.close(w)
		}
	case state == down:
		last = new(b.waiters.step)
	default:
		b.open(down, w, fmt.Errorf("the check failed: %w", err))
		last = new(backoff.Step)
	}
	if c.wanted && c.state == idle && b.circuit.state < down {
		b.askForCheck(w.Clock)
	}
	if last == nil && b.circuit.state == down {
		b.sendProbe()
	}
	return last
}
