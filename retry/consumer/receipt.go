package consumer

import (
	"context"
	"fmt"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/series"
)

// These make a delivery an intake.Receipt.

// Finish is the one place where a message becomes finished. One that was cancelled for being void
// never does, since its dead letter or its parking may have been refused.
func (d *delivery[M]) Finish() { d.finished.Store(!d.Void()) }

func (d *delivery[M]) Release() { d.session.link.left(d) }

func (d *delivery[M]) AtLimit() bool { return d.partition == nil || d.partition.atLimit() }

func (d *delivery[M]) Void() bool { return d.loan != nil && d.loan.cancelled }

func (d *delivery[M]) Order() each.Order {
	if key := d.session.opts.Key; key != nil {
		return each.Order{Key: key(d.Peek()), Given: true}
	}
	return d.defaultOrder()
}

// defaultOrder orders fresh messages.
func (d *delivery[M]) defaultOrder() (order each.Order) {
	switch s := d.session; {
	case d.wasParked:
	case d.loan != nil:
		order.Key, order.Given = d.loan.key, d.loan.key != ""
	case s.byPartition:
		order.Key, order.Given = d.partition.name, true
	case s.traits.key != nil:
		order.Key = s.traits.key(d.Peek())
		order.Given = order.Key != ""
	}
	return order
}

func (d *delivery[M]) Context(ctx context.Context) context.Context {
	return d.session.opts.Context(ctx, d.Peek())
}

func (d *delivery[M]) Progress() series.Progress {
	return series.Progress(d.session.opts.Parking.Progress(d.Peek()))
}

func (d *delivery[M]) Name() string {
	switch name := d.session.traits.name; {
	case name != nil:
		return name(d.Peek())
	case d.partition != nil:
		return fmt.Sprintf("offset %d of %s", d.position.Offset, d.partition.name)
	}
	return "message " + d.loan.id
}

func (d *delivery[M]) Park(ctx context.Context, progress series.Progress) error {
	s := d.session
	s.queue.setFate(d, parked) // Before the call, since the message may be back before that returns.
	return d.store(ctx, func(ctx context.Context, m M) error { return s.opts.Parking.Park(ctx, m, retry.Progress(progress)) })
}

func (d *delivery[M]) DeadLetter(ctx context.Context, failure error) error {
	switch s := d.session; {
	case s.opts.DeadLetter == nil:
		return &unacknowledged{d.Name(), failure}
	case s.queue != nil && s.queue.Deliveries != nil:
		return s.queue.insistOnLetter(ctx, d, failure)
	}
	return d.storeLetter(ctx, failure)
}

func (d *delivery[M]) storeLetter(ctx context.Context, failure error) error {
	s := d.session
	if err := d.store(ctx, func(ctx context.Context, m M) error { return s.opts.DeadLetter(ctx, m, failure) }); err != nil {
		return err
	}
	s.queue.setFate(d, deadLettered)
	return nil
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
