package fragment

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type counts struct {
	memory, redis                         tierCounts
	computed, shared, replyHits, readouts prometheus.Counter
	bypasses, builds, discarded           *prometheus.CounterVec
	waiters                               prometheus.Gauge
	originTime                            *prometheus.HistogramVec
}

type tierCounts struct{ hits, misses prometheus.Counter }

func (t tierCounts) add(found tally) {
	t.hits.Add(float64(found.hits))
	t.misses.Add(float64(found.misses))
}

func newCounts(registry prometheus.Registerer) counts {
	auto := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	fragments := counter("metricache_fragments_total",
		"Fragments and populations sought, by where and with what outcome.", "tier", "outcome").WithLabelValues
	c := counts{
		memory:    tierCounts{fragments("memory", "hit"), fragments("memory", "miss")},
		redis:     tierCounts{fragments("redis", "hit"), fragments("redis", "miss")},
		computed:  fragments("origin", "computed"),
		shared:    fragments("origin", "shared"),
		replyHits: fragments("reply", "hit"),
		readouts:  counter("metricache_population_readouts_total", "Views read out of a population.").WithLabelValues(),
		builds:    counter("metricache_population_builds_total", "Populations computed, by view.", "view"),
		bypasses:  counter("metricache_bypasses_total", "Requests that did without the cache.", "reason"),
		discarded: counter("metricache_discarded_fills_total",
			"Batches of results that were not stored because their epochs did not hold.", "reason"),
		waiters: auto.NewGauge(prometheus.GaugeOpts{
			Name: "metricache_fill_waiters", Help: "Requests that are waiting for the origin.",
		}),
		originTime: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "metricache_origin_duration_seconds", Help: "Time of one batch of misses at the origin.",
			Buckets: prometheus.ExponentialBuckets(0.002, 2, 15),
		}, []string{"outcome"}),
	}
	// A series that starts at zero shows its first rise in a rate.
	for _, reason := range []Bypass{EpochMoved, EpochUnavailable} {
		c.bypasses.WithLabelValues(string(reason))
		c.discarded.WithLabelValues(string(reason))
	}
	c.bypasses.WithLabelValues(string(Uncacheable))
	c.builds.WithLabelValues("period")
	return c
}
