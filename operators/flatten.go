package operators

import (
	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/observable"
)

// MergeMap subscribes to f of each value, at most n at once, and emits what they
// emit as it comes. It reads up to 64 values ahead.
//
//	src     -a---b------|
//	f(a)     --1---2|
//	f(b)         -3---4|
//	result  ---1--32--4-|
//
// An inner stream's error ends everything at once. The source's error waits
// until the values already read have been seen through.
func MergeMap[T, R any](src observable.Observable[T], n int, f func(T) observable.Observable[R]) observable.Observable[R] {
	check.AtLeast("operators.MergeMap", "n", n, 1)
	return mergeMap("operators.MergeMap", src, n, f)
}

// ConcatMap is [MergeMap] with one inner stream at a time, so it keeps the order.
//
//	src     -a-b----|
//	f(a)     --1-2|
//	f(b)          --3|
//	result  ---1-2--3|
func ConcatMap[T, R any](src observable.Observable[T], f func(T) observable.Observable[R]) observable.Observable[R] {
	return mergeMap("operators.ConcatMap", src, 1, f)
}

// Flatten emits the elements of each slice in turn. It undoes [Batch].
func Flatten[T any](src observable.Observable[[]T]) observable.Observable[T] {
	return mergeMap("operators.Flatten", src, 1, observable.FromSlice[T])
}

func mergeMap[T, R any](fn string, src observable.Observable[T], n int, f func(T) observable.Observable[R]) observable.Observable[R] {
	in, inner := source(fn, "src", src), projection(fn, f)
	return define(func(s *engine.Scope, out engine.Sink[R]) {
		m := &merger[T, R]{scope: s, outer: s.Gated(), out: out, inner: inner, limit: n}
		m.onInnerEnd = m.innerEnded
		in.Attach(m.outer, m.accept, m.outerEnded)
	})
}

type merger[T, R any] struct {
	scope, outer  *engine.Scope
	out           engine.Sink[R]
	inner         func(T) engine.Source[R]
	onInnerEnd    func(error)
	waiting       fifo.Ring[T]
	limit, active int
	advancing     bool // advance is on the stack: an inner that ends at once must not nest another
	ended         bool
	err           error
}

func (m *merger[T, R]) accept(v T) {
	m.waiting.Push(v)
	m.advance()
}

func (m *merger[T, R]) outerEnded(err error) {
	if isPanic(err) {
		m.out.End(err)
		return
	}
	m.ended, m.err = true, err
	m.advance()
}

func (m *merger[T, R]) innerEnded(err error) {
	if err != nil {
		m.out.End(err)
		return
	}
	m.active--
	m.advance()
}

func (m *merger[T, R]) advance() {
	if m.advancing {
		return
	}
	m.advancing = true
	for m.active < m.limit && m.waiting.Len() > 0 && !m.scope.Stopped() {
		m.active++
		m.inner(m.waiting.Pop()).Attach(m.scope.Child(), m.out.Next, m.onInnerEnd)
	}
	m.advancing = false
	m.outer.SetPaused(m.waiting.Len() >= readAhead)
	if m.ended && m.active == 0 && m.waiting.Len() == 0 {
		m.out.End(m.err)
	}
}

// projection checks f, and returns it with a check on what it returns.
func projection[T, R any](fn string, f func(T) observable.Observable[R]) func(T) engine.Source[R] {
	check.NotNil(fn, "f", f != nil)
	return func(v T) engine.Source[R] { return source(fn, "the result of f", f(v)) }
}
