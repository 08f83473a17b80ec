package breaker

import (
	"math"
	"time"

	"github.com/rebound-go/rebound/backoff"
)

const (
	// failuresToOpen is how many different calls or items must fail in a row.
	failuresToOpen = 10
	// failuresToOverrule takes its place, under a Check, for errors that are not telling.
	failuresToOverrule = 100
	slowStartTime      = 16 * time.Second
)

type state uint8

// In the states from open on, the breaker is open.
const (
	closed    state = iota
	slowStart       // it has just closed
	open            // by a run of failures; waiters are the probes
	down            // a check has failed; checks are the waiters' probes
	paused
)

// circuit decides when the breaker opens and closes. It is pure: the time is an argument.
type circuit struct {
	state      state
	generation uint64        // the outcome of an attempt from an earlier one is stale
	since      time.Duration // when it last opened or closed
	run        *run          // nil if nothing has failed since the last success or answer
}

// run is failures with no success or answer between.
type run struct {
	different int  // the calls and items that have failed
	telling   int  // those of them whose errors count toward failuresToOpen
	opened    bool // the breaker has, during it
}

func (c *circuit) isOpen() bool { return c.state >= open }

func (c *circuit) become(to state, now time.Duration) {
	if c.isOpen() != (to >= open) {
		c.since = now
	}
	if c.run != nil {
		c.run.opened = true
	}
	c.state, c.run = to, nil
	c.generation++
}

// heeds reports whether a failure from that generation says anything new.
func (c *circuit) heeds(generation uint64) bool { return !c.isOpen() && generation == c.generation }

// succeed takes a success, and reports whether the breaker should close.
func (c *circuit) succeed(generation uint64) (closes bool) {
	if generation != c.generation {
		return false
	}
	c.run = nil
	return c.isOpen()
}

// fail takes a failure that the circuit heeds, and reports whether the breaker should open.
func (c *circuit) fail(counts, telling bool) (opens bool) {
	if c.run == nil {
		c.run = new(run)
	}
	if counts {
		c.run.different++
		if telling {
			c.run.telling++
		}
	}
	return c.run.telling == failuresToOpen || c.run.different == failuresToOverrule
}

// atOnce returns how many items and streams may run together, in a slow start, and for how
// much longer. It ends a slow start that has had its time.
func (c *circuit) atOnce(now time.Duration) (limit int, lasts time.Duration) {
	age := now - c.since
	if c.state == slowStart && (age >= slowStartTime || age < 0) {
		c.state = closed
	}
	if c.state != slowStart {
		return math.MaxInt, 0
	}
	return 2 << (age / time.Second), time.Second - age%time.Second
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
