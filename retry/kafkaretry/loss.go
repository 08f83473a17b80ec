package kafkaretry

import (
	"context"
	"fmt"
	"sync"

	"github.com/rebound-go/rebound/retry/consumer"
)

// frontier is the first offset of a partition that the group has yet to fetch. The client
// says nothing when the log's start has passed it.
type frontier struct {
	mu     sync.Mutex
	offset int64
	known  bool
}

func (f *frontier) set(offset int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.offset, f.known = offset, true
}

// skipTo moves the frontier up to offset, if it is known to be below, and returns where it was.
func (f *frontier) skipTo(offset int64) (from int64, skipped bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	from, f.offset = f.offset, max(f.offset, offset)
	return from, f.known && from < offset
}

// noteLogStart reports the records before start that the group has missed, each of them once.
func (m *member) noteLogStart(ctx context.Context, a *assignment, start int64) {
	if from, skipped := a.unread.skipTo(start); skipped {
		consumer.ReportLoss(ctx, fmt.Errorf("kafkaretry: the broker has removed offsets %d to %d of %v, which group %s is not known to have finished", from, start-1, a.id, m.group))
	}
}

// checkLogStarts finds the losses that no fetch shows, as when a partition is paused, or
// has no record left.
func (m *member) checkLogStarts(ctx context.Context) {
	m.listOwned(ctx, logStart, func(a *assignment, start int64) { m.noteLogStart(ctx, a, start) })
}

func reportTruncation(ctx context.Context, id partitionID, from, to int64) {
	consumer.ReportLoss(ctx, fmt.Errorf("kafkaretry: %v has gone back from offset %d to %d, so the broker may have lost the records at its end", id, from, to))
}
