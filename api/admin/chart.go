package admin

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// The plot area within a chart's 560 × 200 view box.
const (
	plotLeft   = 52.0
	plotRight  = 548.0
	plotTop    = 12.0
	plotBottom = 172.0
)

// chart is what the template draws.
type chart struct {
	Title, From, To string
	Ticks           []tick
	Lines           []line
}

type tick struct {
	Y     float64
	Label string
}

type line struct{ Name, Path string }

// series gives a value for the time between two samples, or NaN.
type series struct {
	name  string
	value func(s, since sample) float64
}

// axis is a chart's vertical axis. It runs from its first tick to its last.
type axis struct {
	ticks []float64
	unit  string
	scale func(float64) float64 // makes the ticks evenly spaced
}

// y returns where a value is drawn. A value beyond the axis is drawn at its end.
func (a axis) y(value float64) float64 {
	low := a.scale(a.ticks[0])
	high := a.scale(a.ticks[len(a.ticks)-1])
	share := (a.scale(value) - low) / (high - low)
	return plotBottom - (plotBottom-plotTop)*min(1, max(0, share))
}

// charts draws the page's charts. The history must not be empty.
func charts(history []sample) []chart {
	linear := func(x float64) float64 { return x }
	percent := axis{ticks: []float64{0, 25, 50, 75, 100}, unit: "%", scale: linear}
	milliseconds := axis{ticks: []float64{0.1, 1, 10, 100, 1000, 10000}, scale: math.Log10}
	return []chart{
		plot("Hit rate", history, percent, series{name: "share of requests", value: sample.hitRate}),
		plot("Latency, ms", history, milliseconds, latencySeries("median", 0.5), latencySeries("99th percentile", 0.99)),
	}
}

func latencySeries(name string, level float64) series {
	return series{name: name, value: func(s, since sample) float64 { return s.milliseconds(since, level) }}
}

func plot(title string, history []sample, vertical axis, all ...series) chart {
	c := chart{
		Title: title,
		From:  history[0].at.UTC().Format(time.TimeOnly),
		To:    history[len(history)-1].at.UTC().Format(time.TimeOnly) + " UTC",
	}
	for _, value := range vertical.ticks {
		c.Ticks = append(c.Ticks, tick{Y: math.Round(vertical.y(value)), Label: fmt.Sprint(value, vertical.unit)})
	}
	for _, s := range all {
		c.Lines = append(c.Lines, line{Name: s.name, Path: s.path(history, vertical)})
	}
	return c
}

// path returns the series as an SVG path, with a gap wherever it has no value.
func (s series) path(history []sample, vertical axis) string {
	const (
		moveTo = "M"
		lineTo = "L"
	)
	start := history[0].at
	span := history[len(history)-1].at.Sub(start)
	var path strings.Builder
	command := moveTo
	for i := 1; i < len(history); i++ {
		value := s.value(history[i], history[i-1])
		if math.IsNaN(value) {
			command = moveTo
			continue
		}
		x := plotLeft + (plotRight-plotLeft)*float64(history[i].at.Sub(start))/float64(span)
		fmt.Fprintf(&path, "%s%.1f %.1fh0", command, x, vertical.y(value)) // h0 gives a lone point a dot
		command = lineTo
	}
	return path.String()
}
