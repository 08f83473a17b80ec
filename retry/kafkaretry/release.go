package kafkaretry

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/consumer"
)

// maxRelease is how many records leave a tier at once.
const maxRelease = 500

// release lets one fetch of a parking topic go, each record at the end of its stay.
// next is the position behind them.
func (m *member) release(ctx context.Context, a *assignment, records []*kgo.Record, next consumer.Position) {
	if len(records) > 0 {
		a.add(nil, position(records[0]))
	}
	stay := m.reads.stays[a.id.topic]
	for len(records) > 0 {
		var leaving []*kgo.Record
		for len(records) > 0 && len(leaving) < maxRelease {
			r := unpark(records[0])
			wait := time.Until(ticketOf(r).leaves(stay))
			if wait > 0 && len(leaving) > 0 {
				break
			}
			if wait > 0 && !sleep(ctx, wait) {
				return
			}
			leaving, records = append(leaving, r), records[1:]
		}
		end := after(leaving[len(leaving)-1])
		due := m.reads.moveOn(ctx, leaving)
		if ctx.Err() != nil {
			return
		}
		a.add(due, end)
	}
	a.add(nil, next)
	m.core.AwaitRoom(ctx)
}

// leaves returns when the record's stay in a tier is over.
func (t *ticket) leaves(stay time.Duration) time.Time {
	return slices.MinFunc([]time.Time{t.stored.Add(stay), t.parked.Progress.Due}, time.Time.Compare)
}

// moveOn parks again the records that have a tier's worth of waiting left, and
// returns the others. Those, and any that could not be parked, wait in the process.
func (t *parkingTopics) moveOn(ctx context.Context, records []*kgo.Record) []*kgo.Record {
	var moving sync.WaitGroup
	for i, r := range records {
		parked := ticketOf(r).parked
		if time.Until(parked.Progress.Due) < tiers[0].stay-tierSlack {
			continue
		}
		moving.Go(func() {
			if t.park(ctx, r, parked) == nil {
				records[i] = nil
			}
		})
	}
	moving.Wait()
	return slices.DeleteFunc(records, func(r *kgo.Record) bool { return r == nil })
}
