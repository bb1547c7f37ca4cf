package api

import (
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/metricache/metricache/fragment"
)

// mostUnknownNames bounds the labels that callers can bring about.
const mostUnknownNames = 64

var plainName = regexp.MustCompile(`^[a-z][a-z_]{0,39}$`)

type counts struct {
	durations         *prometheus.HistogramVec
	refusals, unknown *prometheus.CounterVec

	mu           sync.Mutex
	unknownNames map[string]bool
}

func newCounts(registry prometheus.Registerer) *counts {
	auto := promauto.With(registry)
	c := &counts{
		durations: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "metricache_request_duration_seconds", Help: "Time to answer a metric-results request.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2, 18),
		}, []string{"outcome"}),
		refusals: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "metricache_refusals_total", Help: "Requests that we answered with an error, by status.",
		}, []string{"status"}),
		unknown: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "metricache_unknown_total", Help: "Requests that went to the upstream for a member or view that we do not know.",
		}, []string{"name"}),
		unknownNames: map[string]bool{},
	}
	// A series that starts at zero shows its first rise in a rate.
	c.refusals.WithLabelValues("500")
	c.refusals.WithLabelValues("503")
	c.unknown.WithLabelValues("other")
	return c
}

// refused is the status of a request that got an error.
const refused fragment.Status = "error"

// request counts a metric-results request, and returns the label of its outcome.
func (c *counts) request(status fragment.Status, took time.Duration) string {
	outcome, _, _ := strings.Cut(strings.TrimPrefix(string(status), "fwd="), ";")
	c.durations.WithLabelValues(outcome).Observe(took.Seconds())
	return outcome
}

// unknownName counts a member or view. Text that does not look like a name, or comes too late, counts as "other".
func (c *counts) unknownName(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.unknownNames) < mostUnknownNames && plainName.MatchString(name) {
		c.unknownNames[name] = true
	}
	if !c.unknownNames[name] {
		name = "other"
	}
	c.unknown.WithLabelValues(name).Inc()
}
