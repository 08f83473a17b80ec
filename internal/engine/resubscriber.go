package engine

import (
	"context"
	"errors"
)

// Retrier decides for a Resubscriber. It hears of an attempt's end when the
// attempt's goroutines have returned, and may then run user code.
type Retrier interface {
	// Context returns the context for the running attempt's tasks.
	Context() context.Context
	// Begin calls Subscribe for the next attempt.
	Begin()
	// Ended hears how an attempt ended. It calls Again, now or later, or ends the
	// stream. late is what a task of the attempt failed with after that, if anything.
	Ended(err, late error)
	// Cancelled hears that the subscription was cancelled. late is the failure of
	// the attempt that it interrupted, if any. The result is the failure that the
	// subscription's error should carry.
	Cancelled(cause, late error) (last error)
	// Panicked hears that a panic in this stage's scope ended the subscription.
	Panicked(err error)
}

// Resubscriber is the stage under RetryWhen, retry.Stream and retry.Resume: it
// subscribes to one attempt after another, so that no two overlap, in constant
// stack and heap.
type Resubscriber[T any] struct {
	scope          *Scope
	retrier        Retrier
	attempt        *Scope
	latest         *Scope // the attempt, or the work after it
	ending         error  // how the attempt ended, until the retrier has heard
	late           error
	end, complete  func(error)
	looping, again bool // run is on the stack, and has to go round once more
	waiting        bool
	hearsDrain     bool
	tie            Tie
}

// Init readies r in scope s, with the End of its sink. The caller then begins the first attempt.
func (r *Resubscriber[T]) Init(s *Scope, retrier Retrier, complete func(error)) {
	r.scope, r.retrier, r.complete = s, retrier, complete
	r.end = r.End
	s.Own(&r.tie, r)
}

// Subscribe starts an attempt, and returns its scope.
func (r *Resubscriber[T]) Subscribe(src Source[T], next func(T)) *Scope {
	s, u := r.scope, r.scope.sub
	attempt := s.Child()
	attempt.origin = r
	r.attempt, r.latest, r.waiting = attempt, attempt, false
	if !attempt.Stopped() {
		outer := u.current
		u.current = attempt
		src.start(attempt, Sink[T]{Next: next, End: r.end})
		u.current = outer
	}
	return attempt
}

// End ends the running attempt with err.
func (r *Resubscriber[T]) End(err error) {
	attempt := r.attempt
	if attempt.stopped {
		return
	}
	r.ending = err
	attempt.Stop()
	if attempt.Busy() {
		attempt.Close(r.conclude)
	} else {
		r.conclude()
	}
}

func (r *Resubscriber[T]) conclude() {
	r.scope.sub.checkCancelled()
	if !r.scope.stopped {
		err, late := r.ending, r.late
		r.ending, r.late = nil, nil
		r.retrier.Ended(err, late)
	}
}

// Again has Begin called once the stack has unwound. Attempts that fail at once
// go round in one job, and give way while each can still count on some fuel.
func (r *Resubscriber[T]) Again() {
	u := r.scope.sub
	if r.looping && u.fuel > fuelPerJob/2 {
		u.fuel--
		r.again = true
		return
	}
	u.gaveWay = u.gaveWay || r.looping
	u.jobs.Push(r)
}

func (r *Resubscriber[T]) run() {
	r.scope.sub.current = r.scope
	for r.looping, r.again = true, true; r.again && !r.scope.stopped && !r.completeIfDrained(); {
		r.again = false
		r.retrier.Begin()
	}
	r.looping = false
}

// Between returns a scope for work between two attempts. Nothing pauses or drains
// it, and Cancelled waits for its goroutines.
func (r *Resubscriber[T]) Between() *Scope {
	r.latest = r.scope.Decoupled().Shielded()
	return r.latest
}

// Wait says that the next attempt waits for something, after which the retrier will
// call Again. It returns false if a drain has completed the stream instead. A drain
// that comes during the wait does so too.
func (r *Resubscriber[T]) Wait() bool {
	if r.completeIfDrained() {
		return false
	}
	if !r.hearsDrain {
		r.hearsDrain = true
		r.scope.OnDrain(func() {
			if r.waiting {
				r.completeIfDrained()
			}
		})
	}
	r.waiting = true
	return true
}

func (r *Resubscriber[T]) completeIfDrained() bool {
	drained := r.scope.Drains(Finite)
	if drained {
		r.complete(nil)
	}
	return drained
}

// Context returns the context for the running attempt's tasks.
func (r *Resubscriber[T]) Context() context.Context { return r.retrier.Context() }

func (r *Resubscriber[T]) interrupted(failure error) {
	if r.ending == nil {
		r.ending = failure
	}
	r.scope.origin.interrupted(failure)
}

func (r *Resubscriber[T]) outlived(failure error) {
	if r.attempt.stopped && r.late == nil && !errors.Is(failure, context.Canceled) {
		r.late = failure
	}
}

// Stop implements Stopper.
func (r *Resubscriber[T]) Stop() {
	u := r.scope.sub
	if r.attempt == nil {
		return
	}
	if r.attempt.Stop(); r.scope.Cause() == nil {
		return
	}
	r.latest.Close(func() {
		if u.culprit.within(r.scope) {
			r.retrier.Panicked(u.err)
		} else if u.cause != nil {
			u.blame(r.retrier.Cancelled(u.cause, r.ending))
		}
	})
}

func (s *Scope) within(ancestor *Scope) bool {
	for s != nil && s != ancestor {
		s = s.parent
	}
	return s != nil
}
