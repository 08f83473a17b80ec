package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry"
)

const keepingAlive = "keep alive"

// once makes a single try, and tells an error that may pass from a permanent one.
var once = retry.MaxRetries(0)

// keepAlive renews each lease when between a half and two thirds of it have gone.
// It looks at least every two seconds, since the length of a lease may change.
func (q *queue[M]) keepAlive(ctx context.Context) error {
	for ctx.Err() == nil {
		lease := q.Lease()
		if lease <= 0 {
			return fault.Misuse(fmt.Sprintf("consumer: the Queue's Lease is %v, and must be more than 0", lease))
		}
		lease = max(lease, 6*time.Millisecond)
		sched.Sleep(ctx, sched.From(ctx), min(lease/6, 2*time.Second))
		holding, err := q.renew(ctx, lease)
		if err != nil && !errors.Is(err, retry.ErrExhausted) {
			return err
		}
		if holding {
			continue
		}
		q.s.troubles.report(keepingAlive, nil)
		select {
		case <-q.arrival:
		case <-ctx.Done():
		}
	}
	return nil
}

// renew calls KeepAlive for the leases that need it, and reports whether any is held.
func (q *queue[M]) renew(ctx context.Context, length time.Duration) (holding bool, _ error) {
	q.renewing <- struct{}{}
	defer func() { <-q.renewing }()

	var leases []*lease[M]
	var messages []M
	now := sched.Now()
	q.mu.Lock()
	for d := range q.held.All() {
		holding = true
		if l := d.lease; !l.acked && now-l.renewed >= length/2 {
			leases, messages = append(leases, l), append(messages, l.latest)
		}
	}
	q.mu.Unlock()
	if len(messages) == 0 || ctx.Err() != nil {
		return holding, nil
	}

	err := retry.Run(ctx, once.WithAttemptTimeout(max(length/6, time.Second)), func(ctx context.Context) error {
		err := q.KeepAlive(ctx, messages)
		q.s.troubles.report(keepingAlive, err)
		return err
	})
	if err != nil {
		return true, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, l := range leases {
		l.renewed = max(l.renewed, now)
	}
	return true, nil
}
