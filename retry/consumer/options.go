package consumer

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/intake"
	"github.com/rebound-go/rebound/retry"
)

// config is what all subscriptions to one consumer share.
type config[M any] struct {
	source  Source[M]
	opts    retry.EachOptions[M] // with the defaults of its limits filled in
	batch   int                  // 0 in Consume
	breaker *retry.Breaker       // the one that all messages pass, or nil
}

func newConfig[M any](fn string, src Source[M], p retry.Policy, opts retry.EachOptions[M]) config[M] {
	check.That(src.queue != nil || src.log != nil, fn, "src is the zero Source")
	opts.MaxPending = intake.Limit(fn, opts.Workers, opts.MaxPending)
	opts.MaxBytes = intake.ByteLimit(fn, opts.MaxBytes)
	check.AtLeast(fn, "ParkAfter", opts.ParkAfter, 0)
	opts.Workers = cmp.Or(opts.Workers, 1)
	c := config[M]{source: src, opts: opts}
	if opts.PolicyFor == nil {
		c.breaker = p.Breaker()
	}
	return c
}

// measure returns the function that gives a message's bytes. If the user's panics,
// the message counts as empty here, and gives up when Each calls it too.
func (c *config[M]) measure(payload func(M) int) func(M) int {
	switch {
	case c.opts.Size != nil:
		return func(m M) int {
			defer func() { _ = recover() }()
			return max(c.opts.Size(m), 0)
		}
	case payload != nil:
		return payload
	}
	return func(M) int { return 0 }
}

// options turns the user's options, for messages, into Each's, for deliveries. The
// session keeps to the limits itself.
func (s *session[M]) options() retry.EachOptions[*delivery[M]] {
	opts := retry.EachOptions[*delivery[M]]{
		Workers: s.opts.Workers, MaxPending: math.MaxInt, MaxBytes: math.MaxInt, Stop: s.opts.Stop,
		Key: onMessage(s, s.opts.Key), Size: onMessage(s, s.opts.Size), DeadLetter: s.deadLetter,
		PolicyFor: onMessage(s, s.opts.PolicyFor), ParkAfter: s.opts.ParkAfter, Monitor: s.opts.Monitor,
	}
	if s.opts.Context != nil {
		opts.Context = func(ctx context.Context, d *delivery[M]) context.Context {
			return s.opts.Context(ctx, d.original(&s.traits))
		}
	}
	if s.opts.Parking != nil {
		opts.Parking = parking[M]{s}
	}
	if opts.Key == nil && s.source.log != nil {
		opts.Key = s.defaultKey
	}
	intake.Lend[*delivery[M]](&opts, s)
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
		s.ownKeys++
		d.ownKey = "\x00unordered " + strconv.Itoa(s.ownKeys)
	}
	return d.ownKey
}

func (s *session[M]) deadLetter(ctx context.Context, d *delivery[M], failure error) error {
	switch {
	case s.opts.DeadLetter == nil:
		return &unacknowledged{s.Name(d), failure}
	case s.queue != nil && s.queue.Deliveries != nil:
		return s.queue.insistOnLetter(ctx, d, failure)
	}
	return s.storeLetter(ctx, d, failure)
}

func (s *session[M]) storeLetter(ctx context.Context, d *delivery[M], failure error) error {
	err := s.opts.DeadLetter(s.troubles.in(ctx), d.copy(&s.traits), failure)
	if err != nil {
		return fmt.Errorf("%s: %w", s.Name(d), err)
	}
	s.queue.setFate(d, deadLettered)
	d.finished.Store(true)
	return nil
}

// parking is the user's Parking, for deliveries.
type parking[M any] struct{ s *session[M] }

func (p parking[M]) Park(ctx context.Context, d *delivery[M], progress retry.Progress) error {
	s := p.s
	s.queue.setFate(d, parked) // Before the call, since the message may be back before that returns.
	err := s.opts.Parking.Park(s.troubles.in(ctx), d.copy(&s.traits), progress)
	if err != nil {
		return fmt.Errorf("%s: %w", s.Name(d), err)
	}
	d.finished.Store(true)
	return nil
}

func (p parking[M]) Progress(d *delivery[M]) retry.Progress {
	return p.s.opts.Parking.Progress(d.original(&p.s.traits))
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
