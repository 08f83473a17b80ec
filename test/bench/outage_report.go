package main

import (
	"errors"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// standing is one consumer's damage in each incident.
type standing struct {
	name                 string
	outage, quiet, burst damage
	stuck                bool // the burst left healthy messages undelivered
}

// compareOutages plays the incidents, publishes them, and exits. It runs as a test because
// the virtual clock needs one.
func compareOutages() {
	run := func(t *testing.T) {
		standings := playAll(t)
		fmt.Print(outageTable(standings))
		ok(publishOutages("docs", standings))
	}
	testing.Main(func(string, string) (bool, error) { return true, nil }, []testing.InternalTest{{Name: "Outages", F: run}}, nil, nil)
}

func playAll(t *testing.T) (standings []standing) {
	healthy := 0
	for m := range poisonBurst.messages {
		if !poisonBurst.isPoison(m) {
			healthy++
		}
	}
	for _, c := range consumers {
		s := standing{name: c.name, outage: longOutage.play(t, c), quiet: quietOutage.play(t, c), burst: poisonBurst.play(t, c)}
		s.stuck = s.burst.delivered+s.burst.healthyLost < healthy
		standings = append(standings, s)
	}
	return standings
}

// A measure's size is negative if it has no end.
type outageMeasure struct {
	title   string
	charted bool
	of      func(standing) (size float64, label string)
}

var outageMeasures = []outageMeasure{
	{"busy: healthy dead letters", true, func(s standing) (float64, string) { return counted(s.outage.healthyLost) }},
	{"busy: poison set aside", false, func(s standing) (float64, string) { return counted(s.outage.poisonLost) }},
	{"busy: calls while down", true, func(s standing) (float64, string) { return counted(s.outage.deadCalls) }},
	{"busy: work resumes after", false, func(s standing) (float64, string) { return seconds(s.outage.resumed) }},
	{"quiet: healthy dead letters", true, func(s standing) (float64, string) { return counted(s.quiet.healthyLost) }},
	{"burst: longest healthy wait", true, func(s standing) (float64, string) {
		if s.stuck {
			return -1, "stuck"
		}
		return seconds(s.burst.longestDelay)
	}},
	{"burst: poison set aside", false, func(s standing) (float64, string) { return counted(s.burst.poisonLost) }},
}

func counted(n int) (float64, string) { return float64(n), fmt.Sprint(n) }

func seconds(d time.Duration) (float64, string) {
	return d.Seconds(), fmt.Sprintf("%.0f s", d.Seconds())
}

func outageTable(standings []standing) string {
	var b strings.Builder
	b.WriteString("| consumer |")
	for _, m := range outageMeasures {
		fmt.Fprintf(&b, " %s |", m.title)
	}
	b.WriteString("\n| --- |" + strings.Repeat(" --: |", len(outageMeasures)) + "\n")
	for _, s := range standings {
		fmt.Fprintf(&b, "| %s |", s.name)
		for _, m := range outageMeasures {
			_, label := m.of(s)
			fmt.Fprintf(&b, " %s |", label)
		}
		b.WriteString("\n")
	}
	return b.String()
}

const outageBarWidth = 150

// outageChart draws a row for each consumer, and a column of bars for each charted measure.
func outageChart(standings []standing) string {
	const top, columnWidth = 62, outageBarWidth + 50
	var body strings.Builder
	text := func(x, y int, style, s string) {
		fmt.Fprintf(&body, `<text x="%d" y="%d" %s>%s</text>`+"\n", x, y, style, html.EscapeString(s))
	}
	text(margin, 28, `font-size="16" font-weight="bold"`, "An outage in busy and in quiet traffic, and a burst of poison: shorter is better")
	for i, s := range standings {
		text(margin+labelWidth-6, top+(i+1)*rowHeight, `text-anchor="end"`, s.name)
	}
	x := margin + labelWidth
	for _, m := range outageMeasures {
		if !m.charted {
			continue
		}
		text(x, top-4, `font-weight="bold"`, m.title)
		for i, s := range standings {
			y := top + (i+1)*rowHeight
			width, colour := m.bar(s, standings)
			_, label := m.of(s)
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%d" height="12" fill="%s"/>`, x, y-10, width, colour)
			text(x+width+6, y, "", label)
		}
		x += columnWidth
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" fill="#24292f">
<title>Rebound, Watermill and failsafe-go in an outage</title>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
%s</svg>
`, x+margin, top+(len(standings)+1)*rowHeight, body.String())
}

// bar scales to the longest of the column, and leaves room for one that has no end.
func (m outageMeasure) bar(s standing, all []standing) (width int, colour string) {
	most := 1.0
	for _, other := range all {
		size, _ := m.of(other)
		most = max(most, size)
	}
	size, _ := m.of(s)
	width = max(1, int(0.8*outageBarWidth*size/most))
	switch {
	case size < 0:
		return outageBarWidth, "#cf222e"
	case s.name == all[0].name:
		return width, "#0969da"
	}
	return width, "#afb8c1"
}

func publishOutages(dir string, standings []standing) error {
	path := filepath.Join(dir, "outages.md")
	page, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("run this from the repository's root: %w", err)
	}
	page = figures.ReplaceAllLiteral(page, []byte("<!-- figures -->\n"+outageTable(standings)+"<!-- /figures -->"))
	return errors.Join(os.WriteFile(path, page, 0o644), os.WriteFile(filepath.Join(dir, "outages.svg"), []byte(outageChart(standings)), 0o644))
}
