package series

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// Failure is what a policy makes of an attempt's error.
type Failure struct {
	guard.Outcome
	Final                       bool // no retry may follow
	panicked, misuse, permanent bool
	open                        bool // a breaker inside the attempt turned a call away
}

// Judge reads an error's marks, and asks the policy's predicates about it.
func (r *Rules) Judge(err error) (f Failure) {
	f.read(r, err)
	return f
}

func (f *Failure) read(r *Rules, err error) {
	var m marks
	m.read(err, false)
	f.Err, f.Hint, f.panicked, f.misuse, f.open = err, min(max(m.hint, m.retryAfter), r.MaxHint), m.panicked, m.misuse, m.open
	f.Refused = m.open || m.untried
	switch {
	case m.panicked || m.misuse:
		f.Fault, f.Refused = guard.Bug, false
	case m.permanent:
		f.Fault, f.permanent = guard.Answer, true
	default:
		if own := r.rejected(err); own != nil {
			f.Err, f.Fault = own, guard.Answer
		} else if m.outage {
			f.Fault = guard.Outage
		}
	}
	f.Final = f.Fault >= guard.Answer || m.unrepeatable
	f.TimedOut = r.guarded && !m.panicked && IsTimeout(err)
}

// Heed has a limiter hold for the hint of a failure that is not reported, as a copy's is
// not. The hint of a refusal is for this work alone.
func (f *Failure) Heed(ps *guard.Permits) {
	if !f.Refused {
		ps.Heed(f.Hint)
	}
}

// rejected returns the task's own error in err, if the policy's predicates reject that.
func (r *Rules) rejected(err error) error {
	if len(r.Retryable) == 0 {
		return nil
	}
	own := r.taskError(err)
	if own != nil && slices.ContainsFunc(r.Retryable, func(retryable func(error) bool) bool { return !retryable(own) }) {
		return own
	}
	return nil
}

// taskError returns what the task has to say in err, or nil if err only reports this
// policy's own timeout or completion. An error that came after the timeout is still
// the task's, unless it is just the echo of that timeout.
func (r *Rules) taskError(err error) error {
	//nolint:errorlint // A nested policy's timeout or completion is an error like any other.
	timeout, timedOut := err.(*TimeoutError)
	switch {
	case r.Recovery.RetryOnComplete && err == Public.Completed: //nolint:errorlint // The same.
		return nil
	case !timedOut:
		return err
	case timeout.Err == nil || isEcho(timeout.Err):
		return nil
	}
	return timeout.Err
}

// isEcho reports whether err says no more than that its context has ended, though a
// nested policy may have added its reason for giving up.
func isEcho(err error) bool {
	return fault.Only(err, func(part error) bool {
		return errors.Is(part, context.Canceled) || IsTimeout(part) || slices.Contains(Public.Reasons[:], part)
	})
}

// IsTimeout reports whether err says that time ran out.
func IsTimeout(err error) bool {
	timeout, ok := errors.AsType[interface {
		error
		Timeout() bool
	}](err)
	return ok && timeout.Timeout() || errors.Is(err, context.DeadlineExceeded)
}

// TimeoutError is the failure of an attempt that ran out of time.
type TimeoutError struct {
	Limit time.Duration
	Where string // about a stream's named stages
	Err   error  // what the task returned; nil for a stream that only saw its context end
}

func (e *TimeoutError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("attempt timed out: no value within %v%s", e.Limit, e.Where)
	}
	return fmt.Sprintf("attempt timed out after %v: %v", e.Limit, e.Err)
}

func (e *TimeoutError) Unwrap() error { return e.Err }

// Is has the error match context.DeadlineExceeded.
func (e *TimeoutError) Is(target error) bool { return target == context.DeadlineExceeded }

// Timeout is true.
func (e *TimeoutError) Timeout() bool { return true }
