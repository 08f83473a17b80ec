// Package pictures_test draws the diagrams of operators.md from runs on the virtual clock.
// After a change, write them anew with: go test ./docs/pictures -update
package pictures_test

import (
	"flag"
	"fmt"
	"html"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/testutil"
)

var update = flag.Bool("update", false, "write the pictures")

const (
	ms     = time.Millisecond
	length = 16 * ms

	labelWidth = 270
	step       = 36 // pixels for each millisecond
	rowHeight  = 26
	width      = labelWidth + int(length/ms)*step + 34
)

type text = observable.Observable[string]

// picture is a set of streams that run side by side.
type picture struct {
	*testutil.Harness
	lanes []*lane
}

// lane is one subscription, on a line of its own.
type lane struct {
	label           string
	input           bool
	from            time.Duration
	paused, resumed time.Duration
	recorder        *testutil.Recorder[string]
}

// show subscribes to src now.
func (p *picture) show(label string, src text) *lane {
	l := &lane{label: label, from: p.Elapsed(), recorder: testutil.Record(p.Harness, src)}
	p.lanes = append(p.lanes, l)
	return l
}

// input shows a cold source, and returns it.
func (p *picture) input(label, marbles string) text {
	src := testutil.Marbles(p.Harness, marbles).Observable()
	p.show(label, src).input = true
	return src
}

func (p *picture) advanceTo(at time.Duration) { p.Advance(at - p.Elapsed()) }

// pause has the consumers of lanes take nothing between two times.
func (p *picture) pause(from, to time.Duration, lanes ...*lane) {
	p.advanceTo(from)
	for _, l := range lanes {
		l.paused, l.resumed = from, to
		l.recorder.Pause()
	}
	p.advanceTo(to)
	for _, l := range lanes {
		l.recorder.Resume()
	}
}

func TestPicturesShowWhatTheOperatorsDo(t *testing.T) {
	for name, scene := range scenes {
		t.Run(name, func(t *testing.T) {
			var drawn string
			testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
				p := &picture{Harness: h}
				scene(p)
				p.advanceTo(length)
				drawn = p.svg()
			})
			if *update {
				require.NoError(t, os.WriteFile(name+".svg", []byte(drawn), 0o644))
			}
			stored, err := os.ReadFile(name + ".svg")
			require.NoError(t, err)
			assert.Equal(t, drawn, strings.ReplaceAll(string(stored), "\r\n", "\n"), "run the test with -update")
		})
	}
}

func xOf(at time.Duration) int { return labelWidth + int(at*step/ms) }

func (p *picture) svg() string {
	var body, grid strings.Builder
	y := 50
	for i, l := range p.lanes {
		if i > 0 && l.input != p.lanes[i-1].input {
			y += 8
		}
		y += l.draw(&body, y)*rowHeight + 10
	}
	height := y - rowHeight/2
	fmt.Fprintf(&grid, `<text x="14" y="22" text-anchor="start" font-size="11" fill="#57606a">time in ms</text>`+"\n")
	for at := time.Duration(0); at <= length; at += ms {
		fmt.Fprintf(&grid, `<path d="M%d 28V%d" stroke="#eaeef2"/><text x="%[1]d" y="22" font-size="11" fill="#57606a">%[3]d</text>`+"\n", xOf(at), height-6, at/ms)
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="12" fill="#24292f" text-anchor="middle">
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
%s%s</svg>
`, width, height, grid.String(), body.String())
}

// draw puts the lane's line at y, and returns how many rows it takes. Values of one
// instant are stacked, the first on top.
func (l *lane) draw(svg *strings.Builder, y int) (rows int) {
	events, until, weight := l.recorder.Events(), xOf(length)+step/2, "bold"
	if n := len(events); n > 0 && events[n-1].Done {
		until = xOf(events[n-1].At)
	}
	if l.input {
		weight = "normal"
	}
	fmt.Fprintf(svg, `<text x="14" y="%d" text-anchor="start" font-weight="%s">%s</text>`+"\n", y+4, weight, html.EscapeString(l.label))
	if l.resumed > 0 {
		left, right := xOf(l.paused), xOf(l.resumed)
		fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%d" height="24" fill="#eaeef2"/><text x="%d" y="%d" font-size="10" fill="#57606a">the consumer is busy</text>`+"\n",
			left, y-14, right-left, (left+right)/2, y-4)
	}
	fmt.Fprintf(svg, `<path d="M%d %dH%d" stroke="#8c959f" stroke-width="1.5"/>`+"\n", xOf(l.from), y, until)
	rows = 1
	row, edge := 0, 0
	for i, e := range events {
		if i == 0 || e.At != events[i-1].At {
			row, edge = -1, 0
		}
		if e.Done {
			drawEnd(svg, xOf(e.At)+edge, y+max(row, 0)*rowHeight, e.Err != nil)
			break
		}
		row++
		rows = max(rows, row+1)
		edge = drawValue(svg, xOf(e.At), y+row*rowHeight, e.Value) + 7
	}
	return rows
}

var colours = []string{"#b6e3ff", "#aceebb", "#fae17d", "#ffcecb", "#e0ccff", "#ffd8b5", "#a5f0e7", "#ffd3eb"}

// drawValue colours v by its first character, and returns half of its width.
func drawValue(svg *strings.Builder, x, y int, v string) (half int) {
	half = max(11, 4*len(v)+5)
	fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%d" height="22" rx="11" fill="%s" stroke="#57606a"/><text x="%d" y="%d">%s</text>`+"\n",
		x-half, y-11, 2*half, colours[int(v[0]-1)%len(colours)], x, y+4, html.EscapeString(v))
	return half
}

func drawEnd(svg *strings.Builder, x, y int, failed bool) {
	if failed {
		fmt.Fprintf(svg, `<path d="M%d %dl12 12m0 -12l-12 12" stroke="#cf222e" stroke-width="3"/>`+"\n", x-6, y-6)
	} else {
		fmt.Fprintf(svg, `<path d="M%d %dv22" stroke="#24292f" stroke-width="3"/>`+"\n", x, y-11)
	}
}
