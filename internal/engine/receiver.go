package engine

import "context"

// Receive passes on what comes from ch. It takes what is already there on the
// queue, and waits for one value at a time in a task.
func Receive[T any](s *Scope, out Sink[T], ch <-chan T) {
	r := &receiver[T]{scope: s, out: out, ch: ch}
	s.Own(&r.tie, r)
	r.pump.Start(s, r.drain)
}

type receiver[T any] struct {
	scope *Scope
	out   Sink[T]
	ch    <-chan T
	pump  Pump
	tie   Tie

	waiting  bool          // a task is receiving
	quit     chan struct{} // closed to call the task back
	quitting bool
	settled  func()

	value     T
	got, open bool
}

func (r *receiver[T]) drain() {
	for (r.got || !r.quitting) && r.pump.Next() {
		if !r.got {
			select {
			case r.value, r.open = <-r.ch:
			default:
				r.wait()
				return
			}
		}
		if !r.pass() {
			return
		}
	}
}

func (r *receiver[T]) pass() (more bool) {
	var v T
	v, r.value, r.got = r.value, v, false
	if r.open {
		r.out.Next(v)
	} else {
		r.out.End(nil)
	}
	return r.open
}

func (r *receiver[T]) wait() {
	if r.quit == nil {
		r.quit = make(chan struct{})
	}
	r.waiting = true
	r.scope.Start(context.Background(), r)
}

// Do implements Work.
func (r *receiver[T]) Do(context.Context) error {
	select {
	case r.value, r.open = <-r.ch:
		r.got = true
	case <-r.quit:
	}
	return nil
}

// Done implements Work.
func (r *receiver[T]) Done(error, bool) {
	if r.waiting = false; r.settled != nil {
		r.settled()
	} else {
		r.pump.Wake()
	}
}

// Stop implements Stopper.
func (r *receiver[T]) Stop() {
	if !r.quitting && r.quit != nil {
		close(r.quit)
	}
	r.quitting = true
}

func (r *receiver[T]) settle(outer *Scope, begin func() (done func())) {
	if r.Stop(); !r.waiting && !r.got {
		return
	}
	done, earlier := begin(), r.settled
	r.settled = func() {
		if earlier != nil {
			earlier()
		}
		if !r.got {
			done()
			return
		}
		outer.WhenReady(func() {
			// If a stage in between is full, it is about to discard what it holds anyway.
			if r.got && r.scope.Ready() {
				r.pass()
			}
			done()
		})
	}
	if !r.waiting {
		earlier = nil
		r.settled()
	}
}
