package cache

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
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

// Fetch returns the values that Redis has, nil for the others, and keeps them
// in memory. Each chunk has its own timeout, so a slow one loses only itself.
func (c *Cache) Fetch(ctx context.Context, keys []Key) [][]byte {
	values := make([][]byte, len(keys))
	if c.redis == nil || len(keys) == 0 {
		return values
	}
	ctx, span := tracer.Start(ctx, "redis fetch")
	defer span.End()
	var taken atomic.Int64
	var chunks errgroup.Group
	chunks.SetLimit(parallelChunks)
	unrouted := len(keys)
	for s, indexes := range c.route(ctx, len(keys), func(i int) string { return keys[i].Name }) {
		unrouted -= len(indexes)
		for _, chunk := range chunk(indexes, c.ChunkKeys, c.ReadBytes/parallelChunks, func(i int) int {
			if keys[i].Large {
				return c.EntryBytes
			}
			return smallBytes
		}) {
			chunks.Go(func() error {
				switch {
				case ctx.Err() != nil:
				case taken.Load() >= int64(c.ReadBytes):
					c.lost.WithLabelValues("read_budget").Add(float64(len(chunk)))
				default:
					taken.Add(c.fetchChunk(ctx, s, keys, chunk, values))
				}
				return nil
			})
		}
	}
	_ = chunks.Wait()
	c.lost.WithLabelValues("redis").Add(float64(unrouted))
	return values
}

// chunk cuts items into runs within both limits. An item above maxBytes is a run of its own.
func chunk(items []int, maxItems, maxBytes int, size func(int) int) (chunks [][]int) {
	start, bytes := 0, 0
	for i, item := range items {
		if i > start && (i-start == maxItems || bytes+size(item) > maxBytes) {
			chunks, start, bytes = append(chunks, items[start:i]), i, 0
		}
		bytes += size(item)
	}
	if start < len(items) {
		chunks = append(chunks, items[start:])
	}
	return chunks
}

// fetchChunk fills values at the chunk's indexes and returns how many bytes they take.
func (c *Cache) fetchChunk(ctx context.Context, s *shard, keys []Key, chunk []int, values [][]byte) (bytes int64) {
	// On a cluster, one MGET must stay within a slot.
	_, clustered := c.redis.(*redis.ClusterClient)
	slots := map[string][]int{}
	for _, i := range chunk {
		var tag string
		if clustered {
			_, tag, _ = strings.Cut(keys[i].Name, "{")
			tag, _, _ = strings.Cut(tag, "}")
		}
		slots[tag] = append(slots[tag], i)
	}
	replies := map[*redis.SliceCmd][]int{}
	err := c.do(ctx, s, "read", func(ctx context.Context) error {
		pipeline := c.redis.Pipeline()
		for _, indexes := range slots {
			names := make([]string, len(indexes))
			for j, i := range indexes {
				names[j] = c.Prefix + keys[i].Name
			}
			replies[pipeline.MGet(ctx, names...)] = indexes
		}
		_, err := pipeline.Exec(ctx)
		return err
	})
	if err != nil {
		c.lost.WithLabelValues("redis").Add(float64(len(chunk)))
		return 0
	}
	for reply, indexes := range replies {
		for j, item := range reply.Val() {
			sealed, found := item.(string)
			if !found || j >= len(indexes) {
				continue
			}
			i := indexes[j]
			values[i] = unseal(keys[i].Name, []byte(sealed))
			bytes += int64(max(len(sealed), len(values[i])))
			if values[i] == nil {
				c.lost.WithLabelValues("damaged").Inc()
			} else {
				c.Remember(keys[i].Name, values[i])
			}
		}
	}
	return bytes
}
