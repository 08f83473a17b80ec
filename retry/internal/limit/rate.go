package limit

import (
	"time"

	"github.com/rebound-go/rebound/retry/internal/guard"
)

// timerSlack is how late a timer may fire without slowing the rate.
const timerSlack = 2 * time.Millisecond

// rate spaces a limiter's turns. It is pure: the time is an argument.
type rate struct {
	interval time.Duration // between turns
	burst    int

	rested    time.Duration // from then on, the whole burst is there
	heldUntil time.Duration // by a hint
	behind    bool          // a timer was late, and the turns have yet to catch up
}

// waitBehind returns how long from now an attempt must wait that has some others ahead of it.
func (r *rate) waitBehind(ahead int, now time.Duration) time.Duration {
	debt := max(r.rested, r.heldUntil) - now
	paced := float64(max(debt, 0)) + float64(ahead-r.burst+1)*float64(r.interval)
	return max(time.Duration(min(max(paced, 0), float64(guard.Forever))), r.heldUntil-now)
}

// take counts a turn.
func (r *rate) take(now time.Duration) {
	from := max(r.rested, r.heldUntil)
	r.behind = r.behind && from < now && now-from <= timerSlack
	if !r.behind {
		from = max(from, now)
	}
	r.rested = min(from+r.interval, now+guard.Forever)
}
