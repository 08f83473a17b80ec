package retry

import (
	"context"
	"errors"
	"fmt"
	"time"
)

var (
	// ErrExhausted is the Reason when the policy allows no further attempt.
	ErrExhausted = errors.New("retries exhausted")
	// ErrBudget is the Reason when the [Budget] has no token for a retry.
	ErrBudget = errors.New("retry budget is empty")
	// ErrCompleted is the failure of an attempt that completed, under
	// [Policy.WithRetryOnComplete].
	ErrCompleted = errors.New("the stream completed")
)

// Error reports a failure that could have been retried, had a limit not been
// reached. [errors.Is] and [errors.As] match both Reason and Last.
type Error struct {
	Attempts int
	Elapsed  time.Duration // since the first failure
	Reason   error         // ErrExhausted, ErrBudget or context.DeadlineExceeded
	Last     error         // the last attempt's error
}

// Error gives the reason, the number of attempts and the last failure.
func (e *Error) Error() string {
	reason, attempts := fmt.Sprint(e.Reason), "attempts"
	if errors.Is(e.Reason, context.DeadlineExceeded) {
		reason = "no time to retry before the deadline"
	}
	if e.Attempts == 1 {
		attempts = "attempt"
	}
	if e.Elapsed >= time.Minute {
		attempts += fmt.Sprint(" over ", e.Elapsed.Round(time.Second))
	}
	return fmt.Sprintf("%s after %d %s: %v", reason, e.Attempts, attempts, e.Last)
}

// Unwrap returns Reason and Last.
func (e *Error) Unwrap() []error { return []error{e.Reason, e.Last} }

// Timeout reports whether time ran out, for the retries or in the last attempt.
// A url.Error asks this of the error that it wraps.
func (e *Error) Timeout() bool {
	timeout, ok := errors.AsType[interface {
		error
		Timeout() bool
	}](e.Last)
	return ok && timeout.Timeout() || errors.Is(e, context.DeadlineExceeded)
}

// timeoutError is the failure of an attempt that ran out of time.
type timeoutError struct {
	limit time.Duration
	err   error // what the task returned; nil for a stream
}

func (e *timeoutError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("attempt timed out: no value within %v", e.limit)
	}
	return fmt.Sprintf("attempt timed out after %v: %v", e.limit, e.err)
}

func (e *timeoutError) Unwrap() error { return e.err }

func (e *timeoutError) Is(target error) bool { return target == context.DeadlineExceeded }

func (e *timeoutError) Timeout() bool { return true }
