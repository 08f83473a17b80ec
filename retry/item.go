package retry

import (
	"context"
	"errors"
	"fmt"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// item is one value on its way through Each:
//
//	its key's line → the handlers' line → attempt → result
//	                        ↑               ↓
//	                      token ← wait ← hooks → dead letter → result
type item[T, R any] struct {
	each   *each[T, R]
	lane   *engine.Scope
	key    *keyLine[T, R] // set while the item has its key
	place  fifo.Link[*item[T, R]]
	tie    engine.Tie
	size   int
	series series
	result Result[T, R]

	onGoroutine bool
	timer       *engine.Timer // the wait, and then the limit on queuing
	claim       *claim
}

func (it *item[T, R]) attempt() {
	it.stopWaiting()
	it.result.Attempts++
	ctx := it.each.firstAttempt
	if a := it.series.start(); a.Number > 1 {
		ctx = a.in(it.lane.Context())
	}
	it.onGoroutine = true
	it.lane.Start(ctx, it)
}

// Do implements engine.Work.
func (it *item[T, R]) Do(ctx context.Context) error {
	value, err := withTimeout(ctx, it.lane.Scheduler(), it.series.rules.attemptTimeout, func(ctx context.Context) (R, error) {
		return it.each.handle(ctx, it.result.Input)
	})
	if err == nil {
		it.result.Value = value
	}
	return err
}

// Done implements engine.Work.
func (it *item[T, R]) Done(err error, _ bool) {
	e := it.each
	e.handlers.free++
	switch {
	case !it.returned():
	case err == nil:
		it.finish()
	default:
		it.announce(it.series.decide(e.scope.Context(), e.scope.Scheduler(), err, forItem))
	}
	e.dispatch()
}

// announce runs the hooks for v, and then carries it out.
func (it *item[T, R]) announce(v verdict) {
	hooks := it.series.announce(v)
	if hooks == nil {
		it.carryOut(v)
		return
	}
	began := sched.Now()
	it.aside(hooks, func(error) {
		if !it.returned() {
			return
		}
		if v, calledOff := it.series.confirm(it.lane.Context(), v, began, forItem); calledOff {
			it.announce(v)
		} else {
			it.carryOut(v)
		}
	})
}

func (it *item[T, R]) carryOut(v verdict) {
	it.result.Err = v.err
	switch {
	case v.err != nil && it.each.DeadLetter != nil:
		it.each.deadLetters.line.Push(&it.place)
	case v.err != nil:
		it.finish()
	case v.delay > 0:
		it.timer = it.lane.NewTimer(func() {
			it.queue()
			it.each.dispatch()
		})
		it.timer.Set(v.delay)
	default:
		it.queue()
	}
}

// queue lines a retry up for a token, if it needs one, and then for a worker.
func (it *item[T, R]) queue() {
	e, rules := it.each, it.series.rules
	if rules.maxElapsed > 0 {
		it.timer = it.lane.NewTimer(it.expire)
		it.timer.Set(rules.maxElapsed - it.series.elapsed())
	}
	if rules.budget != nil {
		c := &claim{clock: e.scope.Scheduler()}
		c.granted = func() {
			it.lane.Send(func() {
				if it.claim == c {
					e.handlers.line.Push(&it.place)
					e.dispatch()
				}
			})
		}
		if it.claim = c; !rules.budget.claim(c) {
			return
		}
	}
	e.handlers.line.Push(&it.place)
}

func (it *item[T, R]) expire() {
	it.leaveLines()
	it.announce(verdict{err: it.series.limit(ErrExhausted)})
	it.each.dispatch()
}

func (it *item[T, R]) deadLetter() {
	e := it.each
	it.aside(func(ctx context.Context) error {
		return e.DeadLetter(Attempt{it.result.Attempts, it.series.last}.in(ctx), it.result.Input, it.result.Err)
	}, func(err error) {
		e.deadLetters.free++
		switch {
		case !it.returned():
		case err == nil:
			it.finish()
		default:
			e.abort(fmt.Errorf("dead letter failed: %w (the item's error: %w)", err, it.containedError()))
		}
	})
}

// containedError returns the item's error. A handler's panic is reduced to its
// text: it ended only the item, and must not keep the stream from being retried.
func (it *item[T, R]) containedError() error {
	if isPanic(it.result.Err) {
		return errors.New(it.result.Err.Error())
	}
	return it.result.Err
}

func (it *item[T, R]) finish() {
	e, result := it.each, it.result
	it.tie.Remove()
	e.passOn(it.key)
	e.sizes.Push(it.size)
	if len(e.spares) < maxSpares {
		*it = item[T, R]{each: e}
		e.spares = append(e.spares, it)
	}
	e.results.Next(result)
}

// aside runs user code other than the handler. Its panic ends the subscription.
func (it *item[T, R]) aside(do func(context.Context) error, done func(error)) {
	it.onGoroutine = true
	it.lane.Always(do, func(err error) {
		done(err)
		it.each.dispatch()
	})
}

// returned notes that the item's goroutine is back, and reports whether the item
// is still wanted.
func (it *item[T, R]) returned() bool {
	it.onGoroutine = false
	if it.lane.Stopped() {
		it.Stop()
		return false
	}
	return true
}

// Stop cuts the item off with its lane. One that is on a goroutine keeps its key
// until that returns.
func (it *item[T, R]) Stop() {
	it.tie.Remove()
	it.leaveLines()
	if e := it.each; !it.onGoroutine && !e.work.Stopped() {
		e.work.Post(func() {
			e.passOn(it.key)
			if e.lender != nil {
				e.lender.Left(it.result.Input)
			}
			e.retire(it.size)
			e.dispatch()
		})
	}
}

// leaveLines gives up the item's place, and its token if it has one.
func (it *item[T, R]) leaveLines() {
	it.place.Remove()
	if it.claim != nil {
		it.series.rules.budget.withdraw(it.claim)
	}
	it.stopWaiting()
}

func (it *item[T, R]) stopWaiting() {
	if it.timer != nil {
		it.timer.Stop()
	}
	it.timer, it.claim = nil, nil
}
