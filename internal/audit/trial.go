package audit

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/internal/virtual"
)

const (
	tick = time.Second
	// A stream that has not ended after a year, or after that many of the scheduler's
	// steps, is taken to have no end.
	horizon  = 365 * 24 * time.Hour
	maxSteps = 50_000
)

// trial is one run of an operator, on a clock of its own.
type trial struct {
	Harness
	operator
	t         *testing.T
	clock     *virtual.Scheduler
	kind      sourceKind
	situation string
	reported  *atomic.Bool

	activity Activity
	calls    atomic.Int64 // of all user code: the source's, the operator's and the consumer's
	onCall   func(n int64)

	subscriptions, taken, dropped, delivered atomic.Int64
	deliveredByThen                          atomic.Int64 // when the last value was taken
	sourceFailed                             atomic.Bool
}

// Errorf reports the first breach. Later ones mostly follow from it.
func (tr *trial) Errorf(format string, args ...any) {
	if !tr.reported.Swap(true) {
		tr.t.Errorf("%s\n(with %s, %s)", fmt.Sprintf(format, args...), tr.kind.name, tr.situation)
	}
}

func (tr *trial) callback() {
	n := tr.calls.Add(1)
	if tr.onCall != nil {
		tr.onCall(n)
	}
}

func (tr *trial) tools(dropped func()) Tools {
	return Tools{
		Tick: tick, Callback: tr.callback, Dropped: dropped,
		Other: func() Stream { return Probe(tr, &tr.activity, tr.kind.play(tr, &tr.activity, script{n: 3})) },
		Block: func(ctx context.Context) error {
			defer tr.activity.Begin()()
			tr.callback()
			sched.Sleep(ctx, tr.clock, tick)
			return nil
		},
	}
}

// audited returns the operator on a source. It is built anew for each subscription.
func (tr *trial) audited(sc script) Stream {
	source := func(a *Activity) Stream { return tr.observed(tr.kind.play(tr, a, sc)) }
	return Audited(tr, &tr.activity, tr.Claims, source, func(src Stream, dropped func()) Stream {
		return tr.apply(tr.tools(dropped), src)
	})
}

// bare returns the operator on a source, as a program would build it.
func (tr *trial) bare(sc script) Stream {
	return tr.apply(tr.tools(func() { tr.dropped.Add(1) }), tr.observed(tr.kind.play(tr, &tr.activity, sc)))
}

// wait moves the clock on by d, or until done, or until that has taken about so many steps.
func (tr *trial) wait(d time.Duration, steps uint64, done func() bool) {
	first := tr.clock.Ticket()
	for stride := tick; d > 0 && !done() && tr.clock.Ticket()-first < steps; stride *= 4 {
		tr.Advance(min(stride, d))
		d -= stride
	}
}

// outcome is what a consumer has seen.
type outcome struct {
	values []int
	times  []time.Duration // of the values
	ended  bool
	err    error
	endAt  time.Duration

	calls   int64
	drained bool // it had to be drained, to make it end
}

func (o outcome) String() string {
	if o.err != nil {
		return fmt.Sprintf("%v at %v, and then %q", o.values, o.times, o.err)
	}
	return fmt.Sprintf("%v at %v", o.values, o.times)
}

func (o outcome) sorted() []int { return slices.Sorted(slices.Values(o.values)) }

// consumer is a subscriber that notes what it gets.
type consumer struct {
	trial   *trial
	sub     *engine.Subscription
	onValue func(count int)
	onEnd   func()

	mu   sync.Mutex
	seen outcome
}

// subscribe runs no user code, so the consumer can be set up until the clock next moves.
func (tr *trial) subscribe(src Stream) *consumer {
	c := &consumer{trial: tr, onValue: func(int) {}, onEnd: tr.checkIdle}
	c.sub = engine.Prepare(tr.Context(), c.end)
	engine.Wire(c.sub, src, c.next)
	c.sub.Start()
	return c
}

func (c *consumer) next(v int) {
	c.trial.delivered.Add(1)
	c.mu.Lock()
	c.seen.values, c.seen.times = append(c.seen.values, v), append(c.seen.times, c.trial.Elapsed())
	count := len(c.seen.values)
	c.mu.Unlock()
	c.trial.callback()
	c.onValue(count)
}

func (c *consumer) end(err error) {
	tr := c.trial
	c.mu.Lock()
	c.seen.ended, c.seen.err, c.seen.endAt = true, err, tr.Elapsed()
	c.mu.Unlock()
	c.onEnd()
}

func (tr *trial) checkIdle() {
	if tr.activity.Count() > 0 {
		tidy.broken(tr, "it has ended, but a source or a goroutine of its own is still running")
	} else if tr.hasTimers() {
		tidy.broken(tr, "it has ended, but a timer is still set")
	}
}

func (tr *trial) hasTimers() bool {
	return slices.ContainsFunc(tr.clock.Timers(), func(due time.Duration) bool { return due > tr.Elapsed() })
}

func (c *consumer) soFar() outcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := c.seen
	o.calls = c.trial.calls.Load()
	return o
}

func (c *consumer) hasEnded() bool { return c.soFar().ended }

func (c *consumer) setPaused(paused bool) { c.sub.Regulate(func() bool { return paused }) }

// settle waits for the end, for as long as is reasonable.
func (c *consumer) settle() outcome {
	c.trial.wait(horizon, maxSteps, c.hasEnded)
	return c.soFar()
}

// finish waits for the end, which must come. An unknown operator may go on working
// for ever, as one that polls or retries does, but a drain must then end it.
func (c *consumer) finish() outcome {
	tr, o := c.trial, c.settle()
	if !o.ended && !tr.known && (tr.hasTimers() || tr.Elapsed() < horizon) {
		c.sub.Drain(engine.Finite, 0, nil)
		o = c.settle()
		o.drained = true
	}
	if !o.ended {
		serial.broken(tr, "the stream never ends; if a stage has Handlers.End, it must call Stage.End")
	}
	return o
}

// dismiss ends the subscription, if it has not ended.
func (c *consumer) dismiss() {
	c.sub.Cancel()
	c.settle()
}
