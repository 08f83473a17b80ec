package retry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rebound-go/rebound/retry/internal/guard"
	"github.com/rebound-go/rebound/retry/internal/series"
)

var (
	// ErrExhausted is the Reason when the policy allows no further attempt.
	ErrExhausted = errors.New("retries exhausted")
	// ErrBudget is the Reason when the [Budget] has no token for a retry.
	ErrBudget = errors.New("retry budget is empty")
	// ErrOpen is the Reason when the [Breaker] is open, or when [Each] was stopped
	// while an item waited for the breaker or for evidence. A call's error then has the time
	// to the next probe as an [After] hint.
	ErrOpen = errors.New("the breaker is open")
	// ErrCompleted is the failure of an attempt that completed, under
	// [Policy.WithRetryOnComplete].
	ErrCompleted = errors.New("the stream completed")
	// ErrSkip is for a task or a handler to return when it has nothing to do, and so has not
	// called the service. It is a success: the value is kept, and the error becomes nil. But
	// it says nothing of the service, so no [Breaker] or [Limiter] counts it. It may be wrapped,
	// and may stand for one item in a [BatchError]. Joined with another error, it is a failure.
	// So it is in a [Stream] that has had a value; before that, it is a completion.
	ErrSkip = errors.New("skipped")
)

// Error reports a failure that could have been retried, had a limit not been
// reached. [errors.Is] and [errors.As] match both Reason and Last.
type Error struct {
	Attempts int
	Elapsed  time.Duration // since the first failure
	Reason   error         // ErrExhausted, ErrBudget, ErrOpen or context.DeadlineExceeded
	Last     error         // the last attempt's error; nil if this process made none

	retryAfter time.Duration // the hint of a guard that turned a call away
}

// Error gives the reason, the number of attempts and the last failure.
func (e *Error) Error() string {
	reason, attempts := fmt.Sprint(e.Reason), "attempts"
	switch noTime := errors.Is(e.Reason, context.DeadlineExceeded); {
	case noTime && e.retryAfter > 0:
		reason = "the limiter has no turn within MaxWait"
		if e.Attempts == 0 {
			return reason
		}
	case noTime && e.Attempts == 0:
		return "the limiter has no turn before the deadline"
	case noTime:
		reason = "no time to retry before the deadline"
	case e.Attempts == 0:
		return reason
	}
	if e.Attempts == 1 {
		attempts = "attempt"
	}
	if e.Elapsed >= time.Minute {
		attempts += fmt.Sprint(" over ", e.Elapsed.Round(time.Second))
	}
	if e.Last == nil {
		return fmt.Sprintf("%s after %d %s", reason, e.Attempts, attempts)
	}
	return fmt.Sprintf("%s after %d %s: %v", reason, e.Attempts, attempts, e.Last)
}

// Unwrap returns Reason, and Last if there is one.
func (e *Error) Unwrap() []error {
	if e.Last == nil {
		return []error{e.Reason}
	}
	return []error{e.Reason, e.Last}
}

// Timeout reports whether time ran out, for the retries or in the last attempt.
// A url.Error asks this of the error that it wraps.
func (e *Error) Timeout() bool {
	return series.IsTimeout(e.Last) || errors.Is(e, context.DeadlineExceeded)
}

// The packages below make and recognise these errors, and cannot import this one.
func init() {
	series.Public.Reasons = [guard.Reasons]error{
		guard.Exhausted: ErrExhausted, guard.NoBudget: ErrBudget, guard.Open: ErrOpen, guard.NoTime: context.DeadlineExceeded,
	}
	series.Public.Completed, series.Public.Skip = ErrCompleted, ErrSkip
	series.Public.Error = func(attempts int, elapsed time.Duration, reason, last error, retryAfter time.Duration) error {
		return &Error{attempts, elapsed, reason, last, retryAfter}
	}
	series.Public.RetryAfter = func(err error) (time.Duration, bool) {
		if e, ok := err.(*Error); ok { //nolint:errorlint // The caller unwraps.
			return e.retryAfter, e.retryAfter > 0 && e.Attempts == 0
		}
		return 0, false
	}
	series.Public.Named = func(err error) (map[int]error, bool) {
		named, ok := err.(BatchError) //nolint:errorlint // The caller unwraps.
		return named, ok
	}
}
