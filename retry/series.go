package retry

import (
	"context"
	"math"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
)

// series is a run of failed attempts at one piece of work. It is the one place
// that decides what follows a failure; the entry points only carry that out.
type series struct {
	rules    *rules
	failures int
	since    time.Duration // the first failure, on the clock of sched.Now
	previous time.Duration // what the backoff returned last
	last     error
}

// verdict is what follows a failure: the end, with err, or else a wait.
type verdict struct {
	err   error
	delay time.Duration
}

// mode says who is waiting for the work.
type mode bool

const (
	// forCaller gives up as soon as the deadline or the budget rules out a retry.
	forCaller mode = false
	// forItem leaves the deadline to the stream, and queues for the budget itself.
	forItem mode = true
)

// start is called before each attempt, and describes it.
func (s *series) start() Attempt {
	if s.failures == 0 && s.rules.budget != nil {
		s.rules.budget.earn()
	}
	return Attempt{Number: s.failures + 1, LastErr: s.last}
}

// decide takes a failure, while ctx lasts, and says what follows.
func (s *series) decide(ctx context.Context, clock sched.Scheduler, err error, m mode) verdict {
	before := s.last
	s.record(err)
	var found marks
	found.read(err, false)
	switch {
	case found.misuse:
		return verdict{err: fault.WithLast(spend(err), before)}
	case found.panicked || found.permanent || !s.accepts(err):
		return verdict{err: spend(err)}
	case s.failures > s.rules.maxRetries:
		return verdict{err: s.limit(ErrExhausted)}
	}
	delay := s.delay(clock, found.hint)
	if err := s.tooLate(ctx, delay, m); err != nil {
		return verdict{err: err}
	}
	if m == forCaller && s.rules.budget != nil && !s.rules.budget.take() {
		return verdict{err: s.limit(ErrBudget)}
	}
	return verdict{delay: delay}
}

// confirm looks at the limits on time again, after hooks for v that began at the
// given time. If the whole wait no longer fits, the time that they took counts
// toward it; and if that is not enough, the retry is off.
func (s *series) confirm(ctx context.Context, v verdict, began time.Duration, m mode) (_ verdict, calledOff bool) {
	if v.err != nil || s.tooLate(ctx, v.delay, m) == nil {
		return v, false
	}
	v.delay = max(v.delay-(sched.Now()-began), 0)
	if err := s.tooLate(ctx, v.delay, m); err != nil {
		return verdict{err: err}, true
	}
	return v, false
}

// cancelled takes the end of ctx, and what the attempt that it interrupted
// returned, if anything. It returns the last real failure, or nil.
func (s *series) cancelled(ctx context.Context, late error) error {
	if late != nil && (isPanic(late) || !fault.Echoes(ctx, late)) {
		s.record(late)
	}
	return spend(s.last)
}

func (s *series) record(err error) {
	if s.failures == 0 {
		s.since = sched.Now()
	}
	s.failures++
	s.last = err
}

func (s *series) accepts(err error) bool {
	//nolint:errorlint // Only this policy's own timeout and completion are exempt.
	if _, timedOut := err.(*timeoutError); timedOut || s.rules.retryOnComplete && err == ErrCompleted {
		return true
	}
	for _, retryable := range s.rules.retryable {
		if !retryable(err) {
			return false
		}
	}
	return true
}

func (s *series) delay(clock sched.Scheduler, hint time.Duration) time.Duration {
	s.previous = s.rules.backoff(backoff.Step{Retry: s.failures, Previous: s.previous, Rand: clock.Rand()})
	if hint = min(hint, s.rules.maxHint); hint > 0 {
		hint += min(time.Duration(float64(hint)*clock.Rand()/10), math.MaxInt64-hint)
	}
	return max(s.previous, hint)
}

func (s *series) tooLate(ctx context.Context, delay time.Duration, m mode) error {
	if s.rules.maxElapsed > 0 && delay > s.rules.maxElapsed-s.elapsed() {
		return s.limit(ErrExhausted)
	}
	if m == forCaller {
		if deadline, ok := ctx.Deadline(); ok && delay > time.Until(deadline) {
			return s.limit(context.DeadlineExceeded)
		}
	}
	return nil
}

func (s *series) limit(reason error) error {
	return &Error{Attempts: s.failures, Elapsed: s.elapsed(), Reason: reason, Last: s.last}
}

func (s *series) elapsed() time.Duration { return sched.Now() - s.since }

// announce returns a function that runs the hooks for v, or nil if there are none.
func (s *series) announce(v verdict) func(context.Context) error {
	hooks, err := s.rules.onRetry, s.last
	if v.err != nil {
		hooks, err = s.rules.onGiveUp, v.err
	}
	if len(hooks) == 0 {
		return nil
	}
	event := Event{Attempt: s.failures, Err: err, Delay: v.delay, Elapsed: s.elapsed()}
	return func(ctx context.Context) error {
		for _, h := range hooks {
			h(ctx, event)
		}
		return nil
	}
}
