package traffic

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// mostMetrics bounds the labels. Further metrics count together, as otherMetrics.
	mostMetrics  = 500
	otherMetrics = "(other)"
)

// MetricTally adds up the requests that asked for one metric.
type MetricTally struct {
	Key string
	Tally
	// Origin is the metric's share of the time that those requests waited for an origin.
	Origin time.Duration
	// MainMiss is the most frequent reason that it was no hit, with the latest detail. It is zero if there was none.
	MainMiss Result

	reasons map[string]int
}

func (r *Recorder) noteMetrics(request Request) {
	computed := 0
	for _, m := range request.Metrics {
		if m.Outcome != Hit {
			computed++
		}
	}
	for _, m := range request.Metrics {
		tally := r.tallyOf(m.Key)
		tally.add(m.Outcome, request.Took)
		if m.Outcome == Hit || m.Outcome == Refused {
			continue
		}
		tally.Origin += request.Origin / time.Duration(computed)
		tally.reasons[m.Reason]++
		if tally.reasons[m.Reason] >= tally.reasons[tally.MainMiss.Reason] {
			tally.MainMiss = m.Result
		}
	}
}

func (r *Recorder) tallyOf(key string) *MetricTally {
	if tally := r.byMetric[key]; tally != nil {
		return tally
	}
	if len(r.byMetric) >= mostMetrics && key != otherMetrics {
		return r.tallyOf(otherMetrics)
	}
	if r.byMetric == nil {
		r.byMetric = map[string]*MetricTally{}
	}
	r.byMetric[key] = &MetricTally{Key: key, reasons: map[string]int{}}
	return r.byMetric[key]
}

func (r *Recorder) metricTallies() []MetricTally {
	tallies := make([]MetricTally, 0, len(r.byMetric))
	for _, tally := range r.byMetric {
		tallies = append(tallies, *tally)
	}
	slices.SortFunc(tallies, func(a, b MetricTally) int { return cmp.Or(b.Requests()-a.Requests(), strings.Compare(a.Key, b.Key)) })
	return tallies
}

var (
	requestsByMetric = prometheus.NewDesc("metricache_metric_requests_total",
		"Requests that asked for a metric, by how that metric fared.", []string{"metric", "outcome"}, nil)
	originByMetric = prometheus.NewDesc("metricache_metric_origin_seconds_total",
		"Time that requests waited for an origin, shared equally among their metrics that missed.", []string{"metric"}, nil)
)

// Describe implements prometheus.Collector.
func (r *Recorder) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- requestsByMetric
	descriptions <- originByMetric
}

// Collect implements prometheus.Collector.
func (r *Recorder) Collect(series chan<- prometheus.Metric) {
	for _, m := range r.Summary(time.Now()).Metrics {
		series <- prometheus.MustNewConstMetric(originByMetric, prometheus.CounterValue, m.Origin.Seconds(), m.Key)
		for outcome, count := range m.ByOutcome {
			series <- prometheus.MustNewConstMetric(requestsByMetric, prometheus.CounterValue, float64(count), m.Key, Outcome(outcome).String())
		}
	}
}
