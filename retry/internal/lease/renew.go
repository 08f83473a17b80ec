package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry"
)

const keepingAlive = "keep alive"

// once makes a single try, and tells an error that may pass from a permanent one.
var once = retry.MaxRetries(0)

// KeepAlive renews each lease that is held when between a half and two thirds of it have gone,
// until ctx ends. It looks at least every two seconds, since the length of a lease may change.
func (k *Keeper[M]) KeepAlive(ctx context.Context, length func() time.Duration, held func() []*Lease[M]) error {
	for ctx.Err() == nil {
		lease := length()
		if lease <= 0 {
			return fault.Misuse(fmt.Sprintf("consumer: the Queue's Lease is %v, and must be more than 0", lease))
		}
		lease = max(lease, 6*time.Millisecond)
		sched.Sleep(ctx, sched.From(ctx), min(lease/6, 2*time.Second))
		holding, err := k.renew(ctx, lease, held)
		if err != nil {
			return err
		}
		if holding {
			continue
		}
		k.opts.Report(keepingAlive, nil)
		select {
		case <-k.arrival:
		case <-ctx.Done():
		}
	}
	return nil
}

// renew reports whether any lease is held, and returns an error that cannot pass. Its batches
// go together: in turn, they might take longer than the leases have left.
func (k *Keeper[M]) renew(ctx context.Context, length time.Duration, held func() []*Lease[M]) (holding bool, _ error) {
	k.renewing <- struct{}{}
	defer func() { <-k.renewing }()
	now, all := sched.Now(), held()
	due := slices.DeleteFunc(all, func(l *Lease[M]) bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.acked || now-l.renewed < length/2
	})
	if len(due) == 0 || ctx.Err() != nil {
		return len(all) > 0, nil
	}
	batches, policy := slices.Collect(slices.Chunk(due, k.opts.BatchSize)), once.WithAttemptTimeout(max(length/6, time.Second))
	failures, fatal := make([]error, len(batches)), make([]error, len(batches))
	var calls sync.WaitGroup
	for i, batch := range batches {
		calls.Go(func() {
			err := retry.Run(ctx, policy, func(ctx context.Context) error {
				failures[i] = k.tell(ctx, k.opts.KeepAlive, batch, func(l *Lease[M]) { l.renewed = max(l.renewed, now) })
				return failures[i]
			})
			if !errors.Is(err, retry.ErrExhausted) {
				fatal[i] = err
			}
		})
	}
	calls.Wait()
	k.opts.Report(keepingAlive, cmp.Or(failures...))
	return true, cmp.Or(fatal...)
}
