package operators

import (
	"context"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/observable"
)

// MapConcurrent is [TryMap] for a function that may block. It runs up to n calls
// at once, and emits the results in the source's order; a result that waits for
// an earlier one counts toward n.
//
//	src     -a-b-c|        n 3
//	f(a)     ------1
//	f(b)       -2
//	f(c)         ----#
//	result  -------(12)#
//
// An error takes its turn too: no further call starts, the results before it
// are delivered, and then the calls after it are cancelled.
func MapConcurrent[T, R any](src observable.Observable[T], n int, f func(context.Context, T) (R, error)) observable.Observable[R] {
	return mapConcurrent("operators.MapConcurrent", src, n, f, true)
}

// MapUnordered is [MapConcurrent] that emits each result as soon as it is ready, so a
// slow call holds up no other. A result that waits for the consumer counts toward n.
//
//	src     -a-b-c|        n 3
//	f(a)     ------1
//	f(b)       -2
//	f(c)         -3
//	result  ----2-3(1|)
//
// After an error no further call starts. The results that were ready before it are
// delivered, and then the calls that still run are cancelled.
func MapUnordered[T, R any](src observable.Observable[T], n int, f func(context.Context, T) (R, error)) observable.Observable[R] {
	return mapConcurrent("operators.MapUnordered", src, n, f, false)
}

func mapConcurrent[T, R any](fn string, src observable.Observable[T], n int, f func(context.Context, T) (R, error), ordered bool) observable.Observable[R] {
	in := source(fn, "src", src)
	check.AtLeast(fn, "n", n, 1)
	check.NotNil(fn, "f", f != nil)
	return define(func(s *engine.Scope, out engine.Sink[R]) {
		m := &mapper[T, R]{scope: s, up: s.Decoupled(), out: out, f: f, limit: n, ordered: ordered}
		m.pump.Init(s, m.deliver)
		in.Attach(m.up, m.accept, func(err error) {
			m.err = err
			m.pump.Wake()
		})
	})
}

type mapper[T, R any] struct {
	scope, up *engine.Scope
	out       engine.Sink[R]
	f         func(context.Context, T) (R, error)
	limit     int
	ordered   bool
	pending   int                       // calls that have started, and have not been delivered
	calls     fifo.Ring[*mapCall[T, R]] // in order of delivery; if unordered, only those that are done
	pump      engine.Pump
	err       error // the source's
}

func (m *mapper[T, R]) accept(v T) {
	c := &mapCall[T, R]{mapper: m, input: v}
	if m.ordered {
		m.calls.Push(c)
	}
	m.pending++
	m.up.SetPaused(m.pending >= m.limit)
	m.scope.Start(m.scope.Context(), c)
}

func (m *mapper[T, R]) deliver() {
	for m.calls.Len() > 0 {
		if !m.calls.Front().done || !m.pump.Next() {
			return
		}
		c := m.calls.Pop()
		m.pending--
		if c.err != nil {
			m.out.End(c.err)
			return
		}
		m.out.Next(c.result)
		m.up.SetPaused(false)
	}
	if m.pending == 0 && m.up.Stopped() {
		m.out.End(m.err)
	}
}

// mapCall is the engine.Work for one value.
type mapCall[T, R any] struct {
	mapper *mapper[T, R]
	input  T
	result R
	err    error
	done   bool
}

func (c *mapCall[T, R]) Do(ctx context.Context) (err error) {
	c.result, err = c.mapper.f(ctx, c.input)
	return err
}

func (c *mapCall[T, R]) Done(err error, panicked bool) {
	m := c.mapper
	if panicked {
		m.scope.Panic(err)
	} else if err != nil {
		m.up.Stop()
	}
	c.err, c.done = err, true
	if !m.ordered {
		m.calls.Push(c)
	}
	m.pump.Wake()
}
