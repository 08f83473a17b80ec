package breaker

import (
	"time"

	"github.com/rebound-go/rebound/backoff"
)

// failuresToOpen is how many different calls or items must fail in a row.
const failuresToOpen = 10

type state uint8

const (
	closed state = iota
	open
)

// circuit decides when the breaker opens and closes. It is pure: the time is an argument.
type circuit struct {
	state      state
	generation uint64 // counts the changes; the outcome of an attempt from an earlier one is stale
	since      time.Duration
	run        *run // nil if nothing has failed since the last success
}

// run is failures with no success between.
type run struct {
	different int  // the calls and items that have failed
	opened    bool // it has opened the breaker
}

func (c *circuit) become(to state, now time.Duration) {
	*c = circuit{state: to, generation: c.generation + 1, since: now}
}

// heeds reports whether a failure from that generation says anything new.
func (c *circuit) heeds(generation uint64) bool {
	return c.state == closed && generation == c.generation
}

// succeed takes a success, and reports whether the breaker should close.
func (c *circuit) succeed(generation uint64) (closes bool) {
	if generation != c.generation {
		return false
	}
	c.run = nil
	return c.state == open
}

// fail takes a failure that the circuit heeds, and returns the run that it is part of. If
// that has opened, so should the breaker.
func (c *circuit) fail(counts bool) *run {
	if c.run == nil {
		c.run = new(run)
	}
	if counts {
		c.run.different++
	}
	c.run.opened = c.run.different == failuresToOpen
	return c.run
}

// cooldowns paces the tries at a service that may be down. It is pure too.
type cooldowns struct {
	step backoff.Step // its Previous is the length of the one that is running
	due  time.Duration
}

func (c *cooldowns) start(step backoff.Step, now time.Duration) {
	c.step, c.due = step, now+step.Previous
}

// claim reports whether a probe is due. If it does not start within a cooldown, the next is.
func (c *cooldowns) claim(now time.Duration) bool {
	if now < c.due {
		return false
	}
	c.due = now + max(c.step.Previous, time.Millisecond)
	return true
}
