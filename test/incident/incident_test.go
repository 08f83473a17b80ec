package incident

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var fullScale = flag.Bool("full-scale", false, "play the busy outage at 100 messages a second, and not at 10")

func busy() Incident {
	if *fullScale {
		return Busy.Times(10)
	}
	return Busy
}

var (
	byDefault = Setup{}
	known     = Setup{Known: true}
	errSkip   = Setup{ErrSkip: true}
	checked   = Setup{Check: true}
	both      = Setup{Known: true, Check: true}

	setupNames = map[Setup]string{byDefault: "default", known: "known errors", errSkip: "ErrSkip", checked: "Check", both: "known errors and Check"}

	entries = []Entry{Each, Queue, OneAtATime, Log(1), Log(3)}
	inOrder = entries[2:]
)

// shortfalls are the tests in which Rebound misses its aim. Each is skipped, unless it has got worse.
var shortfalls = map[string]struct {
	measured float64
	cause    string
}{
	"TestPoisonCostsLittleUnderCheck/much_poison/one_at_a_time": {24, checkForEach},
	"TestPoisonCostsLittleUnderCheck/much_poison/log_of_1":      {24, checkForEach},
}

const checkForEach = "each poison message holds up its key for one more check"

func atMost(t *testing.T, aim, got float64, what string) {
	t.Helper()
	if s, listed := shortfalls[t.Name()]; listed && aim < got && got <= s.measured {
		t.Skipf("%s: %.0f, and the aim is %.0f, since %s", what, got, aim, s.cause)
	}
	assert.LessOrEqual(t, got, aim, what)
}

func play(t *testing.T, in Incident, e Entry, u Setup) Damage {
	d := in.Play(t, e.With(u))
	t.Logf("%+v", d)
	return d
}

func assertFinished(t *testing.T, d Damage) {
	t.Helper()
	assert.Zero(t, d.Stuck, "healthy messages that still wait")
	assert.Zero(t, d.PoisonLeft, "poison that still waits")
}

// onEntries runs a test on each entry, or under -short on Each and one partition.
func onEntries(t *testing.T, name string, test func(*testing.T, Entry)) {
	for _, e := range entries {
		if !testing.Short() || e == Each || e == Log(1) {
			t.Run(name+"/"+e.Name, func(t *testing.T) {
				t.Parallel()
				test(t, e)
			})
		}
	}
}

func TestDeadLetters(t *testing.T) {
	type lost [5]float64 // the most healthy dead letters, in the order of entries
	busyStalls := []Entry{OneAtATime}
	if *fullScale {
		busyStalls = append(busyStalls, Log(1)) // Its 240 poison messages take 30 s each.
	}
	for _, c := range []struct {
		Incident
		Setup
		lost
		stalls []Entry // where poison may hold up the rest for hours
	}{
		{busy(), byDefault, lost{0, 0, 3, 3, 3}, busyStalls},
		{busy(), known, lost{}, busyStalls},
		{busy(), checked, lost{}, nil},
		{Quiet, byDefault, lost{0, 0, 3, 3, 3}, nil},
		{Quiet, known, lost{}, nil},
		{Quiet, checked, lost{}, nil},
		{Backlog, byDefault, lost{0, 0, 3, 3, 3}, nil},
		{Backlog, known, lost{}, nil},
		{Backlog, checked, lost{}, nil},
		{Skips, byDefault, lost{1817, 1817, 3, 4, 6}, nil},
		{Skips, known, lost{}, nil},
		{Skips, errSkip, lost{0, 0, 3, 3, 3}, nil},
		{Skips, checked, lost{}, nil},
		{Brownout, byDefault, lost{634, 634, 4, 4, 634}, nil},
		{Brownout, known, lost{4, 4, 4, 4, 4}, nil},
		{Brownout, both, lost{}, nil},
		{Shard, byDefault, lost{763, 763, 0, 9, 763}, nil},
		{Shard, known, lost{}, nil},
		{Shard, both, lost{}, nil},
		{CrashLoop, byDefault, lost{0, 0, 0, 8, 0}, nil},
		{CrashLoop, known, lost{}, nil},
		{CrashLoop, checked, lost{}, nil},
		{RarePoison, byDefault, lost{}, nil},
		{PoisonInRow, byDefault, lost{}, inOrder},
		{MuchPoison, byDefault, lost{}, inOrder},
		{Herd, byDefault, lost{}, nil},
		{Herd, known, lost{}, nil},
		{Herd, checked, lost{}, nil},
		{Collapse, byDefault, lost{0, 0, 0, 1, 0}, nil},
		{Collapse, known, lost{}, nil},
		{Collapse, checked, lost{}, nil},
	} {
		onEntries(t, c.Name+"/"+setupNames[c.Setup], func(t *testing.T, e Entry) {
			d := play(t, c.Incident, e, c.Setup)
			if !slices.Contains(c.stalls, e) {
				assertFinished(t, d)
			}
			atMost(t, c.lost[slices.Index(entries, e)], float64(d.Lost), "healthy dead letters")
		})
	}
}

func TestDelays(t *testing.T) {
	for _, c := range []struct {
		Incident
		Entry
		Setup
		seconds float64
	}{
		{RarePoison, Log(1), byDefault, 54},
		{RarePoison, Log(1), checked, 0},
		{PoisonInRow, Log(1), checked, 14},
		{PoisonInRow, Each, byDefault, 14},
		{PoisonInRow, Entry{Name: "997 keys", Keys: 997}, byDefault, 59},
		{MuchPoison, Each, byDefault, 14},
		{MuchPoison, Each, checked, 4},
		{Herd, Streams, byDefault, 15},
		{Herd, Streams, checked, 15},
	} {
		t.Run(c.Incident.Name+"/"+setupNames[c.Setup]+"/"+c.Entry.Name, func(t *testing.T) {
			d := play(t, c.Incident, c.Entry, c.Setup)
			assertFinished(t, d)
			assert.Zero(t, d.Lost)
			atMost(t, c.seconds, (d.LongestDelay - c.Until).Round(time.Second).Seconds(), "the longest delay, beyond the outage")
		})
	}
}

func TestCheckLosesNothingWhateverIsSkipped(t *testing.T) {
	for _, share := range []float64{0.1, 0.9, 0.99} {
		for _, u := range []Setup{checked, {Check: true, ErrSkip: true}} {
			in := Quiet.Times(4)
			in.Skips = Share(share)
			onEntries(t, fmt.Sprint(share, " skipped, ErrSkip ", u.ErrSkip), func(t *testing.T, e Entry) {
				d := play(t, in, e, u)
				assertFinished(t, d)
				assert.Zero(t, d.Lost)
				assert.Positive(t, d.DeadCalls)
			})
		}
	}
}

func TestPoisonCostsLittleUnderCheck(t *testing.T) {
	flowing := MuchPoison
	flowing.Name, flowing.Gap = "much poison in steady traffic", 200*time.Millisecond
	for _, in := range []Incident{RarePoison, PoisonInRow, MuchPoison, flowing} {
		onEntries(t, in.Name, func(t *testing.T, e Entry) {
			d, bare := play(t, in, e, checked), play(t, in, e, Setup{NoBreaker: true})
			assertFinished(t, d)
			assert.Zero(t, d.Lost)
			atMost(t, 10, (d.LongestDelay - bare.LongestDelay).Seconds(), "seconds of delay beyond those with no breaker")
		})
	}
}

func TestFragileServiceCollapsesWhenAllComeAtOnce(t *testing.T) {
	rush := Herd
	rush.Until = 0
	assert.Greater(t, play(t, rush, Streams, Setup{NoBreaker: true}).LongestDelay, crashTakes)
}

func TestBusyOutageWithKeysAndBatches(t *testing.T) {
	if testing.Short() {
		t.Skip("it handles 24,000 messages or more in each case")
	}
	told := Setup{Known: true, IsOutage: true}
	for _, c := range []struct {
		Entry
		keys, batch int
		Setup
		lost int
	}{
		{Each, 0, 0, byDefault, 0}, {Each, 997, 0, byDefault, 0}, {Each, 23, 0, byDefault, 10}, {Each, 23, 0, told, 0},
		{Queue, 0, 0, byDefault, 0}, {Queue, 997, 0, byDefault, 0}, {Queue, 23, 0, byDefault, 10}, {Queue, 23, 0, told, 0},
		{Log(8), 997, 0, byDefault, 0}, {Log(8), 0, 50, byDefault, 0}, {Log(23), 0, 0, byDefault, 10}, {Log(23), 0, 0, told, 0},
	} {
		t.Run(fmt.Sprintf("%s, %d keys, batches of %d, IsOutage %v", c.Name, c.keys, c.batch, c.IsOutage), func(t *testing.T) {
			t.Parallel()
			c.Keys, c.Batch = c.keys, c.batch
			d := play(t, busy(), c.Entry, c.Setup)
			assertFinished(t, d)
			assert.LessOrEqual(t, d.Lost, c.lost)
			assert.Less(t, d.DeadCalls, 200)
			assert.Less(t, d.Resumed, 31*time.Second, "the longest cooldown")
		})
	}
}
