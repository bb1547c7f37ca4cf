// Package cache keeps bytes by key, in memory over Redis. It is bounded and
// fails open: trouble with Redis is a miss or a dropped write, never an error.
//
// A key's value never changes. Keys are given without the prefix, and on Redis
// Cluster each needs a {hash tag}.
package cache

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/redis/go-redis/v9"
	"github.com/sony/gobreaker/v2"
)

// MemoryOnly is the URL of a cache that has no Redis.
const MemoryOnly = "memory"

// Options configures a Cache. Every size is in bytes.
type Options struct {
	URL    string
	CAFile string
	Prefix string
	TTL    time.Duration
	Memory int

	Timeout       time.Duration // of one command or pipeline
	ChunkKeys     int           // in one MGET or pipeline
	ReadBytes     int           // that one Fetch takes from Redis
	EntryBytes    int           // above which a value stays out of Redis
	PipelineBytes int
	Writers       int
	Budget        int // of all replicas together, on a Redis that has no maxmemory; 0 for the default

	Breakers func(name string) *gobreaker.CircuitBreaker[struct{}]
	Log      *slog.Logger
	Registry prometheus.Registerer
}

// Cache is safe for concurrent use. Nobody may change a value that it took or gave.
type Cache struct {
	Options
	memory *otter.Cache[string, []byte]
	redis  redis.UniversalClient // nil if MemoryOnly

	shardsMu   sync.Mutex
	shards     map[string]*shard
	writers    chan struct{}
	ledger     atomic.Int64 // the last known total
	warnHidden sync.Once
	purges     atomic.Uint64

	durations *prometheus.HistogramVec
	failures  *prometheus.CounterVec
	lost      *prometheus.CounterVec
	dropped   *prometheus.CounterVec
}

// entryOverhead is about what memory and Redis each spend on an entry beside its key and value.
const entryOverhead = 128

// New returns a Cache without waiting for Redis.
func New(o Options) (*Cache, error) {
	c := &Cache{Options: o, shards: map[string]*shard{}, writers: make(chan struct{}, o.Writers)}
	if o.URL != MemoryOnly {
		var err error
		if c.redis, err = newClient(o); err != nil {
			return nil, err
		}
	}
	c.memory = otter.Must(&otter.Options[string, []byte]{
		MaximumWeight:    uint64(max(o.Memory, 1)),
		Weigher:          func(key string, value []byte) uint32 { return uint32(len(key) + cap(value) + entryOverhead) },
		ExpiryCalculator: otter.ExpiryWriting[string, []byte](o.TTL),
	})
	auto := promauto.With(o.Registry)
	counter := func(name, help, label string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	c.failures = counter("metricache_redis_failures_total", "Redis commands that failed or timed out.", "operation")
	c.lost = counter("metricache_lost_reads_total", "Keys that counted as misses because of trouble.", "reason")
	c.dropped = counter("metricache_dropped_writes_total", "Entries that were not written to Redis.", "reason")
	for _, reason := range []string{"redis", "damaged", "read_budget"} {
		c.lost.WithLabelValues(reason)
	}
	for _, reason := range []string{"busy", "too_large", "redis", "redis_full", "budget", "no_info"} {
		c.dropped.WithLabelValues(reason)
	}
	c.failures.WithLabelValues("read")
	c.durations = auto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "metricache_redis_duration_seconds", Help: "Time of one Redis command or pipeline.",
		Buckets: prometheus.ExponentialBuckets(0.0001, 2, 12),
	}, []string{"operation"})
	gauge := func(name, help string, value func() float64) {
		auto.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	gauge("metricache_memory_bytes", "Bytes of fragments and populations in this process.", func() float64 { return float64(c.memory.WeightedSize()) })
	gauge("metricache_redis_budget_used_bytes", "Bytes that all replicas hold in a Redis without maxmemory, at most.", func() float64 { return float64(c.ledger.Load()) })
	return c, nil
}

// Recall returns a value from memory, or nil.
func (c *Cache) Recall(key string) []byte {
	value, _ := c.memory.GetIfPresent(key)
	return value
}

// MemoryEntryBytes is the size above which a value stays out of memory, so that no one value flushes it.
func (c *Cache) MemoryEntryBytes() int { return c.Memory / 12 }

// Remember keeps a value in memory only.
func (c *Cache) Remember(key string, value []byte) {
	if len(value) <= c.MemoryEntryBytes() {
		c.memory.Set(key, value)
	}
}

// Forget drops a value from memory only.
func (c *Cache) Forget(key string) { c.memory.Invalidate(key) }

// Close waits for admitted writes until ctx ends, and admits no more.
func (c *Cache) Close(ctx context.Context) error {
	for range c.Writers {
		select {
		case c.writers <- struct{}{}:
		case <-ctx.Done():
		}
	}
	c.memory.StopAllGoroutines()
	if c.redis == nil {
		return nil
	}
	return c.redis.Close()
}
