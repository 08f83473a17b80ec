package marble

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// Entry is something on a timeline, as it should be printed.
type Entry struct {
	At   time.Duration
	Text string
}

// context is how many instants are shown on each side of a difference.
const context = 8

// Compare prints two timelines one above the other, with a column for each
// instant, and points at the instant given.
func Compare(expected, actual []Entry, differsAt time.Duration) string {
	var instants []time.Duration
	for _, e := range slices.Concat(expected, actual) {
		instants = append(instants, e.At)
	}
	slices.Sort(instants)
	instants = slices.Compact(instants)
	at, _ := slices.BinarySearch(instants, differsAt)

	rows := [4][]string{{"  time"}, {"  expected"}, {"  actual"}, {""}}
	column := func(cells ...string) {
		for i, cell := range cells {
			rows[i] = append(rows[i], cell)
		}
	}
	for i, instant := range instants {
		switch distance := max(i-at, at-i); {
		case distance == 0:
			column(instant.String(), cell(expected, instant), cell(actual, instant), "^")
		case distance <= context:
			column(instant.String(), cell(expected, instant), cell(actual, instant), "")
		case distance == context+1:
			column("…", "…", "…", "")
		}
	}
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // A strings.Builder cannot fail.
	return strings.TrimRight(table.String(), " \n")
}

func cell(timeline []Entry, at time.Duration) string {
	var texts []string
	for _, e := range timeline {
		if e.At == at {
			texts = append(texts, strings.Join(strings.Fields(e.Text), " "))
		}
	}
	switch len(texts) {
	case 0:
		return "-"
	case 1:
		return texts[0]
	}
	return "(" + strings.Join(texts, " ") + ")"
}
