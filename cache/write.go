package cache

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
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
	sizes := make(map[*redis.DurationCmd]int64, len(chunk)) // by the time that the key had left, if it was there
	for _, i := range chunk {
		key, sealed := c.Prefix+entries[i].Key, seal(entries[i].Key, entries[i].Value)
		size := int64((len(key)+len(sealed))*5/4 + entryOverhead) // Redis's allocator rounds up by as much as a quarter
		sizes[pipeline.PTTL(ctx, key)], bytes = size, bytes+size
		pipeline.Set(ctx, key, sealed, c.TTL)
	}
	s.writing.Add(bytes)
	defer s.writing.Add(-bytes)
	booked, err := c.makeRoom(ctx, s, bytes)
	if err != nil {
		return err
	}
	err = c.do(ctx, s, "write", func(ctx context.Context) error {
		_, err := pipeline.Exec(ctx)
		return err
	})
	overwritten := map[string]int64{}
	for left, size := range sizes {
		if booked && left.Val() > 0 {
			overwritten[c.ledgerField(left.Val())] += size
		}
	}
	if len(overwritten) > 0 {
		_ = c.refund(ctx, overwritten) // or else they count until they would have expired
	}
	return err
}
