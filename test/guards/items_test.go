package guards

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
)

type result = retry.Result[*piece, struct{}]

// lot keeps parked items for the next subscription, as a broker does over a restart.
type lot struct {
	*simulation
	unreliable bool

	mu    sync.Mutex
	items []*piece
}

func (l *lot) Park(_ context.Context, p *piece, progress retry.Progress) error {
	if l.unreliable && l.oneIn(2) {
		return errDown
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	p.progress, l.items = progress, append(l.items, p)
	return nil
}

func (l *lot) Progress(p *piece) retry.Progress { return p.progress }

// runItems puts the work through Each or EachBatch, and then what was parked, until none is.
func (c *client) runItems(ctx context.Context) {
	opts := retry.EachOptions[*piece]{Workers: pick(c.simulation, 1, 2, 8), MaxPending: pick(c.simulation, 0, 8, 12)}
	if slices.ContainsFunc(c.work, func(p *piece) bool { return p.service != c.services[0] }) {
		opts.PolicyFor = func(p *piece) retry.Policy { return c.policies[p.service] }
	}
	if keys := pick(c.simulation, 1, 3, 15); c.has("keys", 2) {
		opts.Key = func(p *piece) string { return strconv.Itoa(p.id % keys) }
	}
	parked := &lot{simulation: c.simulation, unreliable: c.oneIn(3)}
	if c.has("parking", 3) {
		opts.Parking, opts.ParkAfter = parked, c.tick+c.ticks(10)
	}
	if c.has("Stop", 4) {
		stop := make(chan struct{})
		defer c.clock.AfterFunc(c.ticks(100), func() { close(stop) }).Stop()
		opts.Stop, opts.DeadLetter = stop, func(context.Context, *piece, error) error { return nil }
	}
	for todo := c.work; len(todo) > 0; todo, parked.items, opts.Stop = parked.items, nil, nil {
		taken, err := c.subscribe(ctx, todo, opts)
		if err != nil {
			if ctx.Err() == nil {
				c.errorf("the stream has failed with %q: %v", err, c)
			}
			return
		}
		if opts.Stop != nil {
			parked.items = append(parked.items, todo[taken:]...)
		}
	}
	for _, p := range c.work {
		if p.outcomes != 1 {
			c.errorf("item %d has had %d results: %v", p.id, p.outcomes, c)
		}
	}
}

func (c *client) subscribe(ctx context.Context, todo []*piece, opts retry.EachOptions[*piece]) (taken int, err error) {
	opts.Size = func(*piece) int { // It is asked once about each item that is accepted.
		taken++
		return 1
	}
	src, policy := observable.FromSlice(todo), c.policies[c.services[0]]
	results := retry.Each(src, policy, opts, c.handle)
	if c.entry == "EachBatch" {
		results = retry.EachBatch(src, policy, opts, 2+c.intN(7), c.tick+c.ticks(3), c.handleBatch)
	}
	lastOfKey := map[string]int{}
	err = results.ForEach(ctx, func(r result) error {
		c.check(r, opts.Stop != nil)
		if opts.Key != nil && opts.Parking == nil {
			if key := opts.Key(r.Input); lastOfKey[key] < r.Input.id {
				lastOfKey[key] = r.Input.id
			} else {
				c.errorf("item %d is out of order: %v", r.Input.id, c)
			}
		}
		return c.sleep(ctx, c.ticks(2))
	})
	return taken, err
}

func (c *client) handleBatch(ctx context.Context, batch []*piece) error {
	named := retry.BatchError{}
	for i, p := range batch {
		if p.poisoned {
			named[i] = p.service.poison
		} else if p.skipped {
			named[i] = retry.ErrSkip
		}
	}
	if batch[0].service.isUnguarded() || c.oneIn(2) {
		return c.attempt(ctx, slices.ContainsFunc(batch, func(p *piece) bool { return p.poisoned }), batch...)
	}
	err := c.attempt(ctx, false, batch...)
	if err == nil && len(named) > 0 {
		return named
	}
	return err
}

// isUnguarded reports whether the service's items may share a batch with another's.
func (v *service) isUnguarded() bool { return v.breaker == nil && v.limiter == nil && v.budget == nil }

func (c *client) check(r result, stoppable bool) {
	p, v := r.Input, r.Input.service
	p.outcomes++
	// Calls that hang fail together when the service is back. That overrules a check, and Patience then applies.
	overruled := v.illness == hanging && v.open.Load()
	protected := (v.isOutage || v.check == "honest" && !overruled) && v.hasOneOutage() && c.nested == 0 && !c.hurried
	switch {
	case r.Err == nil && p.poisoned:
		c.errorf("poison has succeeded: %v", c)
	case r.Err == nil:
	case errors.As(r.Err, new(*observable.PanicError)):
		c.errorf("%+v: %v", r.Err, c)
	case protected && !p.poisoned && (!stoppable || !errors.Is(r.Err, retry.ErrOpen)):
		c.errorf("healthy item %d has given up with %q: %v", p.id, r.Err, c)
	}
}
