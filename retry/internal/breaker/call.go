package breaker

import (
	"context"
	"log/slog"

	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// FirstTry is a call's first attempt at a closed breaker. Most succeed, so the call takes
// a permit only if this one fails. That spares it three allocations, and more than half of
// what a breaker would cost.
type FirstTry struct {
	breaker *Breaker
	inside  *guard.Inside
	attempt attempt
}

// Begin starts the attempt and returns its context, unless the call has to ask.
func (t *FirstTry) Begin(ctx context.Context, b *Breaker, logger *slog.Logger) (_ context.Context, ok bool) {
	if b.IsOpen() || guard.Enclosing(ctx, b).Running() {
		return nil, false
	}
	b.noteLogger(logger)
	now := sched.Now()
	b.mu.Lock()
	if ok = b.circuit.state == closed; ok {
		t.attempt.generation, t.attempt.stamp = b.circuit.generation, b.evidence.start(new(history), now)
	}
	b.mu.Unlock()
	if !ok {
		return nil, false
	}
	t.breaker, t.inside = b, guard.Enter(ctx, b)
	return t.inside, true
}

// End says that the attempt is over, however it went.
func (t *FirstTry) End() { t.inside.End() }

// Succeed reports a success.
func (t *FirstTry) Succeed() {
	t.breaker.mu.Lock()
	t.breaker.succeed(t.attempt)
	t.breaker.mu.Unlock()
}

// HandOver has the call's new permit take over the attempt, whose failure it can then report.
func (t *FirstTry) HandOver(to guard.Permit) {
	p := to.(*permit)
	p.history.phase, p.attempt, p.attempt.use = tried, t.attempt, ordinary
}
