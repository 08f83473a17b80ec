// Package breaker is the inside of retry.Breaker. Its circuit and its evidence are pure.
// The Breaker around them has the lock, the timer and the waiters, and calls user code only
// after it has unlocked.
package breaker

import (
	"cmp"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/after"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// Options is retry.BreakerOptions, which is documented there.
type Options struct {
	IsOutage func(error) bool
	Cooldown backoff.Strategy
	Patience time.Duration
	OnChange func(open bool)
}

// Breaker is a guard. It is safe for concurrent use.
type Breaker struct {
	// Shell is the retry.Breaker that has this one inside.
	Shell any

	opts   Options
	isOpen atomic.Bool // the circuit's state, for those who do not lock
	// The logger of the latest work that had one, for changes caused by work that has none.
	logger atomic.Pointer[slog.Logger]

	mu        after.Mutex
	timeline  guard.Timeline
	circuit   circuit
	evidence  evidence
	callers   probes // for work that does not wait
	waiters   waiters
	listeners []func(open bool)
	openedTo  *slog.Logger // it heard of the opening, so it must hear of the closing
}

// New returns a closed breaker.
func New(opts Options) *Breaker {
	opts.Patience = min(cmp.Or(opts.Patience, 10*time.Minute), guard.Forever/2)
	if opts.Cooldown == nil {
		opts.Cooldown = guard.DefaultCooldown
	}
	b := &Breaker{opts: opts}
	b.Listen(opts.OnChange)
	return b
}

// IsOpen reports whether the breaker takes the service to be down.
func (b *Breaker) IsOpen() bool { return b.isOpen.Load() }

// Listen has onChange, unless it is nil, called as Options.OnChange is.
func (b *Breaker) Listen(onChange func(open bool)) {
	if onChange == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listeners = append(b.listeners, onChange)
}

func (b *Breaker) noteLogger(logger *slog.Logger) {
	if logger != nil && logger != b.logger.Load() {
		b.logger.Store(logger)
	}
}

func (b *Breaker) mayBeOutage(o guard.Outcome) bool {
	if b.opts.IsOutage == nil || o.Fault == guard.Bug {
		return o.Fault == guard.Unknown
	}
	return b.opts.IsOutage(o.Err)
}

// cooldownAfter returns the cooldown that follows last. If the user's function panics, that
// ends the work, and the default takes its place. The caller does not hold the lock.
func (b *Breaker) cooldownAfter(last backoff.Step, w *guard.Work) backoff.Step {
	step := backoff.Step{Retry: last.Retry + 1, Previous: last.Previous, Rand: w.Clock.Rand()}
	length := guard.DefaultCooldown(step)
	w.Panicked = cmp.Or(fault.Contain(func() { length = b.opts.Cooldown(step) }), w.Panicked)
	step.Previous = min(max(length, 0), guard.Forever/2)
	return step
}

// now reads the clock. On a new one, the next attempt is a probe. The caller holds the
// lock, as it does for the methods below.
func (b *Breaker) now(clock sched.Scheduler) time.Duration {
	now, anew := b.timeline.Read(clock)
	if anew {
		b.circuit.since = now
		b.resetProbes(cooldowns{due: now})
		b.evidence.untriedAt, b.evidence.proven.began = min(b.evidence.untriedAt, now), min(b.evidence.proven.began, now)
	}
	return now
}

func (b *Breaker) resetProbes(c cooldowns) {
	b.callers, b.waiters.probes = probes{cooldowns: c}, probes{cooldowns: c}
}

// open opens the breaker, because of what happened to w. Its first cooldown comes from
// user code, so startProbing must follow.
func (b *Breaker) open(w *guard.Work, cause error) {
	b.openedTo = cmp.Or(w.Logger, b.logger.Load())
	b.become(open, w, cause)
	b.resetProbes(cooldowns{due: b.circuit.since + guard.Forever})
	b.waiters.holdUnproven()
}

func (b *Breaker) startProbing(first backoff.Step) {
	var c cooldowns
	c.start(first, b.circuit.since)
	b.resetProbes(c)
	b.sendProbe()
}

func (b *Breaker) close(w *guard.Work) {
	b.openedTo = cmp.Or(b.openedTo, w.Logger, b.logger.Load())
	b.become(closed, w, nil)
	b.resetProbes(cooldowns{})
	b.waiters.releaseAll()
}

func (b *Breaker) become(to state, w *guard.Work, cause error) {
	b.circuit.become(to, b.now(w.Clock))
	b.isOpen.Store(to == open)
	logger := b.openedTo
	b.mu.Later(func() { fault.LogChange(logger, cause, "the breaker has opened", "the breaker has closed") })
	for _, onChange := range b.listeners {
		b.mu.Later(func() { onChange(to == open) })
	}
}

// succeed takes the success of an attempt, and reports whether the breaker should close.
func (b *Breaker) succeed(a attempt) (closes bool) {
	if b.evidence.prove(a.stamp) {
		b.waiters.releaseProven(&b.evidence)
	}
	return b.circuit.succeed(a.generation)
}
