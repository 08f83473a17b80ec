package series

import (
	"context"
	"math"
	"time"

	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// stretch lengthens a hint at random, by up to a tenth.
func (s *Series) stretch(hint time.Duration) time.Duration {
	if hint <= 0 {
		return 0
	}
	return hint + min(time.Duration(float64(hint)*s.clock.Rand()/10), math.MaxInt64-hint)
}

// tooLate returns the reason, if there is one, why no attempt may start after delay.
func (s *Series) tooLate(ctx context.Context, delay time.Duration) guard.Reason {
	if s.rules.MaxElapsed > 0 && delay > s.TimeLeft() {
		return guard.Exhausted
	}
	if s.kind != guard.Item {
		if deadline, ok := ctx.Deadline(); ok && delay > time.Until(deadline) {
			return guard.NoTime
		}
	}
	return guard.NoReason
}

// TimeLeft is how much longer WithMaxElapsed lets an attempt start, or else guard.Forever.
func (s *Series) TimeLeft() time.Duration {
	if s.rules.MaxElapsed == 0 || s.past == guard.NoFailure {
		return guard.Forever
	}
	return s.rules.MaxElapsed - s.elapsed()
}

func (s *Series) elapsed() time.Duration {
	if s.past == guard.NoFailure {
		return 0
	}
	return sched.Now() - s.since
}
