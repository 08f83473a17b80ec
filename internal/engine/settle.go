package engine

import "slices"

// settler is something in a scope that may have a value on its way to the queue.
type settler interface {
	settle(outer *Scope, begin func() (done func()))
}

// Settle is the first half of a graceful stop. A value that a channel's sender
// has already handed over must not be overtaken by the stop that followed it. So
// the receivers under s take no more, and f is called, while s lasts, once they
// have passed on what they have: at once, if there are none.
func (s *Scope) Settle(f func()) {
	pending := 1
	done := func() {
		if pending--; pending == 0 && !s.Stopped() {
			f()
		}
	}
	s.settle(s, func() func() {
		pending++
		return done
	})
	done()
}

func (s *Scope) settle(outer *Scope, begin func() func()) {
	for _, x := range slices.Collect(s.owned.All()) {
		if x, ok := x.(settler); ok {
			x.settle(outer, begin)
		}
	}
}
