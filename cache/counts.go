package cache

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type counts struct {
	durations               *prometheus.HistogramVec
	failures, lost, dropped *prometheus.CounterVec
	swept                   prometheus.Counter
}

func newCounts(registry prometheus.Registerer) counts {
	auto := promauto.With(registry)
	// A series that starts at zero shows its first rise in a rate.
	counter := func(name, help, label string, values ...string) *prometheus.CounterVec {
		series := auto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		for _, value := range values {
			series.WithLabelValues(value)
		}
		return series
	}
	return counts{
		failures: counter("metricache_redis_failures_total", "Redis commands that failed or timed out.",
			"operation", "read"),
		lost: counter("metricache_lost_reads_total", "Keys that counted as misses because of trouble.",
			"reason", "redis", "damaged", "read_budget"),
		dropped: counter("metricache_dropped_writes_total", "Entries that were not written to Redis.",
			"reason", "busy", "too_large", "redis", "redis_full", "budget", "no_info"),
		swept: auto.NewCounter(prometheus.CounterOpts{
			Name: "metricache_swept_entries_total", Help: "Entries that were removed from Redis: superseded ones, or the oldest for room.",
		}),
		durations: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "metricache_redis_duration_seconds", Help: "Time of one Redis command or pipeline.",
			Buckets: prometheus.ExponentialBuckets(0.0001, 2, 12),
		}, []string{"operation"}),
	}
}

func (c counts) lose(reason string, keys int) { c.lost.WithLabelValues(reason).Add(float64(keys)) }

func (c counts) drop(reason string, entries int) {
	c.dropped.WithLabelValues(reason).Add(float64(entries))
}

func (c *Cache) reportSizes(registry prometheus.Registerer) {
	auto := promauto.With(registry)
	auto.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "metricache_memory_bytes", Help: "Bytes of fragments and populations in this process.",
	}, func() float64 { return float64(c.memory.WeightedSize()) })
	auto.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "metricache_redis_budget_used_bytes", Help: "Bytes that all replicas hold in a Redis without maxmemory, at most.",
	}, func() float64 { return float64(c.room.booked.Load()) })
}
