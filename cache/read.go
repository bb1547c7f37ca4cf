package cache

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel"
	"golang.org/x/sync/errgroup"
)

// Key names a value to fetch.
type Key struct {
	Name string
	// Large says that the value may reach the entry cap. Others are expected
	// to be about a row, and go in longer chunks.
	Large bool
}

const (
	parallelChunks = 4
	smallBytes     = 1024
)

var tracer = otel.Tracer("metricache/cache")

// Fetch returns the values that Redis has, nil for the others, and keeps them in memory.
func (c *Cache) Fetch(ctx context.Context, keys []Key) [][]byte {
	if c.redis.absent() || len(keys) == 0 {
		return make([][]byte, len(keys))
	}
	ctx, span := tracer.Start(ctx, "redis fetch")
	defer span.End()
	var taken atomic.Int64
	values := make([][]byte, len(keys))
	for i, stored := range c.read(ctx, keys, &taken) {
		values[i] = stored.value
		if stored.isIndex {
			values[i] = c.join(ctx, stored, &taken)
		}
		if values[i] != nil {
			c.Set(stored.key, values[i])
		}
	}
	return values
}

// read stops once taken reaches ReadBytes. Each chunk has its own timeout, so a slow one loses only itself.
func (c *Cache) read(ctx context.Context, keys []Key, taken *atomic.Int64) []record {
	values := make([]record, len(keys))
	likelyBytes := func(i int) int {
		if keys[i].Large {
			return c.options.EntryBytes
		}
		return smallBytes
	}
	groups, unplaced := c.redis.byShard(ctx, len(keys), func(i int) string { return keys[i].Name })
	c.counts.lose("redis", unplaced)
	var readers errgroup.Group
	readers.SetLimit(parallelChunks)
	for s, indexes := range groups {
		for _, chunk := range chunks(indexes, c.options.ChunkKeys, c.options.ReadBytes/parallelChunks, likelyBytes) {
			readers.Go(func() error {
				if taken.Load() >= int64(c.options.ReadBytes) {
					c.counts.lose("read_budget", len(chunk))
				} else if ctx.Err() == nil {
					taken.Add(c.readChunk(ctx, s, keys, chunk, values))
				}
				return nil
			})
		}
	}
	_ = readers.Wait()
	return values
}

// readChunk fills values at the chunk's indexes and returns how many bytes they take.
func (c *Cache) readChunk(ctx context.Context, s *shard, keys []Key, chunk []int, values []record) int64 {
	replies := map[*redis.SliceCmd][]int{}
	err := c.redis.do(ctx, s, "read", func(ctx context.Context) error {
		pipeline := c.redis.client.Pipeline()
		for _, indexes := range c.bySlot(keys, chunk) {
			names := make([]string, len(indexes))
			for j, i := range indexes {
				names[j] = c.options.Prefix + keys[i].Name
			}
			replies[pipeline.MGet(ctx, names...)] = indexes
		}
		_, err := pipeline.Exec(ctx)
		return err
	})
	if err != nil {
		c.counts.lose("redis", len(chunk))
		return 0
	}
	var bytes int
	for reply, indexes := range replies {
		for j, item := range reply.Val() {
			sealed, found := item.(string)
			if !found || j >= len(indexes) {
				continue
			}
			i := indexes[j]
			values[i] = unseal(keys[i].Name, []byte(sealed))
			bytes += max(len(sealed), len(values[i].value))
			if values[i].value == nil {
				c.counts.lose("damaged", 1)
			}
		}
	}
	return int64(bytes)
}

// bySlot groups a chunk by hash tag on a cluster, where one MGET must stay within a slot.
func (c *Cache) bySlot(keys []Key, chunk []int) map[string][]int {
	if _, clustered := c.redis.client.(*redis.ClusterClient); !clustered {
		return map[string][]int{"": chunk}
	}
	slots := map[string][]int{}
	for _, i := range chunk {
		_, fromTag, _ := strings.Cut(keys[i].Name, "{")
		tag, _, _ := strings.Cut(fromTag, "}")
		slots[tag] = append(slots[tag], i)
	}
	return slots
}
