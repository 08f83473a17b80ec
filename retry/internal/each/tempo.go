package each

import (
	"time"

	"github.com/rebound-go/rebound/internal/sched"
)

// horizon is how much work, in the time of its handlers, a member takes in advance.
const horizon = 100 * time.Millisecond

// Tempo follows how fast something gets through its items. The zero Tempo is ready.
type Tempo struct {
	count int64
	mark  int64 // count, when the current period began
	last  int64 // for each horizon, in the period before
	since time.Duration
	begun bool
}

// Add counts an item.
func (t *Tempo) Add() { t.count++ }

// Soon returns how many items it may be expected to get through in the next tenth of a second.
func (t *Tempo) Soon() int {
	now := sched.Now()
	if !t.begun {
		t.since, t.begun = now, true
	}
	if period := now - t.since; period >= horizon {
		t.since, t.mark, t.last = now, t.count, (t.count-t.mark)*int64(horizon)/int64(period)
	}
	return int(max(t.last, t.count-t.mark))
}
