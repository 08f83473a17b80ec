package consumer

import (
	"context"
	"fmt"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/series"
)

// config is what all subscriptions to one consumer share.
type config[M any] struct {
	source  Source[M]
	opts    retry.EachOptions[M]
	limits  each.Limits
	rules   *series.Rules
	batch   int            // 0 in Consume
	breaker *retry.Breaker // the one that all messages pass, or nil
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
func (s *session[M]) options() each.Options[*delivery[M]] {
	opts := each.Options[*delivery[M]]{
		Limits: s.limits, Rules: s.rules, Stop: s.opts.Stop, Key: onMessage(s, s.opts.Key), DeadLetter: s.deadLetter, Name: s.name,
	}
	if s.opts.PolicyFor != nil {
		opts.RulesFor = onMessage(s, func(m M) *series.Rules { return series.RulesOf(s.opts.PolicyFor(m)) })
	}
	if s.opts.Context != nil {
		opts.Context = func(ctx context.Context, d *delivery[M]) context.Context {
			return s.opts.Context(ctx, d.original(&s.traits))
		}
	}
	if s.opts.Parking != nil {
		opts.Park = s.park
		opts.Progress = onMessage(s, func(m M) series.Progress { return series.Progress(s.opts.Parking.Progress(m)) })
	}
	if opts.Key == nil && s.source.log != nil {
		opts.Key = s.defaultKey
	}
	return opts
}

func onMessage[M, V any](s *session[M], f func(M) V) func(*delivery[M]) V {
	if f == nil {
		return nil
	}
	return func(d *delivery[M]) V { return f(d.original(&s.traits)) }
}

// defaultKey orders a log's messages.
func (s *session[M]) defaultKey(d *delivery[M]) string {
	switch {
	case d.wasParked:
	case s.batch == 0:
		return d.partition.name
	case s.traits.key != nil:
		if key := s.traits.key(d.original(&s.traits)); key != "" {
			return key
		}
	}
	if d.ownKey == "" {
		d.ownKey = fmt.Sprintf("\x00unordered %p", d)
	}
	return d.ownKey
}

func (s *session[M]) deadLetter(ctx context.Context, d *delivery[M], failure error) error {
	switch {
	case s.opts.DeadLetter == nil:
		return &unacknowledged{s.name(d), failure}
	case s.queue != nil && s.queue.Deliveries != nil:
		return s.queue.insistOnLetter(ctx, d, failure)
	}
	return s.storeLetter(ctx, d, failure)
}

func (s *session[M]) storeLetter(ctx context.Context, d *delivery[M], failure error) error {
	if err := s.opts.DeadLetter(s.troubles.in(ctx), d.copy(&s.traits), failure); err != nil {
		return fmt.Errorf("%s: %w", s.name(d), err)
	}
	s.queue.setFate(d, deadLettered)
	return nil
}

func (s *session[M]) park(ctx context.Context, d *delivery[M], progress series.Progress) error {
	s.queue.setFate(d, parked) // Before the call, since the message may be back before that returns.
	if err := s.opts.Parking.Park(s.troubles.in(ctx), d.copy(&s.traits), retry.Progress(progress)); err != nil {
		return fmt.Errorf("%s: %w", s.name(d), err)
	}
	return nil
}

// name gives a message's position, to any goroutine.
func (s *session[M]) name(d *delivery[M]) string {
	switch {
	case s.traits.name != nil:
		return s.traits.name(d.original(&s.traits))
	case d.partition != nil:
		return fmt.Sprintf("offset %d of %s", d.position.Offset, d.partition.name)
	}
	return "message " + d.lease.id
}

// unacknowledged ends a consumer that has nowhere to put a message that gave up.
type unacknowledged struct {
	message string
	err     error
}

func (e *unacknowledged) Error() string {
	return fmt.Sprintf("%s stays unacknowledged, since there is no DeadLetter: %v", e.message, e.err)
}

func (e *unacknowledged) Unwrap() error { return e.err }
