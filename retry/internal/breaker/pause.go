package breaker

import (
	"errors"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

var errPaused = errors.New("it was paused")

// SetPaused is retry.Breaker.SetPaused.
func (b *Breaker) SetPaused(pause bool) {
	w := &guard.Work{Clock: sched.Real{}}
	var longest time.Duration
	if pause {
		longest = b.longestCooldown()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch now := b.now(w.Clock); {
	case pause == (b.circuit.state == paused):
	case pause:
		b.stopwatch.stop(now)
		b.open(paused, w, errPaused)
		b.callers.step.Previous = longest
	default:
		b.stopwatch.resume(now)
		b.close(w)
	}
}

// longestCooldown follows Cooldown, without its jitter, for long enough to level off.
func (b *Breaker) longestCooldown() (longest time.Duration) {
	step := backoff.Step{}
	for step.Retry = 1; step.Retry <= 64; step.Retry++ {
		step.Previous = b.opts.Cooldown(step)
		longest = max(longest, step.Previous)
	}
	return longest
}
