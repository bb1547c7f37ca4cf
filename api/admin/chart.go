package admin

import (
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/metricache/metricache/api/traffic"
)

// The plot area within a chart's 360 × 140 view box. Each minute has a column.
const (
	plotLeft    = 54.0
	plotTop     = 10.0
	plotBottom  = 118.0
	columnWidth = 5.0
	// leastHeight keeps one request among thousands visible.
	leastHeight = 4.0
)

// chart is what the template draws.
type chart struct {
	Title  string
	Legend []string // each is a class of marks too
	Ticks  []tick
	Marks  []mark
}

type tick struct {
	Y     float64
	Label string
}

// mark is a rectangle in one minute's column.
type mark struct {
	Class        string
	X, Y, Height float64
}

func charts(history [traffic.Minutes]traffic.Tally) []chart {
	return []chart{requestsChart(history), timeChart(history)}
}

func columnOf(minute int) float64 { return plotLeft + columnWidth*float64(minute) }

// requestsChart stacks each minute's requests by how they fared.
func requestsChart(history [traffic.Minutes]traffic.Tally) chart {
	c := chart{Title: "Requests a minute", Legend: []string{"hit", "computed", "refused", "failed"}}
	most := 1
	for _, t := range history {
		most = max(most, t.Requests())
	}
	c.Ticks = []tick{{plotBottom, "0"}, {plotTop, humanize.Comma(int64(most))}}
	for minute, t := range history {
		of := t.ByOutcome
		top := plotBottom
		for i, count := range []int{of[traffic.Hit], of[traffic.Miss] + of[traffic.Uncacheable], of[traffic.Refused], of[traffic.Failed]} {
			if count > 0 {
				height := max(leastHeight, math.Round((plotBottom-plotTop)*float64(count)/float64(most)))
				top -= height
				c.Marks = append(c.Marks, mark{Class: c.Legend[i], X: columnOf(minute), Y: top, Height: height})
			}
		}
	}
	return c
}

// timeChart has a dot for each minute's mean and slowest request, from 1 ms to 100 s.
func timeChart(history [traffic.Minutes]traffic.Tally) chart {
	const decades = 5
	y := func(took time.Duration) float64 {
		share := math.Log10(max(1, took.Seconds()*1000)) / decades
		return math.Round(plotBottom - (plotBottom-plotTop)*min(1, share))
	}
	c := chart{Title: "Time to answer", Legend: []string{"slowest", "mean"}}
	for took := time.Millisecond; took <= 100*time.Second; took *= 10 {
		c.Ticks = append(c.Ticks, tick{y(took), strings.Replace(duration(took), ".0", "", 1)})
	}
	for minute, t := range history {
		if t.Requests() == 0 {
			continue
		}
		for i, took := range []time.Duration{t.Slowest, t.Mean()} {
			c.Marks = append(c.Marks, mark{Class: c.Legend[i], X: columnOf(minute), Y: y(took) - columnWidth/2, Height: columnWidth})
		}
	}
	return c
}
