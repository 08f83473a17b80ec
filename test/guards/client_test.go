package guards

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
)

// piece is one call, stream or item.
type piece struct {
	id       int
	service  *service
	poisoned bool
	skipped  bool
	runs     atomic.Int32
	progress retry.Progress // from its last parking
	outcomes int
}

// client is some work at one entry point.
type client struct {
	*simulation
	entry    string
	work     []*piece
	policies map[*service]retry.Policy
	traits   []string
	done     atomic.Bool

	nested    int  // calls inside each attempt, under policies of their own
	guarded   bool // the outer policy has the breaker
	hurried   bool // it has WithMaxElapsed
	cancelsAt time.Duration
}

func newClient(s *simulation) *client {
	c := &client{simulation: s, entry: pick(s, "Do", "Async", "Stream", "Each", "Each", "EachBatch"), policies: map[*service]retry.Policy{}}
	if c.has("nested calls", 4) {
		c.nested = 1 + s.intN(2)
	}
	// An item that meets an open breaker inside its handler waits for whole seconds.
	c.guarded = c.nested == 0 || !s.virtual || !c.has("a breaker only inside", 3)
	c.hurried = c.has("WithMaxElapsed", 6)
	if c.has("cancellation", 4) {
		c.cancelsAt = s.tick + s.ticks(120)
	}
	services, poisonEvery := s.services[:1], pick(s, 1, 3, 10, 1000, 1000)
	if c.has("several services", 2) {
		services = s.services
	}
	for _, v := range s.services {
		c.policies[v] = c.drawPolicy(v)
	}
	skips := c.has("skips", 4)
	for range pick(s, 1, 3, 12, 30) {
		s.pieces++
		p := &piece{id: s.pieces, service: pick(s, services...), poisoned: s.oneIn(poisonEvery)}
		p.skipped = skips && !p.poisoned && s.oneIn(2)
		c.work = append(c.work, p)
	}
	return c
}

// has decides on a trait, which one client in n has.
func (c *client) has(trait string, n int) bool {
	has := c.oneIn(n)
	if has {
		c.traits = append(c.traits, trait)
	}
	return has
}

func (c *client) String() string {
	return fmt.Sprintf("%s of %d with %q, done: %v\n\t%v", c.entry, len(c.work), c.traits, c.done.Load(), c.services)
}

func (c *client) drawPolicy(v *service) retry.Policy {
	p := retry.MaxRetries(c.intN(4)).WithBackoff(backoff.Constant(c.ticks(12)))
	if errors.Is(v.poison, errRejected) && !v.countsToll && c.has("Forever", 5) {
		p = retry.Forever().WithBackoff(backoff.Constant(c.tick + c.ticks(5)))
	}
	if c.hurried {
		p = p.WithMaxElapsed(c.tick + c.ticks(60))
	}
	if c.nested == 0 && c.virtual && c.has("a timeout", 3) {
		p = p.WithAttemptTimeout(4*c.tick + c.ticks(5))
	}
	if c.has("hedging", 3) {
		p = p.WithHedge(c.ticks(3), 1+c.intN(2))
	}
	if c.has("hooks", 4) {
		slow := func(ctx context.Context, _ retry.Event) { _ = c.sleep(ctx, c.ticks(3)) }
		p = p.OnRetry(slow).OnGiveUp(slow)
	}
	return v.guard(p, c.guarded)
}

// attempt does some pieces of one service in one call, or in each of its nested calls.
func (c *client) attempt(ctx context.Context, poisoned bool, pieces ...*piece) error {
	v := pieces[0].service
	for _, p := range pieces {
		if p.runs.Add(1) > 1 {
			v.repeats.Add(1)
		}
	}
	if !slices.ContainsFunc(pieces, func(p *piece) bool { return !p.skipped }) {
		return retry.ErrSkip
	} else if c.nested == 0 {
		return v.call(ctx, pieces[0].id, poisoned)
	}
	inner := v.guard(retry.MaxRetries(c.intN(2)).WithBackoff(backoff.Constant(c.tick)), true)
	calls := c.nested
	if v.limits.MaxWait > 0 {
		calls = 1 // The first could always take the turn for which the second may not wait.
	}
	for range calls {
		err := retry.Run(ctx, inner, func(ctx context.Context) error {
			if retry.AttemptFrom(ctx).Number > 1 {
				v.repeats.Add(1)
			}
			return v.call(ctx, pieces[0].id, poisoned)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *client) handle(ctx context.Context, p *piece) (struct{}, error) {
	return struct{}{}, c.attempt(ctx, p.poisoned, p)
}

func (c *client) run(ctx context.Context) {
	defer c.done.Store(true)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if c.cancelsAt > 0 {
		defer c.clock.AfterFunc(c.cancelsAt, cancel).Stop()
	}
	if c.entry == "Each" || c.entry == "EachBatch" {
		c.runItems(ctx)
		return
	}
	var calls sync.WaitGroup
	for _, p := range c.work {
		c.after(&calls, c.ticks(20), func() {
			if c.call(ctx, p) == nil && p.poisoned {
				c.errorf("poison has succeeded: %v", c)
			}
		})
	}
	calls.Wait()
}

func (c *client) call(ctx context.Context, p *piece) (err error) {
	policy := c.policies[p.service]
	task := func(ctx context.Context) (struct{}, error) { return c.handle(ctx, p) }
	switch c.entry {
	case "Do":
		_, err = retry.Do(ctx, policy, task)
	case "Async":
		_, err = retry.Async(ctx, policy, task).Wait(context.WithoutCancel(ctx))
	default:
		tail := operators.Map(observable.Timer(c.ticks(3)), func(time.Time) struct{} { return struct{}{} })
		err = retry.Stream(operators.Concat(observable.FromFunc(task), tail), policy).
			ForEach(ctx, func(struct{}) error { return c.sleep(ctx, c.ticks(2)) })
	}
	return err
}
