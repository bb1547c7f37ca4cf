package insight

import (
	"time"

	"github.com/metricache/metricache/internal/metric"
)

// The kinds of view that a request may name.
const (
	periodView       = "period"
	peerView         = "peer"
	timeseriesView   = "timeseries"
	breakdownView    = "breakdown"
	histogramView    = "histogram"
	rollupView       = "rollup"
	unattributedView = "unattributed"
)

// request is the body of POST /v1/metric-results. validate fills in the unexported fields of its parts.
type request struct {
	Entity    entity        `json:"entity"`
	Period    metric.Span   `json:"period"`
	CompareTo *metric.Span  `json:"compare_to"`
	Metrics   []askedMetric `json:"metrics"`
}

type entity struct {
	Type string   `json:"type"`
	IDs  []string `json:"ids,omitempty"`
}

type askedMetric struct {
	Key     string   `json:"metric_key"`
	Filters []filter `json:"filters"`
	Views   []view   `json:"views"`

	definition definition
}

type filter struct {
	Dimension string   `json:"dimension"`
	Values    []string `json:"values"`
}

type view struct {
	Kind       string      `json:"view"`
	Bucket     string      `json:"bucket"`
	Dimensions []string    `json:"dimensions"`
	Limit      *groupLimit `json:"group_limit"`

	metric *askedMetric
	field  string // its place in the request, such as metrics[0].views[1]
}

type groupLimit struct {
	Count     int    `json:"count"`
	RankBy    string `json:"rank_by_metric"`
	Remainder bool   `json:"include_remainder"`

	ranking *askedMetric // the metric RankBy, with the filters of the view's own
}

// views returns the views of all the metrics, in the request's order.
func (r *request) views() []*view {
	var views []*view
	for _, m := range r.Metrics {
		for i := range m.Views {
			views = append(views, &m.Views[i])
		}
	}
	return views
}

// windows returns the period, and then compare_to if there is one.
func (r *request) windows() []metric.Span {
	if r.CompareTo == nil {
		return []metric.Span{r.Period}
	}
	return []metric.Span{r.Period, *r.CompareTo}
}

// bucketStarts returns the first day of every bucket that a valid period touches.
func bucketStarts(period metric.Span, bucket string) []string {
	first, _ := time.Parse(time.DateOnly, period.From)
	last, _ := time.Parse(time.DateOnly, period.To)
	var starts []string
	for day := first; !day.After(last); day = day.AddDate(0, 0, 1) {
		daysIn := 0
		switch bucket {
		case "week":
			daysIn = (int(day.Weekday()) + 6) % 7 // weeks start on Monday
		case "month":
			daysIn = day.Day() - 1
		}
		if daysIn == 0 || day.Equal(first) {
			starts = append(starts, day.AddDate(0, 0, -daysIn).Format(time.DateOnly))
		}
	}
	return starts
}
