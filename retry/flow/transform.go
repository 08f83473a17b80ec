package flow

import (
	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/fault"
)

// Map replaces each value by what fn returns.
func Map[T, R any](f Flow[T], fn func(T) R) Flow[R] {
	check.NotNil("flow.Map", "fn", fn != nil)
	return mapping(f, extend(f, "Map"), func(v T) (R, error) { return fn(v), nil })
}

// TryMap is [Map] for a function that can fail, as decoding can. The value then gives up,
// with no retry, and its message becomes a dead letter.
func TryMap[T, R any](f Flow[T], fn func(T) (R, error)) Flow[R] {
	check.NotNil("flow.TryMap", "fn", fn != nil)
	return mapping(f, extend(f, "TryMap"), fn)
}

func mapping[T, R any](f Flow[T], p plan, fn func(T) (R, error)) Flow[R] {
	return then(f, p, func(_ *run, next sink[R]) sink[T] {
		return func(in value[T]) {
			out := value[R]{node: in.node}
			p.try(in.node, func() (err error) {
				out.v, err = fn(f.borrow.lend(in))
				return err
			})
			next(out)
		}
	})
}

// Filter drops the values that keep rejects. A message of which nothing remains is finished.
func Filter[T any](f Flow[T], keep func(T) bool) Flow[T] {
	check.NotNil("flow.Filter", "keep", keep != nil)
	p := extend(f, "Filter")
	filtered := then(f, p, func(r *run, next sink[T]) sink[T] {
		return func(in value[T]) {
			kept := true
			p.try(in.node, func() error {
				kept = keep(f.borrow.peek(in))
				return nil
			})
			if kept {
				next(in)
			} else {
				r.drop(in.node)
			}
		}
	})
	filtered.borrow = f.borrow
	return filtered
}

// try calls the last stage's function on the value of n, unless that has failed already, and
// reports whether all is well. A value that fails goes on, to give up at the next handler.
func (p *plan) try(n *node, call func() error) bool {
	if n.failure != nil {
		return false
	}
	var err error
	if panicked := fault.Contain(func() { err = call() }); panicked != nil {
		err = panicked
	}
	if err != nil {
		n.failure = p.blame(err)
	}
	return err == nil
}
