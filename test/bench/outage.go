package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rebound-go/rebound/test/incident"
)

// match is an incident that every consumer meets, and the rows that it gives the table.
type match struct {
	title    string
	incident incident.Incident
	entry    incident.Entry // Rebound's
	rows     []row
}

type row struct {
	title string
	cell  func(incident.Damage) string
}

var (
	onePartition = incident.Log(1)

	lost  = []row{{"lost", func(d incident.Damage) string { return fmt.Sprint(d.Lost) + stuckNote(d) }}}
	load  = row{"failed calls", func(d incident.Damage) string { return fmt.Sprint(d.DeadCalls) }}
	lag   = row{"resumes after", func(d incident.Damage) string { return roughly(d.Resumed) }}
	delay = []row{{"delay", delayCell}}

	matches = []match{
		{"busy", incident.Busy.Times(10), incident.Each, append(lost, load, lag)},
		{"busy, in order", incident.Busy, onePartition, lost},
		{"quiet", incident.Quiet, incident.Each, lost},
		{"backlog", incident.Backlog, incident.Each, lost},
		{"skips", incident.Skips, incident.Each, lost},
		{"brownout", incident.Brownout, incident.Each, lost},
		{"shard", incident.Shard, incident.Each, lost},
		{"crash loop, in order", incident.CrashLoop, onePartition, lost},
		{"collapse", incident.Collapse, incident.Each, lost},
		{"herd", incident.Herd, incident.Streams, delay},
		{"rare poison, in order", incident.RarePoison, onePartition, delay},
		{"poison run", incident.PoisonInRow, incident.Each, delay},
		{"poison run, in order", incident.PoisonInRow, onePartition, delay},
		{"much poison", incident.MuchPoison, incident.Each, delay},
	}
)

const outageHeading = "| incident | default | told | `Check` | Watermill | failsafe-go |\n| --- | --: | --: | --: | --: | --: |\n"

// play returns the damage in each column.
func (m match) play(t *testing.T) (columns []incident.Damage) {
	for _, u := range []incident.Setup{{}, {Known: true, ErrSkip: true}, {Check: true}} {
		columns = append(columns, m.incident.Play(t, m.entry.With(u)))
	}
	for _, p := range []peer{watermillHandler, failsafeHandler} {
		var tries []incident.Damage
		for _, u := range setups(m.entry == onePartition) {
			tries = append(tries, m.incident.Play(t, u.consumer(p)))
		}
		columns = append(columns, slices.MinFunc(tries, byHarm))
	}
	return columns
}

func byHarm(a, b incident.Damage) int {
	return cmp.Or(cmp.Compare(a.Lost+a.Stuck, b.Lost+b.Stuck), cmp.Compare(a.LongestDelay, b.LongestDelay))
}

func stuckNote(d incident.Damage) string {
	if d.Stuck > 0 {
		return ", stuck"
	}
	return ""
}

func delayCell(d incident.Damage) string {
	cell := roughly(d.LongestDelay)
	if d.Stuck > 0 {
		cell = "stuck"
	}
	if d.Lost > 0 {
		cell += fmt.Sprintf(", %d lost", d.Lost)
	}
	return cell
}

func roughly(d time.Duration) string {
	if d >= 2*time.Minute {
		return fmt.Sprintf("%.0f min", d.Minutes())
	}
	return fmt.Sprintf("%.0f s", d.Seconds())
}

func outageTable(t *testing.T, matches []match) string {
	var table strings.Builder
	table.WriteString(outageHeading)
	for _, m := range matches {
		columns := m.play(t)
		for _, r := range m.rows {
			fmt.Fprintf(&table, "| %s: %s |", m.title, r.title)
			for _, d := range columns {
				fmt.Fprintf(&table, " %s |", r.cell(d))
			}
			table.WriteString("\n")
		}
	}
	return table.String()
}

// compareOutages plays the incidents, publishes them, and exits. It runs as a test because
// the virtual clock needs one.
func compareOutages() {
	run := func(t *testing.T) {
		table := outageTable(t, matches)
		fmt.Print(table)
		if !t.Failed() {
			ok(publishOutages("docs/outages.md", table))
		}
	}
	testing.Main(func(string, string) (bool, error) { return true, nil }, []testing.InternalTest{{Name: "Outages", F: run}}, nil, nil)
}

func publishOutages(path, table string) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("run this from the repository's root: %w", err)
	}
	return os.WriteFile(path, figures.ReplaceAllLiteral(page, []byte("<!-- figures -->\n"+table+"<!-- /figures -->")), 0o644)
}
