package retry

import (
	"time"

	"github.com/rebound-go/rebound/retry/internal/monitor"
)

// Monitor counts the items of [Each] or a consumer, for gauges and health checks. The
// zero Monitor is ready, and several subscriptions may share one. It is safe for
// concurrent use.
type Monitor struct {
	counts
}

type counts = monitor.Counts

// Snapshot is what a [Monitor] has counted.
type Snapshot struct {
	// The items just now: not yet tried, in the handler, and between attempts. An item
	// that is being parked or dead-lettered is still Waiting.
	Queued, Running, Waiting int
	// The totals so far. Retries counts the attempts at items that had failed before.
	Succeeded, GaveUp, Retries, Parked int64
	// Oldest is the time since the oldest of those items was accepted.
	Oldest time.Duration
	// SourceErr is why the broker cannot be read or written just now, or why an item
	// that should have been parked is waiting in the process. After a subscription has
	// failed, it is the cause, until the next one begins. It is nil when all is well.
	SourceErr error
	// CommitLag counts the offsets of a log that are finished behind an unfinished message, so
	// that a commit's position cannot pass them. It is as of the latest commit.
	CommitLag int64
}

// Snapshot returns the counts as they are now.
func (m *Monitor) Snapshot() Snapshot { return Snapshot(monitor.Read(&m.counts)) }
