package retry

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rebound-go/rebound/internal/fifo"
)

// station is a line of items for a limited number of goroutines, besides the workers.
type station[T, R any] struct {
	name    string // for the log
	refusal error  // if set, it fails every chore without starting it
	free    int
	line    fifo.List[*item[T, R]]
}

func (st *station[T, R]) serve() {
	for st.free > 0 && !st.line.Empty() {
		it := st.line.Pop()
		if st.refusal != nil {
			it.extras.chore.done(st.refusal, false)
			continue
		}
		st.free--
		it.startChore()
	}
}

// chore is an item's user code other than the handler.
type chore[T, R any] struct {
	station *station[T, R]
	do      func(context.Context) error
	done    func(err error, panicked bool)
}

// lineUp has do run on a goroutine of the station. done follows if the item is still wanted.
func (it *item[T, R]) lineUp(at *station[T, R], do func(context.Context) error, done func(error, bool)) {
	it.more().chore = chore[T, R]{at, do, done}
	it.extras.tally.move(waitingState)
	at.line.Push(&it.place)
}

func (it *item[T, R]) startChore() {
	it.onGoroutine = true
	it.dispatcher.hangs.watch(it, it.extras.chore.station.name)
	it.scope.Start(it.context(), choreWork[T, R]{it})
}

type choreWork[T, R any] struct{ *item[T, R] }

func (w choreWork[T, R]) Do(ctx context.Context) error { return w.extras.chore.do(ctx) }

func (w choreWork[T, R]) Done(err error, panicked bool) {
	c := w.extras.chore
	w.extras.chore = chore[T, R]{}
	c.station.free++
	if w.returned() {
		c.done(err, panicked)
	} else if panicked {
		w.scope.Panic(err)
	}
	w.dispatcher.dispatch()
}

func (it *item[T, R]) withPosition(ctx context.Context) context.Context {
	if d := it.dispatcher; d.lender != nil && it.series.rules.logger != nil {
		return context.WithValue(ctx, positionKey{}, d.lender.Name(it.input))
	}
	return ctx
}

func (it *item[T, R]) deadLetter(failure error) {
	d, last := it.dispatcher, Attempt{max(int(it.series.attempts), 1), cmp.Or(it.series.last, failure)}
	it.lineUp(&d.deadLetters, func(ctx context.Context) error {
		return d.DeadLetter(last.in(ctx), it.input, failure)
	}, func(err error, panicked bool) {
		switch {
		case panicked:
			it.scope.Panic(err)
		case err != nil:
			d.abort(fmt.Errorf("dead letter failed: %w (the item's error: %w)", err, contained(failure)))
		default:
			it.finish(failure)
		}
	})
}

// contained reduces a handler's panic to its text: it ended only the item, and must
// not keep the stream from being retried.
func contained(err error) error {
	if isPanic(err) {
		return errors.New(err.Error())
	}
	return err
}
