package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/test/incident"
)

var shortOutage = incident.Incident{
	Messages: 600, Gap: 10 * time.Millisecond, From: time.Second, Until: 5 * time.Second, Poison: func(m int) bool { return m == 50 },
}

func TestEveryPeerFinishesAnOutageBehindItsBreaker(t *testing.T) {
	for name, p := range map[string]peer{"Watermill": watermillHandler, "failsafe-go": failsafeHandler} {
		for _, u := range append(setups(false), setups(true)...) {
			d := shortOutage.Play(t, u.consumer(p))
			assert.Zero(t, d.Stuck+d.PoisonLeft, "%s %+v", name, u)
			assert.Less(t, d.DeadCalls, 200, "%s %+v", name, u)
		}
	}
}

func TestOutagesArePublished(t *testing.T) {
	path := filepath.Join(t.TempDir(), "outages.md")
	require.NoError(t, os.WriteFile(path, []byte("<!-- figures -->\n<!-- /figures -->"), 0o600))
	require.NoError(t, publishOutages(path, outageTable(t, []match{{"short", shortOutage, incident.Each, lost}})))
	assert.Regexp(t, `\| short: lost \| 0 \| 0 \| 0 \| \d+ \| \d+ \|\n<!-- /figures`, string(must(os.ReadFile(path))))
}

func TestNoCellHidesHarm(t *testing.T) {
	harm := incident.Damage{Lost: 7, Stuck: 1, LongestDelay: time.Second}
	assert.Equal(t, "7, stuck", lost[0].cell(harm))
	assert.Equal(t, "stuck, 7 lost", delay[0].cell(harm))
	assert.Positive(t, byHarm(harm, incident.Damage{Lost: 7, LongestDelay: time.Hour}))
}
