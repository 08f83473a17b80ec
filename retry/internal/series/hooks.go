package series

import (
	"context"
	"time"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// Event is retry.Event, which is documented there.
type Event struct {
	Attempt int
	Err     error
	Delay   time.Duration
	Elapsed time.Duration
}

// Hooks is the hooks of one step. It does not touch the series, so it may run on any goroutine.
type Hooks struct {
	step  Step
	due   time.Duration
	hooks []Hook
	event Event
	last  error
}

// Hooks returns what a RunHooks step is to run.
func (s *Series) Hooks(st Step) Hooks {
	event := Event{Attempt: int(s.attempts), Err: s.last, Delay: st.Delay, Elapsed: s.elapsed()}
	h := Hooks{step: st, due: sched.Now(), hooks: s.rules.OnRetry, event: event, last: s.last}
	if st.Err != nil {
		h.hooks, h.event.Err = s.rules.OnGiveUp, st.Err
	}
	return h
}

// Run calls the hooks in order, and returns nil.
func (h Hooks) Run(ctx context.Context) error {
	ctx = Attempt{Number: max(h.event.Attempt, 1), LastErr: h.last}.In(ctx)
	for _, hook := range h.hooks {
		hook(ctx, h.event)
	}
	return nil
}

// AfterHooks says what follows h, given its panic if it had one. If the whole wait no
// longer fits the limits on time, the time that the hooks took counts toward it; and if
// that is not enough, the retry is off.
func (s *Series) AfterHooks(ctx context.Context, h Hooks, panicked error) Step {
	st := h.step
	switch {
	case st.Err != nil && panicked != nil:
		return Step{Err: fault.WithLast(panicked, st.Err)}
	case st.Err != nil:
		return Step{Err: st.Err}
	case panicked != nil:
		return s.giveUp(panicked)
	}
	st.Do = Wait
	if s.tooLate(ctx, st.Delay) == guard.NoReason {
		return st
	}
	st.Delay = max(st.Delay-(sched.Now()-h.due), 0)
	if reason := s.tooLate(ctx, st.Delay); reason != guard.NoReason {
		return s.refuse(reason)
	}
	return st
}
