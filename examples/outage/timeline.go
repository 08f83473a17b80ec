package main

import (
	"fmt"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
)

const rowLength = 2 * time.Minute

// timeline counts what happens in each stretch of a scenario. It is safe for concurrent use.
type timeline struct {
	scenario
	mu      sync.Mutex
	rows    []row
	resumed time.Duration // the first delivery after the outage
}

type row struct{ calls, delivered, healthyLost, poisonLost int }

func newTimeline(s scenario) *timeline {
	return &timeline{scenario: s, rows: make([]row, s.length/rowLength)}
}

// rowAt puts the work on the last few messages, which ends after the scenario, in its last row.
func (l *timeline) rowAt(now time.Duration) *row {
	return &l.rows[min(int(now/rowLength), len(l.rows)-1)]
}

func (l *timeline) called(now time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rowAt(now).calls++
}

func (l *timeline) finished(now time.Duration, message int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch r := l.rowAt(now); {
	case err == nil:
		r.delivered++
		if l.resumed == 0 && now >= l.upAt {
			l.resumed = now
		}
	case isPoison(message):
		r.poisonLost++
	default:
		r.healthyLost++
	}
}

func (l *timeline) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "minutes\tservice\tcalls\tdelivered\thealthy dead letters\tpoison dead letters\t")
	var total row
	for i, r := range l.rows {
		from, state := time.Duration(i)*rowLength, "up"
		if l.isDown(from) {
			state = "DOWN"
			total.calls += r.calls
		}
		total.healthyLost += r.healthyLost
		total.poisonLost += r.poisonLost
		_, _ = fmt.Fprintf(table, "%.0f-%.0f\t%s\t%d\t%d\t%d\t%d\t\n", from.Minutes(), (from + rowLength).Minutes(), state, r.calls, r.delivered, r.healthyLost, r.poisonLost)
	}
	_ = table.Flush() // A strings.Builder cannot fail.
	fmt.Fprintf(&text, "Dead letters: %d healthy, %d poison. Calls to the dead service: %d. Work resumed %v after it was back.\n",
		total.healthyLost, total.poisonLost, total.calls, (l.resumed - l.upAt).Round(time.Second))
	return text.String()
}
