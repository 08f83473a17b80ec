package retry

import (
	"context"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
)

// Async is [Do] in the background: it starts the first attempt and returns at
// once. Between attempts the call holds a timer and no goroutine.
func Async[T any](ctx context.Context, p Policy, task func(context.Context) (T, error)) *Future[T] {
	check.NotNil("retry.Async", "ctx", ctx != nil)
	check.NotNil("retry.Async", "task", task != nil)
	f := new(Future[T])
	c := &call[T]{future: f, ctx: ctx, clock: sched.From(ctx), task: task, series: series{rules: p.rules()}}
	f.call = c
	c.clock.Go(c.run)
	return f
}

// call is the work behind a Future. It does one thing at a time, so it needs no
// queue: series belongs to whichever goroutine is in run.
type call[T any] struct {
	future  *Future[T]
	ctx     context.Context
	clock   sched.Scheduler
	task    func(context.Context) (T, error)
	series  series
	unwatch func() bool

	// Guarded by future.mu.
	cancelled bool
	turn      *engine.Context // of the attempt and its hooks; nil in a wait
	timer     sched.Timer
}

// run makes attempts until there is an outcome or a wait.
func (c *call[T]) run() {
	returned := false
	defer c.rescue(&returned)
	for {
		ctx := c.beginTurn()
		value, v, ended := turn(ctx, c.clock, &c.series, c.task)
		ctx.Cancel()
		if ended {
			returned = true
			c.finish(value, v.err)
			return
		}
		if v.delay <= 0 {
			c.clock.Rejoin(c.clock.Ticket())
		} else if c.wait(v) {
			returned = true
			return
		}
	}
}

func (c *call[T]) beginTurn() *engine.Context {
	ctx := &engine.Context{Parent: c.ctx}
	c.future.mu.Lock()
	defer c.future.mu.Unlock()
	if c.turn = ctx; c.cancelled {
		ctx.Cancel()
	}
	return ctx
}

// wait sets the timer that will call run, unless the call has been cancelled.
func (c *call[T]) wait(v verdict) bool {
	if c.unwatch == nil && c.ctx.Done() != nil {
		c.unwatch = c.clock.OnDone(c.ctx, c.future.Cancel)
	}
	c.future.mu.Lock()
	defer c.future.mu.Unlock()
	if c.cancelled {
		return false
	}
	c.turn = nil
	c.timer = c.clock.AfterFunc(v.delay, c.run)
	return true
}

func (c *call[T]) cancel() {
	c.cancelled = true
	if c.turn != nil {
		c.turn.Cancel()
	} else if c.timer != nil && c.timer.Stop() {
		c.clock.Go(c.run)
	}
}

// rescue settles the future when user code has called runtime.Goexit.
func (c *call[T]) rescue(returned *bool) {
	if *returned {
		return
	}
	var zero T
	err := fault.Recovered(recover())
	defer func() { c.finish(zero, err) }()
	c.series.record(err)
	err = c.series.giveUp(c.ctx, err)
}

func (c *call[T]) finish(value T, err error) {
	if c.unwatch != nil {
		c.unwatch()
	}
	c.future.resolve(value, err)
}
