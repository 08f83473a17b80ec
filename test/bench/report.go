package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

// cost formats a contender's median.
func (r result) cost(i int) string {
	unit := "ns"
	if r.held {
		unit = "B"
	}
	return figure(r.medians[i].cost) + " " + unit
}

func (r result) count(i int) string {
	if r.held {
		return figure(r.medians[i].count) + " goroutines"
	}
	return figure(r.medians[i].count)
}

// ratio is a contender's cost over that of the first.
func (r result) ratio(i int) string {
	return figure(r.medians[i].cost/r.medians[0].cost) + "×"
}

func figure(v float64) string {
	switch {
	case v < 0.005:
		return "0"
	case v < 1:
		return fmt.Sprintf("%.2f", v)
	case v < 100:
		return fmt.Sprintf("%.1f", v)
	case v < 999.5:
		return fmt.Sprintf("%.0f", v)
	}
	digits := strconv.FormatFloat(v, 'f', 0, 64)
	return digits[:len(digits)-3] + "," + digits[len(digits)-3:]
}

func (r result) text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s (%s)\n", r.title, r.id)
	for i, c := range r.contenders {
		fmt.Fprintf(&b, "  %-28s %10s %8s   %s", c.name, r.cost(i), r.ratio(i), r.count(i))
		if !r.held {
			fmt.Fprintf(&b, " allocations, %s million a second", figure(1000/r.medians[i].cost))
		}
		b.WriteString("\n")
	}
	return b.String()
}

func table(results []result, rounds int) string {
	var b strings.Builder
	fmt.Fprintf(&b, "Medians of %d runs, with %s on %s/%s and %d CPUs.\n\n", rounds, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	b.WriteString("| work | contender | cost | ratio | allocations |\n| --- | --- | --: | --: | --: |\n")
	for _, r := range results {
		title := r.title
		for i, c := range r.contenders {
			fmt.Fprintf(&b, "| %s | %s | %s | %s | %s |\n", title, c.name, r.cost(i), r.ratio(i), r.count(i))
			title = ""
		}
	}
	return b.String()
}

var figures = regexp.MustCompile(`(?s)<!-- figures -->\n.*<!-- /figures -->`)

func publish(dir string, results []result, rounds int) error {
	path := filepath.Join(dir, "performance.md")
	page, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("run this from the repository's root: %w", err)
	}
	page = figures.ReplaceAllLiteral(page, []byte("<!-- figures -->\n"+table(results, rounds)+"<!-- /figures -->"))
	return errors.Join(os.WriteFile(path, page, 0o644), os.WriteFile(filepath.Join(dir, "performance.svg"), []byte(chart(results)), 0o644))
}
