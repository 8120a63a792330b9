package main

import (
	"fmt"
	"os"
	"strings"
)

// A bar is one contender's speed on one workload.
type bar struct {
	workload, contender string
	perSecond           float64
}

// writeChart draws the bars as SVG, in groups by workload.
func writeChart(path string, bars []bar) error {
	const left, longest, step = 190, 420, 18
	var most float64
	for _, b := range bars {
		most = max(most, b.perSecond)
	}
	var shapes strings.Builder
	y := 24
	for i, b := range bars {
		if i == 0 || b.workload != bars[i-1].workload {
			y += step / 2
			fmt.Fprintf(&shapes, "<text x=\"8\" y=\"%d\" font-weight=\"bold\">%s</text>\n", y+12, b.workload)
		}
		colour, length := "#9aa5b1", int(longest*b.perSecond/most)
		if b.contender == "nilas" {
			colour = "#1f6feb"
		}
		fmt.Fprintf(&shapes, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>", left-6, y+12, b.contender)
		fmt.Fprintf(&shapes, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"14\" fill=\"%s\"/>", left, y+1, length, colour)
		fmt.Fprintf(&shapes, "<text x=\"%d\" y=\"%d\">%.0f</text>\n", left+length+6, y+12, b.perSecond/1000)
		y += step
	}
	return os.WriteFile(path, fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/><text x="8" y="18" font-size="14">Thousands of events a second from Kafka, on %d cores</text>
%s</svg>
`, left+longest+50, y+10, cores(), &shapes), 0o644)
}
