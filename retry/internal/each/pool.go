package each

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/subject"
)

// pools run the items' user code other than the handler, beside the workers.
type pools[T, R any] struct{ hooks, deadLetters, parking pool[T, R] }

// pool is a line of items, all in one state, for a limited number of goroutines.
type pool[T, R any] struct {
	state   State
	free    int
	line    fifo.List[*item[T, R]]
	refusal error // if set, it fails every call without making it
}

// poolCall is what an item has a pool do.
type poolCall struct {
	do   func(context.Context) error
	done func(err error, panicked bool) // follows if the item is still wanted
}

func (ps *pools[T, R]) init(size int) {
	ps.hooks = pool[T, R]{state: Hooks, free: size}
	ps.deadLetters = pool[T, R]{state: DeadLetter, free: size}
	ps.parking = pool[T, R]{state: Parking, free: size}
}

func (it *item[T, R]) callIn(p *pool[T, R], do func(context.Context) error, done func(error, bool)) {
	it.become(p.state)
	it.more().call = poolCall{do, done}
	p.line.Push(&it.place)
}

func (p *pool[T, R]) serve() {
	for p.free > 0 && !p.line.Empty() {
		it := p.line.Pop()
		if p.refusal != nil {
			it.extras.call.done(p.refusal, false)
			continue
		}
		p.free--
		it.task = it.scope.Start(it.context(), poolWork[T, R]{p, it})
		it.dispatcher.hangs.watch(it)
	}
}

// poolWork is the engine.Work of a poolCall.
type poolWork[T, R any] struct {
	pool *pool[T, R]
	item *item[T, R]
}

func (w poolWork[T, R]) Do(ctx context.Context) error { return w.item.extras.call.do(ctx) }

func (w poolWork[T, R]) Done(err error, panicked bool) {
	it, d, done := w.item, w.item.dispatcher, w.item.extras.call.done
	it.extras.call = poolCall{}
	w.pool.free++
	if err == nil && w.pool.state != Hooks {
		d.source.Finished(it.input, w.pool.state)
	}
	if it.returned() {
		done(err, panicked)
	} else if panicked {
		it.scope.Panic(err)
	}
	d.dispatch()
}

// RunHooks implements series.Driver.
func (it *item[T, R]) RunHooks(run func(context.Context) error, then func(panicked error)) {
	it.callIn(&it.dispatcher.pools.hooks, func(ctx context.Context) error {
		if it.series.Rules().Logger() != nil {
			ctx = context.WithValue(ctx, subject.Key{}, it.position())
		}
		return run(ctx)
	}, func(panicked error, _ bool) { then(panicked) })
}

// position is where a broker has an item. It is a copy, since a hook may keep its context.
type position []slog.Attr

// LogAttrs implements subject.Subject.
func (p position) LogAttrs() []slog.Attr { return p }

func (it *item[T, R]) position() position {
	if name := it.dispatcher.opts.Name; name != nil {
		return position{slog.String("position", name(it.input))}
	}
	return nil
}

func (it *item[T, R]) deadLetter(failure error) {
	d := it.dispatcher
	it.callIn(&d.pools.deadLetters, func(ctx context.Context) error {
		return d.opts.DeadLetter(it.series.AfterFailure(ctx, failure), it.input, failure)
	}, func(err error, panicked bool) {
		switch {
		case panicked:
			it.scope.Panic(err)
		case err != nil:
			d.Abort(fmt.Errorf("dead letter failed: %w (the item's error: %w)", err, contained(failure)))
		default:
			it.finish(failure)
		}
	})
}

// contained reduces a handler's panic to its text: it ended only the item, and must
// not keep the stream from being retried.
func contained(err error) error {
	if fault.IsPanic(err) {
		return errors.New(err.Error())
	}
	return err
}
