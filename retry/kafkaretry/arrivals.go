package kafkaretry

import (
	"context"
	"sync"
	"time"
)

const (
	// sightInterval is how often a member looks at the ends of its parking topics.
	sightInterval = time.Second
	// clockSlack is how far a timestamp may be from its record's arrival, and still be believed.
	clockSlack = time.Second
)

// arrivals tell when a partition's records came, by this machine's clock. A parked
// record's own times are by the clock of whichever machine parked it.
type arrivals struct {
	mu        sync.Mutex
	sightings []sighting // by rising end
}

// sighting says that the records before end had come by seen, and the others had not by asked.
type sighting struct {
	end         int64
	asked, seen time.Time
}

// saw notes the partition's end. asked is when the request for it was made, or zero if
// that is not known.
func (a *arrivals) saw(end int64, asked time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if n := len(a.sightings); n > 0 {
		last := &a.sightings[n-1]
		if asked.Before(last.asked) {
			asked = last.asked
		}
		if end == last.end {
			last.asked = asked
		}
		if end <= last.end {
			return
		}
	}
	a.sightings = append(a.sightings, sighting{end, asked, time.Now()})
}

// forget is for a log that has gone back, and so will use its offsets again.
func (a *arrivals) forget() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sightings = nil
}

// skew returns what turns a record's timestamp into a time of this machine. That is
// zero if the record may have come then. Otherwise it errs on the late side. Records must
// be asked about in their order.
func (a *arrivals) skew(offset int64, timestamp time.Time) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.sightings) > 1 && a.sightings[1].end <= offset {
		a.sightings = a.sightings[1:]
	}
	earliest, latest := time.Time{}, time.Now()
	for _, s := range a.sightings {
		if s.end > offset {
			latest = s.seen
			break
		}
		earliest = s.asked
	}
	if timestamp.After(earliest.Add(-clockSlack)) && timestamp.Before(latest.Add(clockSlack)) {
		return 0
	}
	return latest.Sub(timestamp)
}

// watchArrivals goes on while a partition is paused, which is when most records arrive.
func (m *member) watchArrivals(ctx context.Context) {
	for sleep(ctx, sightInterval) {
		asked := time.Now()
		m.listOwned(ctx, logEnd, func(a *assignment, end int64) { a.arrivals.saw(end, asked) })
	}
}
