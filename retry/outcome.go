package retry

import (
	"context"
	"errors"
	"slices"
	"time"
)

// outcome is how an attempt went, as the series and its guards see it. The zero
// outcome is a success.
type outcome struct {
	err  error
	hint time.Duration // from After, within WithMaxHint

	final    bool // no retry may follow
	inherent bool // the fault is in the work itself: a panic, Permanent, or what If rejects
	panicked bool
	misuse   bool
	refused  bool // a breaker inside the attempt was open

	last    bool // the work gives up, unless a guard excuses the failure
	ongoing bool // a stream's first value, after which the attempt goes on
	quiet   bool // another item's report speaks for the call that this one shared
	shared  bool // the call failed as a whole, so the item is not to blame
}

// judge reads a failure, and asks the policy's predicates about it.
func (r *rules) judge(err error) (o outcome) {
	o.read(r, err)
	return o
}

func (o *outcome) read(r *rules, err error) {
	var m marks
	m.read(err, false)
	o.err, o.hint, o.panicked, o.misuse = err, min(m.hint, r.maxHint), m.panicked, m.misuse
	o.inherent = m.panicked || m.permanent || m.misuse
	o.refused = m.open && !o.inherent
	if !o.inherent && len(r.retryable) > 0 {
		if own := r.taskError(err); own != nil && !r.accepts(own) {
			o.err, o.inherent = own, true
		}
	}
	o.final = o.inherent || m.unrepeatable
}

// taskError returns what the task has to say in err, or nil if err only reports this
// policy's own timeout or completion. An error that came after the timeout is still
// the task's, unless it is just the echo of that timeout.
func (r *rules) taskError(err error) error {
	//nolint:errorlint // A nested policy's timeout or completion is an error like any other.
	timeout, timedOut := err.(*timeoutError)
	switch {
	case r.retryOnComplete && err == ErrCompleted: //nolint:errorlint // The same.
		return nil
	case !timedOut:
		return err
	case timeout.err == nil || echoesTimeout(timeout.err):
		return nil
	}
	return timeout.err
}

func (r *rules) accepts(err error) bool {
	for _, retryable := range r.retryable {
		if !retryable(err) {
			return false
		}
	}
	return true
}

// echoesTimeout reports whether err says no more than that its context has ended.
func echoesTimeout(err error) bool {
	for e := err; e != nil; e = errors.Unwrap(e) {
		if joined, ok := e.(interface{ Unwrap() []error }); ok {
			if limit, ok := e.(*Error); ok { //nolint:errorlint // This is the unwrapping.
				return limit.Last == nil || echoesTimeout(limit.Last)
			}
			return !slices.ContainsFunc(joined.Unwrap(), func(part error) bool { return !echoesTimeout(part) })
		}
	}
	return errors.Is(err, context.Canceled) || isTimeout(err)
}

func isTimeout(err error) bool {
	timeout, ok := errors.AsType[interface {
		error
		Timeout() bool
	}](err)
	return ok && timeout.Timeout() || errors.Is(err, context.DeadlineExceeded)
}
