// Package cache keeps bytes by key, in memory over Redis. It is bounded and
// fails open: trouble with Redis is a miss or a dropped write, never an error.
//
// Keys are given without the prefix, and on Redis Cluster each needs a {hash tag}.
package cache

import (
	"context"
	"crypto/x509"
	"log/slog"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/metricache/metricache/internal/flow"
)

// MemoryOnly is the URL of a cache that has no Redis.
const MemoryOnly = "memory"

// Options configures a Cache. Every size is in bytes.
type Options struct {
	URL string
	// Roots returns the CAs that a rediss:// server's certificate may come from, or nil for the system's.
	Roots  func() *x509.CertPool
	Prefix string
	TTL    time.Duration

	Memory           int
	MemoryEntryBytes int // above which a value stays out of memory

	Timeout       time.Duration // of one command or pipeline
	ChunkKeys     int           // in one MGET or pipeline
	ReadBytes     int           // that one Fetch takes from Redis
	EntryBytes    int           // above which a value stays out of Redis
	PipelineBytes int
	Writers       int
	Budget        int // of all replicas together, on a Redis that has no maxmemory; 0 for the default

	Breakers *flow.Breakers
	Log      *slog.Logger
	Registry prometheus.Registerer
}

// Cache is safe for concurrent use. Nobody may change a value that it took or gave.
type Cache struct {
	options Options
	memory  *otter.Cache[string, []byte]
	redis   *remote
	room    *room
	signals *Signals
	writers chan struct{} // holds a token for each write-back under way
	counts  counts
}

// entryOverhead is about what memory and Redis each spend on an entry beside its key and value.
const entryOverhead = 128

// New returns a Cache without waiting for Redis.
func New(o Options) (*Cache, error) {
	c := &Cache{options: o, writers: make(chan struct{}, o.Writers), counts: newCounts(o.Registry)}
	var err error
	c.redis, err = newRemote(o, c.counts)
	if err != nil {
		return nil, err
	}
	c.room = &room{redis: c.redis, budget: o.Budget, ttl: o.TTL, log: o.Log}
	c.signals = newSignals(c.redis, o.TTL, c.followPurge)
	c.memory = otter.Must(&otter.Options[string, []byte]{
		MaximumWeight:    uint64(max(o.Memory, 1)),
		Weigher:          func(key string, value []byte) uint32 { return uint32(len(key) + cap(value) + entryOverhead) },
		ExpiryCalculator: otter.ExpiryWriting[string, []byte](o.TTL),
	})
	c.reportSizes(o.Registry)
	return c, nil
}

// TTL is how long an entry lasts.
func (c *Cache) TTL() time.Duration { return c.options.TTL }

// Signals returns the signals of all replicas that share the Redis.
func (c *Cache) Signals() *Signals { return c.signals }

// Leases returns the leases of all replicas that share the Redis.
func (c *Cache) Leases() Leases { return Leases{c.redis} }

// Get returns a value from memory, or nil.
func (c *Cache) Get(key string) []byte {
	value, _ := c.memory.GetIfPresent(key)
	return value
}

// Set keeps a value in memory only.
func (c *Cache) Set(key string, value []byte) {
	if len(value) <= c.options.MemoryEntryBytes {
		c.memory.Set(key, value)
	}
}

// Delete drops a value from memory only.
func (c *Cache) Delete(key string) { c.memory.Invalidate(key) }

// Close waits for admitted writes until ctx ends, and admits no more.
func (c *Cache) Close(ctx context.Context) error {
	for range c.options.Writers {
		select {
		case c.writers <- struct{}{}:
		case <-ctx.Done():
		}
	}
	c.memory.StopAllGoroutines()
	return c.redis.close()
}
