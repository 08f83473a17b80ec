package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/lease"
	"github.com/rebound-go/rebound/retry/internal/suspect"
)

// letterPause is the time between tries of a dead letter that must be stored.
const letterPause = time.Second

// insistOnLetter stores a dead letter, and keeps trying for as long as the stream must not end.
func (q *queue[M]) insistOnLetter(ctx context.Context, d *delivery[M], failure error) error {
	activity := "dead letter of " + d.loan.id
	defer q.s.troubles.Report(activity, nil)
	for {
		err := q.tryLetter(ctx, d, failure)
		if err == nil || !q.mustGoOn() {
			return err
		}
		q.s.troubles.Report(activity, fmt.Errorf("dead letter failed, and is tried again: %w", err))
		sched.Sleep(ctx, sched.From(ctx), letterPause)
		if ctx.Err() != nil {
			return err
		}
	}
}

// tryLetter takes a panic for a failure, if the stream must not end.
func (q *queue[M]) tryLetter(ctx context.Context, d *delivery[M], failure error) (err error) {
	returned := false
	defer func() {
		if returned || !q.mustGoOn() {
			return
		}
		if value := recover(); value != nil {
			err = fault.Recovered(value)
		}
	}()
	err = d.storeLetter(ctx, failure)
	returned = true
	return err
}

// mustGoOn reports whether some message cannot spare the delivery that the stream's end
// would cost it. A stop may take any but the one in reserve.
func (q *queue[M]) mustGoOn() bool {
	if q.stopping.Load() {
		return len(q.unfinishedWith(1)) > 0
	}
	return len(q.unfinishedWith(suspect.FewSpares)) > 0
}

// unfinishedWith returns the unfinished messages that have at most so many deliveries left.
func (q *queue[M]) unfinishedWith(spare int) (found []*delivery[M]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for d := range q.held.All() {
		if d.loan.Spare <= spare && !d.finished.Load() && !d.loan.Void() {
			found = append(found, d)
		}
	}
	return found
}

// rescue dead-letters, at the end, the messages that the broker would not deliver again.
// It gives up at the first that it cannot store, and reports the loss.
func (q *queue[M]) rescue(ctx context.Context) error {
	last := q.unfinishedWith(0)
	for i, d := range last {
		if err := q.rescueOne(ctx, d); err != nil {
			var names []string
			for _, lost := range last[i:] {
				names = append(names, lost.Name())
			}
			err = fmt.Errorf("%d messages have no delivery left, and no dead letter (%s): %w", len(names), strings.Join(names, "; "), err)
			ReportLoss(ctx, err)
			return err
		}
	}
	return nil
}

func (q *queue[M]) rescueOne(ctx context.Context, d *delivery[M]) error {
	if q.s.opts.DeadLetter == nil {
		return errors.New("there is no DeadLetter")
	}
	ctx, cancel := sched.From(ctx).WithTimeout(ctx, lease.HandBackTime)
	defer cancel()
	err := q.tryLetter(ctx, d, cmp.Or(d.unfit, errLastDelivery))
	if err == nil {
		d.Finish()
		for _, try := range q.keeper.LastTries(leasesOf(d)) {
			_ = try(ctx) // It will not come again either way.
		}
	}
	return err
}

var errLastDelivery = fmt.Errorf("%w: the consumer ended during its last", ErrDeliveries)
