package retry

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// BreakerOptions configures a [Breaker]. The zero value is a good one.
type BreakerOptions struct {
	// IsOutage says which errors mean that the service is down. An error that it rejects
	// does not open the breaker, and its item gives up without waiting for evidence. After
	// one that it accepts, even a [Permanent] one, the item waits for evidence, and Patience
	// sets no limit. If IsOutage is nil, the breaker guesses: any error may mean an outage,
	// except a panic, a Permanent one, or one that [Policy.If] rejects.
	IsOutage func(error) bool
	// Cooldown gives the time between probes; nil means 1 s, doubling to 30 s, with jitter.
	// A panic in it ends the work on whose behalf it was called.
	Cooldown backoff.Strategy
	// Patience limits the wait for evidence; 0 means 10 minutes. An item gives up without
	// evidence once it has been failing for that long, and no untried work has started
	// for as long. That never happens under [Forever].
	Patience time.Duration
	// OnChange is called, in order, each time that the breaker opens or closes. It runs
	// within the work that caused the change, so it should be quick.
	OnChange func(open bool)
}

// Breaker stops the calls to a service that is down. It tells an outage from an item that
// always fails, by whether other work succeeds meanwhile. Share one among all the
// policies that call one service. It is safe for concurrent use. docs/outages.md has all
// the rules, and their limits.
//
// It opens when 10 different calls or items fail with no success between. While it is
// open, [Do], [Async] and the HTTP transport fail at once with [ErrOpen], and items and
// streams wait, without using up their retries. After each cooldown one attempt goes
// through as a probe, and its success closes the breaker.
//
// An item needs evidence that the service works before it gives up: other work must have
// succeeded between its first failure and its last attempt. If none does,
// [BreakerOptions.Patience] ends the wait.
type Breaker struct {
	opts  BreakerOptions
	epoch atomic.Uint64 // counts the changes, so it is odd while open; written under mu
	// The logger of the latest work that had one, for changes caused by work that has none.
	logger atomic.Pointer[slog.Logger]

	mu        sync.Mutex
	timeline  timeline
	changedAt time.Duration // when it last opened or closed
	streak    *streak       // the failures since the last success; nil if there are none
	starts    uint64        // numbers the attempts
	proven    uint64        // the highest number that has succeeded
	provenAt  time.Duration // when that attempt began
	untriedAt time.Duration // when untried work last began

	callers, waiters probing
	held             fifo.List[*trial] // wait for it to close, in order of arrival
	untried          fifo.List[*trial] // those of them that have made no attempt
	unproven         fifo.List[*trial] // wait for evidence while it is closed
	impatient        fifo.List[*trial] // would give up, but for the quitter
	quitter          *trial            // is giving up without evidence
	alarm            alarm

	listeners  []func(open bool) // OnChange, and those from Policy.OnBreaker
	changes    fifo.Ring[change] // not yet announced
	announcing bool
	openedTo   *slog.Logger // it heard of the opening, so it must hear of the closing
}

// failuresToOpen is how many different calls or items must fail in a row.
const failuresToOpen = 10

var defaultCooldown = backoff.Jitter(backoff.Exponential(time.Second, 30*time.Second), 0.2)

// streak is a run of failures with no success between.
type streak struct {
	counted int
	opened  bool
}

// probing paces the tries at a service that may be down.
type probing struct {
	step  backoff.Step // its Previous is the cooldown that is running
	due   time.Duration
	probe *trial // the latest to be let through
}

// restart begins a cooldown.
func (p *probing) restart(next backoff.Step, now time.Duration) {
	p.step, p.due = next, now+next.Previous
}

// after returns the cooldown that follows last. If Cooldown panics, that ends t's work,
// and the default takes its place.
func (t *trial) after(last backoff.Step) backoff.Step {
	step := backoff.Step{Retry: last.Retry + 1, Previous: last.Previous, Rand: t.clock.Rand()}
	length := defaultCooldown(step)
	t.panicked = cmp.Or(contain(func() { length = t.breaker.opts.Cooldown(step) }), t.panicked)
	step.Previous = min(max(length, 0), forever/2)
	return step
}

// now reads the clock. On a new one, the next attempt is a probe.
func (b *Breaker) now(clock sched.Scheduler) time.Duration {
	now, anew := b.timeline.read(clock)
	if anew {
		b.changedAt, b.callers, b.waiters = now, probing{due: now}, probing{due: now}
		b.untriedAt, b.provenAt = min(b.untriedAt, now), min(b.provenAt, now)
	}
	return now
}

type change struct {
	open      bool
	cause     error
	logger    *slog.Logger
	listeners []func(open bool)
}

// NewBreaker returns a closed breaker.
func NewBreaker(opts BreakerOptions) *Breaker {
	check.AtLeast("retry.NewBreaker", "Patience", opts.Patience, 0)
	opts.Patience = min(cmp.Or(opts.Patience, 10*time.Minute), forever/2)
	if opts.Cooldown == nil {
		opts.Cooldown = defaultCooldown
	}
	b := &Breaker{opts: opts}
	b.listen(opts.OnChange)
	return b
}

func (b *Breaker) listen(onChange func(open bool)) {
	if onChange == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listeners = append(b.listeners, onChange)
}

// IsOpen reports whether the breaker takes the service to be down.
func (b *Breaker) IsOpen() bool { return b.epoch.Load()%2 == 1 }

func (b *Breaker) noteLogger(logger *slog.Logger) {
	if logger != nil && logger != b.logger.Load() {
		b.logger.Store(logger)
	}
}

func (b *Breaker) mayBeOutage(o outcome) bool {
	if b.opts.IsOutage == nil || o.panicked || o.misuse {
		return !o.inherent
	}
	return b.opts.IsOutage(o.err)
}

// set opens or closes the breaker, because of what happened to t.
func (b *Breaker) set(open bool, t *trial, cause error) {
	b.epoch.Add(1)
	now := b.now(t.clock)
	b.changedAt, b.streak = now, nil
	b.callers, b.waiters = probing{}, probing{}
	if open || b.openedTo == nil {
		b.openedTo = cmp.Or(t.logger, b.logger.Load())
	}
	b.changes.Push(change{open, cause, b.openedTo, b.listeners})
	if open {
		b.callers.restart(t.after(backoff.Step{}), now)
		b.waiters = b.callers
		for !b.unproven.Empty() {
			b.held.Push(&b.unproven.Pop().place)
		}
		b.sendProbe()
		return
	}
	b.alarm.stop()
	for !b.held.Empty() {
		waiter := b.held.Front()
		waiter.leaveLines()
		waiter.wake()
	}
}

// sendProbe lets one of the waiters through if a cooldown is over, and sets the alarm
// for the next. It picks what is least like the work that has failed.
func (b *Breaker) sendProbe() {
	b.alarm.stop()
	if b.held.Empty() {
		return
	}
	now, next := sched.Now(), b.held.Front()
	if !b.untried.Empty() {
		next = b.untried.Back()
	}
	if p := &b.waiters; now >= p.due {
		// If it cannot start within a cooldown, its place goes to another.
		p.probe, p.due = next, now+max(p.step.Previous, time.Millisecond)
		next.leaveLines()
		next.wake()
	}
	if !b.held.Empty() {
		b.alarm.set(b.held.Front().clock, b.waiters.due-now, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.sendProbe()
		})
	}
}

// start numbers an attempt, and returns the time.
func (b *Breaker) start(untried bool) (number uint64, now time.Duration) {
	b.starts++
	now = sched.Now()
	if untried {
		b.untriedAt = now
	}
	return b.starts, now
}

// prove notes that an attempt has succeeded, and wakes those for whom it is evidence.
func (b *Breaker) prove(number uint64, began time.Duration) {
	if number <= b.proven {
		return
	}
	b.proven, b.provenAt = number, began
	if b.unproven.Empty() {
		return
	}
	for _, waiter := range slices.Collect(b.unproven.All()) {
		if waiter.failedAt < b.proven {
			waiter.leaveLines()
			waiter.wake()
		}
	}
}

// announce tells OnChange and the loggers of the changes, in order and outside the lock.
func (b *Breaker) announce() {
	for {
		b.mu.Lock()
		if b.announcing || b.changes.Len() == 0 {
			b.mu.Unlock()
			return
		}
		b.announcing = true
		c := b.changes.Pop()
		b.mu.Unlock()
		b.tell(c)
	}
}

func (b *Breaker) tell(c change) {
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.announcing = false
	}()
	logChange(c.logger, c.open, "the breaker has opened", "the breaker has closed", c.cause)
	for _, onChange := range c.listeners {
		onChange(c.open)
	}
}
