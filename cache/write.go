package cache

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// Entry is a value to store.
type Entry struct {
	Key   string
	Value []byte
	// Splittable lets a value above the entry cap go to Redis in parts.
	Splittable bool
	// Past marks a value of data that has changed since. It lasts only a short while
	// in Redis, so the sweep does not take it for the newest of its series.
	Past bool
}

// Store keeps entries in memory at once and writes them to Redis in the
// background, unless every writer is busy. It never waits. It calls done when
// the entries are written or dropped; done must not block.
func (c *Cache) Store(entries []Entry, done func()) {
	for _, entry := range entries {
		c.Set(entry.Key, entry.Value)
	}
	if c.redis.absent() || len(entries) == 0 {
		done()
		return
	}
	select {
	case c.writers <- struct{}{}:
	default:
		c.counts.drop("busy", len(entries))
		done()
		return
	}
	go func() {
		c.write(context.Background(), c.withinCap(entries))
		<-c.writers
		done()
	}()
}

// withinCap returns what Redis may take of entries.
func (c *Cache) withinCap(entries []Entry) []record {
	fitting := make([]record, 0, len(entries))
	for _, entry := range entries {
		switch size := len(entry.Value); {
		case size <= c.options.EntryBytes:
			fitting = append(fitting, record{key: entry.Key, value: entry.Value, past: entry.Past})
		case entry.Splittable && size <= c.options.ReadBytes && size <= mostParts*c.options.EntryBytes:
			fitting = append(fitting, split(entry, c.options.EntryBytes)...)
		default:
			c.counts.drop("too_large", 1)
		}
	}
	return fitting
}

func (c *Cache) write(ctx context.Context, entries []record) {
	size := func(i int) int { return len(entries[i].key) + len(entries[i].value) }
	groups, unplaced := c.redis.byShard(ctx, len(entries), func(i int) string { return entries[i].key })
	c.counts.drop("redis", unplaced)
	for s, indexes := range groups {
		left := len(indexes)
		for _, chunk := range chunks(indexes, c.options.ChunkKeys, c.options.PipelineBytes, size) {
			if err := c.writeChunk(ctx, s, entries, chunk); err != nil {
				c.counts.drop(reasonOf(err), left)
				break
			}
			left -= len(chunk)
		}
	}
}

func (c *Cache) lifeOf(entry record) time.Duration {
	if entry.past {
		return max(c.options.TTL/8, time.Millisecond)
	}
	return c.options.TTL
}

func reasonOf(err error) string {
	if reason, ok := errors.AsType[noRoom](err); ok {
		return string(reason)
	}
	return "redis"
}

func (c *Cache) writeChunk(ctx context.Context, s *shard, entries []record, chunk []int) error {
	pipeline := c.redis.client.Pipeline()
	// Each key's old TTL tells whether it was there before, and so was paid for already.
	sizes := make(map[*redis.DurationCmd]int64, len(chunk))
	var bytes int64
	for _, i := range chunk {
		key := c.options.Prefix + entries[i].key
		sealed := seal(entries[i])
		size := footprint(key, len(sealed))
		bytes += size
		sizes[pipeline.PTTL(ctx, key)] = size
		pipeline.Set(ctx, key, sealed, c.lifeOf(entries[i]))
	}
	s.writing.Add(bytes)
	defer s.writing.Add(-bytes)
	booked, err := c.room.take(ctx, s, bytes)
	if err != nil {
		return err
	}
	err = c.redis.do(ctx, s, "write", func(ctx context.Context) error {
		_, err := pipeline.Exec(ctx)
		return err
	})
	if booked {
		c.room.refundOverwritten(ctx, sizes)
	}
	return err
}
