package suspect

import "time"

const (
	// startTime is how long others are held up for a suspect that does not start,
	// because its key or its own guard holds it.
	startTime = time.Second
	// noiseTime is how long suspects wait for quiet, which retries may never give.
	noiseTime = 10 * time.Second
	// stallTime is how long others are held up to save their deliveries. There must be
	// an end to that: they may be another tenant's, or the evidence that a breaker needs.
	stallTime = 10 * time.Minute
)

// Isolation decides when messages are let in, and when more are received. The zero
// Isolation holds up nothing.
type Isolation struct {
	alone     period // of the suspect that was let in, until it proves harmless
	underWay  bool   // it is in the handler, or will never be
	noisy     period // of suspects that find no quiet
	nearLimit int    // messages near the limit that have been let in
	stall     period // from the first of those, until the suspects are through
}

// period is a time that may not have begun.
type period struct {
	begun bool
	since time.Duration
}

func (p *period) begin(now time.Duration) {
	if !p.begun {
		*p = period{true, now}
	}
}

func (p period) hasLasted(d, now time.Duration) bool { return p.begun && now-p.since >= d }

// View is what the member is doing.
type View struct {
	Now time.Duration
	// Quiet says that all that has been let in is waiting.
	Quiet bool
	// Runnable says that some message waits only for a worker, or for a limiter that all share.
	Runnable bool
	Breaker  Breaker
}

// Breaker is the state of the breaker that all messages pass.
type Breaker uint8

// Its states.
const (
	Closed Breaker = iota // or there is none
	Open
	WantsProbe
)

// Entry is how a message is let in.
type Entry uint8

// The entries.
const (
	NotYet Entry = iota
	Freely
	Alone          // call Start and Clear as it moves on
	AloneNearLimit // and Release when it has gone
)

// LetIn decides about the first candidate. A suspect must be asked about only when nothing
// is being received, and, if it is fit, when there is no surplus.
func (i *Isolation) LetIn(c Candidate, v View) Entry {
	switch {
	case i.alone.begun:
		return NotYet
	case !c.Suspect:
		i.noisy.begun, i.stall.begun = false, i.nearLimit > 0
		return Freely
	case !c.Unfit && !i.hasWaitedForQuiet(v):
		return NotYet
	}
	i.alone.begin(v.Now)
	i.underWay = c.Unfit
	if c.Spare > FewSpares {
		return Alone
	}
	i.nearLimit++
	i.stall.begin(v.Now)
	return AloneNearLimit
}

func (i *Isolation) hasWaitedForQuiet(v View) bool {
	if v.Quiet {
		i.noisy.begun = false
		return true
	}
	i.noisy.begin(v.Now)
	return i.noisy.hasLasted(noiseTime, v.Now)
}

// Start says that the suspect that is alone has reached the handler.
func (i *Isolation) Start() { i.underWay = true }

// Clear lets others run beside it.
func (i *Isolation) Clear() { i.alone.begun = false }

// Release says that a message that was near the limit has gone.
func (i *Isolation) Release() { i.nearLimit-- }

// StaysAlone reports whether others must go on waiting for the suspect that is alone.
func (i *Isolation) StaysAlone(v View) bool {
	switch {
	case i.alone.hasLasted(stallTime, v.Now):
		return false
	case i.underWay || !i.alone.hasLasted(startTime, v.Now):
		return true
	case v.Breaker != Closed:
		return v.Breaker == Open // The next one could not run either, but as a probe.
	}
	return v.Runnable // It may only be waiting for a limiter.
}

// Bars reports whether nothing is to be received. What came behind a message near the
// limit may be as near, and would spend a delivery on waiting for its key or a breaker.
func (i *Isolation) Bars(now time.Duration) bool {
	return i.alone.begun || i.nearLimit > 0 && !i.stall.hasLasted(stallTime, now)
}

// NextLimit returns how soon time alone may change an answer, or 0 if it cannot.
func (i *Isolation) NextLimit(now time.Duration) (soonest time.Duration) {
	for _, limit := range []struct {
		period
		length time.Duration
	}{{i.alone, startTime}, {i.alone, stallTime}, {i.noisy, noiseTime}, {i.stall, stallTime}} {
		if left := limit.since + limit.length - now; limit.begun && left > 0 && (soonest == 0 || left < soonest) {
			soonest = left
		}
	}
	return soonest
}
