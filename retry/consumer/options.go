package consumer

import (
	"context"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/series"
)

// config is what all subscriptions to one consumer share.
type config[M any] struct {
	source      Source[M]
	opts        retry.EachOptions[M]
	limits      each.Limits
	rules       *series.Rules
	byPartition bool           // that is a log's default key, and not the message's own
	breaker     *retry.Breaker // the one that all messages pass, or nil
}

func newConfig[M any](fn string, src Source[M], p retry.Policy, opts retry.EachOptions[M]) config[M] {
	check.That(src.queue != nil || src.log != nil, fn, "src is the zero Source")
	limits := each.Limits{Workers: opts.Workers, MaxPending: opts.MaxPending, MaxBytes: opts.MaxBytes, ParkAfter: opts.ParkAfter}
	c := config[M]{source: src, opts: opts, limits: limits.Checked(fn), rules: series.RulesOf(p)}
	if opts.PolicyFor == nil {
		c.breaker = p.Breaker()
	}
	return c
}

// inspector returns the function that gives a message's bytes, and why it is unfit for
// the handler, if it is. payload and check are the adapter's, and may be nil.
func (c *config[M]) inspector(payload func(M) int, check func(M) error) func(M) (int, error) {
	return func(m M) (size int, unfit error) {
		if c.opts.Size != nil {
			size, unfit = each.Measure(c.opts.Size, m)
		} else if payload != nil {
			size = payload(m)
		}
		if unfit == nil && check != nil {
			unfit = check(m)
		}
		return size, unfit
	}
}

// options turns the user's options, for messages, into the dispatcher's, for deliveries.
func (c *config[M]) options() each.Options[*delivery[M]] {
	opts := each.Options[*delivery[M]]{
		Limits: c.limits, Rules: c.rules, Stop: c.opts.Stop, Name: (*delivery[M]).Name, Void: (*delivery[M]).Void,
		DeadLetter: func(ctx context.Context, d *delivery[M], failure error) error { return d.DeadLetter(ctx, failure) },
	}
	if c.opts.Key != nil {
		opts.Key = func(d *delivery[M]) string { return d.Order().Key }
	}
	if c.opts.PolicyFor != nil {
		opts.RulesFor = func(d *delivery[M]) *series.Rules { return series.RulesOf(c.opts.PolicyFor(d.Peek())) }
	}
	if c.opts.Context != nil {
		opts.Context = func(ctx context.Context, d *delivery[M]) context.Context { return d.Context(ctx) }
	}
	if c.opts.Parking != nil {
		opts.Park = func(ctx context.Context, d *delivery[M], p series.Progress) error { return d.Park(ctx, p) }
		opts.Progress = (*delivery[M]).Progress
	}
	return opts
}
