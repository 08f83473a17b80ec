// Package breaker is the inside of retry.Breaker. Its circuit and its evidence are pure.
// The Breaker around them has the lock, the timer and the waiters, and calls user code only
// after it has unlocked.
package breaker

import (
	"cmp"
	"context"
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
	Check    func(context.Context) error
}

// Breaker is a guard. It is safe for concurrent use.
type Breaker struct {
	// Shell is the retry.Breaker that has this one inside.
	Shell any

	opts   Options
	isOpen atomic.Bool   // the circuit's state, for those who do not lock
	calm   atomic.Uint64 // its generation plus 1, once it is known to be closed; and otherwise 0
	// The logger of the latest work that had one, for changes caused by work that has none.
	logger atomic.Pointer[slog.Logger]

	mu        after.Mutex
	timeline  guard.Timeline
	circuit   circuit
	evidence  evidence
	stopwatch stopwatch
	checks    checks
	ramp      ramp
	callers   probes // for work that does not wait
	waiters   waiters
	listeners []func(open bool)
	openedTo  *slog.Logger // it heard of the opening, so it must hear of the closing
}

// New returns a closed breaker.
func New(opts Options) *Breaker {
	opts.Patience = min(opts.Patience, guard.Forever/2)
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

// cooldownAfter returns the cooldown that follows last. If the user's function panics, that
// ends the work, and the default takes its place. The caller does not hold the lock.
func (b *Breaker) cooldownAfter(last backoff.Step, w *guard.Work) backoff.Step {
	step := backoff.Step{Retry: last.Retry + 1, Previous: last.Previous, Rand: w.Clock.Rand()}
	length := guard.DefaultCooldown(step)
	w.Panicked = cmp.Or(fault.Contain(func() { length = b.opts.Cooldown(step) }), w.Panicked)
	step.Previous = min(max(length, 0), guard.Forever/2)
	return step
}

// startCooldown follows an opening, or a check that has failed again. The caller does not
// hold the lock.
func (b *Breaker) startCooldown(last backoff.Step, w *guard.Work) {
	step := b.cooldownAfter(last, w)
	b.mu.Lock()
	defer b.mu.Unlock()
	if state := b.circuit.state; state != open && state != down {
		return
	}
	b.waiters.start(step, sched.Now())
	if last.Retry == 0 {
		b.callers.cooldowns = b.waiters.cooldowns
	}
	b.sendProbe()
}

// now reads the clock. On a new one, the next attempt is a probe. The caller holds the
// lock, as it does for the methods below.
func (b *Breaker) now(clock sched.Scheduler) time.Duration {
	now, anew := b.timeline.Read(clock)
	if anew {
		b.circuit.since, b.stopwatch = now, stopwatch{stopped: b.stopwatch.stopped, at: now}
		b.evidence.untriedAt, b.evidence.proven.began = min(b.evidence.untriedAt, now), min(b.evidence.proven.began, now)
		if b.circuit.state != paused {
			b.resetProbes(cooldowns{due: now})
		}
	}
	return now
}

func (b *Breaker) resetProbes(c cooldowns) {
	b.callers, b.waiters.probes = probes{cooldowns: c}, probes{cooldowns: c}
}

// open opens the breaker, or changes why it is open, because of what happened to w. Its
// first cooldown comes from user code, so startCooldown must follow unless it is paused.
func (b *Breaker) open(to state, w *guard.Work, cause error) {
	wasOpen, now := b.circuit.isOpen(), b.now(w.Clock)
	b.calm.Store(0)
	b.circuit.become(to, now)
	b.resetProbes(cooldowns{due: now + guard.Forever})
	b.waiters.alarm.Stop()
	b.waiters.holdUnproven()
	b.offerRoom()
	if !wasOpen {
		b.openedTo = cmp.Or(w.Logger, b.logger.Load())
		b.announce(cause)
	}
}

func (b *Breaker) close(w *guard.Work) {
	b.circuit.become(slowStart, b.now(w.Clock))
	b.resetProbes(cooldowns{})
	b.waiters.releaseAll()
	b.openedTo = cmp.Or(b.openedTo, w.Logger, b.logger.Load())
	b.announce(nil)
}

// announce tells of an opening, with its cause, or of a closing.
func (b *Breaker) announce(cause error) {
	logger := b.openedTo
	b.isOpen.Store(cause != nil)
	b.mu.Later(func() { fault.LogChange(logger, cause, "the breaker has opened", "the breaker has closed") })
	for _, onChange := range b.listeners {
		b.mu.Later(func() { onChange(cause != nil) })
	}
}

// succeed takes the success of an attempt, and reports whether the breaker should close.
func (b *Breaker) succeed(a attempt) (closes bool) {
	if b.evidence.prove(a.stamp) {
		b.waiters.releaseUnproven(&b.evidence)
	}
	return b.circuit.succeed(a.generation)
}
