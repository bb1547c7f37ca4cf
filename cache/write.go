package cache

import (
	"context"
	"errors"
)

// Entry is a value to store.
type Entry struct {
	Key   string
	Value []byte
}

// Store keeps entries in memory at once and writes them to Redis in the
// background, unless every writer is busy. It never waits. It calls done when
// the entries are written or dropped; done must not block.
func (c *Cache) Store(entries []Entry, done func()) {
	for _, entry := range entries {
		c.Remember(entry.Key, entry.Value)
	}
	if c.redis == nil || len(entries) == 0 {
		done()
		return
	}
	select {
	case c.writers <- struct{}{}:
	default:
		c.drop("busy", len(entries))
		done()
		return
	}
	go func() {
		c.write(context.Background(), entries)
		<-c.writers
		done()
	}()
}

func (c *Cache) drop(reason string, entries int) {
	c.dropped.WithLabelValues(reason).Add(float64(entries))
}

func (c *Cache) write(ctx context.Context, all []Entry) {
	entries := make([]Entry, 0, len(all))
	for _, entry := range all {
		if len(entry.Value) <= c.EntryBytes {
			entries = append(entries, entry)
		}
	}
	c.drop("too_large", len(all)-len(entries))
	unrouted := len(entries)
	for s, indexes := range c.route(ctx, len(entries), func(i int) string { return entries[i].Key }) {
		unrouted -= len(indexes)
		left := len(indexes)
		for _, chunk := range chunk(indexes, c.ChunkKeys, c.PipelineBytes, func(i int) int { return len(entries[i].Key) + len(entries[i].Value) }) {
			if err := c.writeChunk(ctx, s, entries, chunk); err != nil {
				reason, known := errors.AsType[noRoom](err)
				if !known {
					reason = "redis"
				}
				c.drop(string(reason), left)
				break
			}
			left -= len(chunk)
		}
	}
	c.drop("redis", unrouted)
}

func (c *Cache) writeChunk(ctx context.Context, s *shard, entries []Entry, chunk []int) error {
	pipeline, bytes := c.redis.Pipeline(), int64(0)
	for _, i := range chunk {
		key, sealed := c.Prefix+entries[i].Key, seal(entries[i].Key, entries[i].Value)
		pipeline.Set(ctx, key, sealed, c.TTL)
		// Redis's allocator rounds a size up by as much as a quarter.
		bytes += int64((len(key)+len(sealed))*5/4 + entryOverhead)
	}
	s.writing.Add(bytes)
	defer s.writing.Add(-bytes)
	if err := c.makeRoom(ctx, s, bytes); err != nil {
		return err
	}
	return c.do(ctx, s, "write", func(ctx context.Context) error {
		_, err := pipeline.Exec(ctx)
		return err
	})
}
