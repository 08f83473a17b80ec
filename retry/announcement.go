package retry

import (
	"context"
	"time"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
)

// announcement is the hooks of an announce step. It does not touch the series, so it may
// run on any goroutine.
type announcement struct {
	step  step
	due   time.Duration
	hooks []hook
	event Event
	last  error
}

func (s *series) announcement(st step) announcement {
	event := Event{Attempt: int(s.attempts), Err: s.last, Delay: st.delay, Elapsed: s.elapsed()}
	a := announcement{step: st, due: sched.Now(), hooks: s.rules.onRetry, event: event, last: s.last}
	if st.err != nil {
		a.hooks, a.event.Err = s.rules.onGiveUp, st.err
	}
	return a
}

func (a announcement) run(ctx context.Context) error {
	ctx = Attempt{Number: max(a.event.Attempt, 1), LastErr: a.last}.in(ctx)
	for _, h := range a.hooks {
		h(ctx, a.event)
	}
	return nil
}

// announced says what follows the hooks of a, given their panic if they had one.
// If the whole wait no longer fits the limits on time, the time that the hooks took
// counts toward it; and if that is not enough, the retry is off.
func (s *series) announced(ctx context.Context, a announcement, panicked error) step {
	st := a.step
	switch {
	case st.err != nil && panicked != nil:
		return step{err: fault.WithLast(panicked, st.err)}
	case st.err != nil:
		return step{err: st.err}
	case panicked != nil:
		return s.giveUp(panicked)
	}
	st.do = wait
	if s.tooLate(ctx, st.delay) == nil {
		return st
	}
	st.delay = max(st.delay-(sched.Now()-a.due), 0)
	if reason := s.tooLate(ctx, st.delay); reason != nil {
		return s.refuse(reason)
	}
	return st
}
