package retry

import (
	"context"
	"time"
)

// shortcut is the first attempt of a Do whose only guard is a closed breaker. Most such
// attempts succeed, so the call joins the breaker only if this one fails. That spares it
// three allocations, and more than half of what a breaker would cost.
type shortcut struct {
	breaker       *Breaker
	epoch, number uint64
	began         time.Duration
	failure       error
}

func (c *shortcut) applies(ctx context.Context, s *series) bool {
	guards := &s.rules.guards
	b, ok := guards[breakerPlace].(*Breaker)
	if !ok || *guards != [guardKinds]guard{breakerPlace: b} || s.rules.hedges > 0 {
		return false
	}
	c.breaker, c.epoch = b, b.epoch.Load()
	return c.epoch%2 == 0 && ctx.Err() == nil && !enclosing(ctx, b).running()
}

func takeShortcut[T any](ctx context.Context, s *series, c *shortcut, task func(context.Context) (T, error)) (value T, ok bool) {
	b := c.breaker
	b.noteLogger(s.rules.logger)
	b.mu.Lock()
	c.number, c.began = b.start(true)
	b.mu.Unlock()

	inside := &admitted{Context: s.begin(ctx), by: b}
	defer inside.end()
	ticket := s.clock.Ticket()
	value, c.failure = try(inside, s, task)
	s.clock.Rejoin(ticket)
	if c.failure != nil {
		return value, false
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	b.prove(c.number, c.began)
	if c.epoch == b.epoch.Load() {
		b.streak = nil
	}
	return value, true
}

// rejoin concludes the failed attempt, once s has joined the breaker.
func (c *shortcut) rejoin(ctx context.Context, s *series) step {
	t := s.passes.all[breakerPlace].(*trial)
	t.watched, t.tried, t.epoch, t.number, t.began = true, true, c.epoch, c.number, c.began
	return s.follow(ctx, step{do: attempt}, c.failure)
}
