package each

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWhenAnItemLeaves(t *testing.T) {
	const now, parkAfter, grace, laneDue time.Duration = 100, 30, 120, 110
	var (
		calm     = outlook{}
		atLimit  = outlook{atLimit: true}
		stopping = outlook{stopping: true, canLeave: true}
		stuck    = outlook{stopping: true}
	)
	for name, c := range map[string]struct {
		wait                           wait
		calm, atLimit, stopping, stuck time.Duration
	}{
		"a short backoff":              {wait{awaits: itsBackoff, sure: 20, ends: grace}, never, never, never, never},
		"one that outlasts the grace":  {wait{awaits: itsBackoff, sure: 29, ends: grace + 1}, never, never, now, never},
		"a long one":                   {wait{awaits: itsBackoff, sure: 30, ends: now + 30}, now, now, now, never},
		"one that may not be parked":   {wait{awaits: itsBackoff, sure: 30, ends: now + 30, parkableAt: never}, never, never, now, never},
		"a shared breaker":             {wait{awaits: aService}, never, never, now, now},
		"a shared limiter":             {wait{awaits: aTurn, sure: 99}, never, never, grace, never},
		"its own breaker":              {wait{awaits: aService, own: true, urgent: true}, laneDue, laneDue, now, now},
		"evidence, from a closed one":  {wait{awaits: aService, own: true}, never, laneDue, now, now},
		"that, after parking failed":   {wait{awaits: aService, own: true, urgent: true, parkableAt: 125}, 125, 125, now, now},
		"its own limiter or budget":    {wait{awaits: aTurn, own: true, sure: 29}, never, laneDue, grace, never},
		"its own limiter, for a while": {wait{awaits: aTurn, own: true, sure: 30}, now, now, grace, never},
	} {
		c.wait.laneDue = laneDue
		for o, want := range map[outlook]time.Duration{calm: c.calm, atLimit: c.atLimit, stopping: c.stopping, stuck: c.stuck} {
			o.now, o.parkAfter, o.graceEnds = now, parkAfter, grace
			assert.Equal(t, want, c.wait.leavesAt(o), "%s, with %+v", name, o)
		}
	}
}

func TestItemCannotSkipAState(t *testing.T) {
	it := &item[int, int]{state: Head}
	assert.PanicsWithValue(t, "retry: an item went from head to running, which is a bug in the library", func() { it.become(Running) })
	for s := range states {
		assert.Equal(t, s < Done, transitions[s]&cancelled != 0, s)
	}
}
