package main

import (
	"fmt"
	"html"
	"strings"
)

const (
	panelWidth = 470
	labelWidth = 185
	barWidth   = 200
	rowHeight  = 18
	margin     = 16
)

// chart draws a panel of bars for each workload, in two columns. Each panel has
// a linear scale of its own.
func chart(results []result) string {
	var body strings.Builder
	bottoms := [2]int{48, 48}
	for _, r := range results {
		column := 0
		if bottoms[1] < bottoms[0] {
			column = 1
		}
		bottoms[column] = panel(&body, r, margin+column*panelWidth, bottoms[column]) + rowHeight
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" fill="#24292f">
<title>Rebound beside its peers</title>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
<text x="%d" y="28" font-size="16" font-weight="bold">Rebound beside its peers: shorter is better</text>
%s</svg>
`, 2*panelWidth+margin, max(bottoms[0], bottoms[1]), margin, body.String())
}

func panel(svg *strings.Builder, r result, x, y int) (bottom int) {
	most := 0.0
	for _, s := range r.medians {
		most = max(most, s.cost)
	}
	y += rowHeight
	fmt.Fprintf(svg, `<text x="%d" y="%d" font-weight="bold">%s</text>`+"\n", x, y, html.EscapeString(r.title))
	for i, c := range r.contenders {
		y += rowHeight
		colour := "#afb8c1"
		if strings.HasPrefix(c.name, "Rebound") {
			colour = "#0969da"
		}
		width := max(1, int(barWidth*r.medians[i].cost/most))
		fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, x+labelWidth-6, y, html.EscapeString(c.name))
		fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%d" height="12" fill="%s"/>`, x+labelWidth, y-10, width, colour)
		fmt.Fprintf(svg, `<text x="%d" y="%d">%s</text>`+"\n", x+labelWidth+width+6, y, r.cost(i))
	}
	return y
}
