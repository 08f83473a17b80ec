package kafkaretry

import (
	"cmp"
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
	if ctx.Err() != nil {
		return // The fetch before this one may have been dropped.
	}
	if len(records) > 0 {
		a.add(nil, position(records[0]))
	}
	stay := m.reads.stays[a.id.topic]
	for len(records) > 0 {
		var leaving []*kgo.Record
		for len(records) > 0 && len(leaving) < maxRelease {
			r := unpark(records[0], a.arrivals.skew(records[0].Offset, records[0].Timestamp))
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
		due, _ := m.reads.forward(ctx, leaving, m.reads.nextTier) // What cannot move on waits in a process.
		own, err := m.reads.handOver(ctx, a.id.topic, due)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			m.health.fail(err)
			return
		}
		a.add(own, end)
	}
	a.add(nil, next)
	m.core.AwaitRoom(ctx)
}

// leaves returns when the record's stay in a tier is over.
func (t *ticket) leaves(stay time.Duration) time.Time {
	return slices.MinFunc([]time.Time{t.stored.Add(stay), t.parked.Progress.Due}, time.Time.Compare)
}

// nextTier returns the tier for a record that has a tier's worth of waiting left, and ""
// for any other.
func (t *parkingTopics) nextTier(r *kgo.Record) string {
	due := ticketOf(r).parked.Progress.Due
	if time.Until(due) < tiers[0].stay-tierSlack {
		return ""
	}
	return t.topicFor(due)
}

// forward parks again each record for which to names a topic. It returns the others,
// with those that could not be parked and one of the reasons.
func (t *parkingTopics) forward(ctx context.Context, records []*kgo.Record, to func(*kgo.Record) string) ([]*kgo.Record, error) {
	var moving sync.WaitGroup
	errs := make([]error, len(records))
	for i, r := range records {
		topic := to(r)
		if topic == "" {
			continue
		}
		moving.Go(func() {
			if errs[i] = t.park(ctx, topic, r, ticketOf(r).parked); errs[i] == nil {
				records[i] = nil
			}
		})
	}
	moving.Wait()
	return slices.DeleteFunc(records, func(r *kgo.Record) bool { return r == nil }), cmp.Or(errs...)
}
