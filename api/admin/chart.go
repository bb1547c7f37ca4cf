package admin

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// The plot area within a chart's 560 × 200 view box.
const left, right, top, bottom = 52.0, 548.0, 12.0, 172.0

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

// plot draws series on an axis whose ticks are evenly spaced after scale.
func plot(title string, history []sample, scale func(float64) float64, unit string, ticks []float64, all ...series) chart {
	first, last := history[0].at, history[len(history)-1].at
	low, high := scale(ticks[0]), scale(ticks[len(ticks)-1])
	y := func(value float64) float64 {
		return bottom - (bottom-top)*min(1, max(0, (scale(value)-low)/(high-low)))
	}
	c := chart{Title: title, From: first.UTC().Format(time.TimeOnly), To: last.UTC().Format(time.TimeOnly) + " UTC"}
	for _, value := range ticks {
		c.Ticks = append(c.Ticks, tick{math.Round(y(value)), fmt.Sprint(value, unit)})
	}
	for _, s := range all {
		var path strings.Builder
		pen := "M"
		for i := 1; i < len(history); i++ {
			value := s.value(history[i], history[i-1])
			if math.IsNaN(value) {
				pen = "M"
				continue
			}
			x := left + (right-left)*float64(history[i].at.Sub(first))/float64(last.Sub(first))
			fmt.Fprintf(&path, "%s%.1f %.1fh0", pen, x, y(value)) // h0 gives a lone point a dot
			pen = "L"
		}
		c.Lines = append(c.Lines, line{s.name, path.String()})
	}
	return c
}

func charts(history []sample) []chart {
	quantile := func(name string, level float64) series {
		return series{name, func(s, since sample) float64 { return s.milliseconds(since, level) }}
	}
	return []chart{
		plot("Hit rate", history, func(x float64) float64 { return x }, "%", []float64{0, 25, 50, 75, 100}, series{"share of requests", sample.hitRate}),
		plot("Latency, ms", history, math.Log10, "", []float64{0.1, 1, 10, 100, 1000, 10000}, quantile("median", 0.5), quantile("99th percentile", 0.99)),
	}
}
