package natsretry

import (
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/retry"
)

// serverClock is how far the clock that releases parked messages is ahead of this
// machine's. Stored times are on that clock, so that members need not agree with it or
// with each other. It is safe for concurrent use.
type serverClock struct{ ahead atomic.Int64 }

// note takes the time in a reply that has just come, to a request that was sent at asked.
// A difference that the round trip explains counts as none. Any other errs toward a
// longer wait.
func (c *serverClock) note(asked, told time.Time) {
	ahead := told.Sub(asked)
	if told.IsZero() || ahead >= 0 && ahead <= time.Since(asked) {
		ahead = 0
	}
	c.ahead.Store(int64(ahead))
}

func (c *serverClock) toServer(p retry.Progress) retry.Progress {
	return shifted(p, time.Duration(c.ahead.Load()))
}

func (c *serverClock) toLocal(p retry.Progress) retry.Progress {
	return shifted(p, -time.Duration(c.ahead.Load()))
}

func shifted(p retry.Progress, by time.Duration) retry.Progress {
	for _, t := range []*time.Time{&p.Since, &p.Due} {
		if !t.IsZero() {
			*t = t.Add(by)
		}
	}
	return p
}
