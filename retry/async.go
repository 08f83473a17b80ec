package retry

import (
	"context"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
	"github.com/rebound-go/rebound/retry/internal/series"
)

// Async is [Do] in the background: it starts the first attempt and returns at
// once. Between attempts the call holds a timer and no goroutine.
func Async[T any](ctx context.Context, p Policy, task func(context.Context) (T, error)) *Future[T] {
	check.NotNil("retry.Async", "ctx", ctx != nil)
	check.NotNil("retry.Async", "task", task != nil)
	f := new(Future[T])
	c := &call[T]{future: f, ctx: ctx, task: task, series: series.New(p.rules(), sched.From(ctx), guard.Call)}
	c.series.Join(ctx, c)
	f.call = c
	c.series.Clock().Go(c.run)
	return f
}

// call is the work behind a Future. It does one thing at a time, so it needs no
// queue: series belongs to whichever goroutine is in run.
type call[T any] struct {
	future  *Future[T]
	ctx     context.Context
	task    func(context.Context) (T, error)
	series  series.Series
	unwatch func() bool

	// Guarded by future.mu.
	current          interface{ Stop() bool } // a round, or the timer of a wait
	cancelled, woken bool
	held             bool // the wait is one that a guard may end
}

// round is the context of an attempt and its hooks. Unlike a timer, it goes on by
// itself when it is stopped.
type round struct{ engine.Context }

func (r *round) Stop() bool {
	r.Cancel()
	return false
}

// run makes attempts until there is an outcome or a wait.
func (c *call[T]) run() {
	returned := false
	defer c.rescue(&returned)
	for {
		ctx := c.beginRound()
		value, st := series.Advance(ctx, &c.series, c.task)
		ctx.Cancel()
		if st.Do == series.End {
			returned = true
			c.finish(value, st.Err)
			return
		}
		if st.Delay <= 0 {
			c.series.Clock().Rejoin(c.series.Clock().Ticket())
		} else if c.wait(st) {
			returned = true
			return
		}
	}
}

func (c *call[T]) beginRound() *engine.Context {
	r := &round{engine.Context{Parent: c.ctx}}
	c.future.mu.Lock()
	defer c.future.mu.Unlock()
	c.current, c.woken, c.held = r, false, false
	if c.cancelled {
		r.Cancel()
	}
	return &r.Context
}

// wait sets the timer that will call run, unless there is reason to go on at once.
func (c *call[T]) wait(st series.Step) bool {
	clock := c.series.Clock()
	if c.unwatch == nil && c.ctx.Done() != nil {
		c.unwatch = clock.OnDone(c.ctx, c.future.Cancel)
	}
	c.future.mu.Lock()
	defer c.future.mu.Unlock()
	if c.cancelled || c.woken && st.Do == series.Hold {
		return false
	}
	c.current, c.held = clock.AfterFunc(st.Delay, c.run), st.Do == series.Hold
	return true
}

func (c *call[T]) Wake() {
	c.future.mu.Lock()
	defer c.future.mu.Unlock()
	c.woken = true
	if c.held {
		c.interrupt()
	}
}

func (c *call[T]) cancel() {
	c.cancelled = true
	c.interrupt()
}

func (c *call[T]) interrupt() {
	if c.current != nil && c.current.Stop() {
		c.series.Clock().Go(c.run)
	}
}

// rescue resolves the future when user code has called runtime.Goexit.
func (c *call[T]) rescue(returned *bool) {
	if *returned {
		return
	}
	var zero T
	st := c.series.Fail(fault.Recovered(recover()))
	defer func() { c.finish(zero, st.Err) }()
	st = c.series.Follow(c.ctx, st, nil)
}

func (c *call[T]) finish(value T, err error) {
	c.series.Permits().Leave()
	if c.unwatch != nil {
		c.unwatch()
	}
	c.future.resolve(value, err)
}
