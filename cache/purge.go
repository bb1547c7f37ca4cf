package cache

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// PurgeSignal, followed by the start of the purged keys, is the signal of a purge.
const PurgeSignal = "purge:"

var patternEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// Purge deletes the keys that start with start from Redis, and returns their
// number. Replicas drop them from memory within SignalPoll.
func (c *Cache) Purge(ctx context.Context, start string) (int, error) {
	if c.redis.absent() {
		return 0, errors.New("this cache lives in its server's memory alone; restart the server to empty it")
	}
	shards, err := c.redis.masters(ctx)
	if err != nil {
		return 0, err
	}
	total := 0
	for _, s := range shards {
		deleted, err := c.purgeShard(ctx, s, patternEscaper.Replace(c.options.Prefix+start)+"*")
		total += deleted
		if err != nil {
			return total, err
		}
	}
	return total, c.signals.Raise(ctx, PurgeSignal+start)
}

func (c *Cache) purgeShard(ctx context.Context, s *shard, pattern string) (int, error) {
	var deleted int
	var cursor uint64
	for {
		keys, next, err := s.node.Scan(ctx, cursor, pattern, 1000).Result()
		if err != nil {
			return deleted, fmt.Errorf("list keys: %w", err)
		}
		pipeline := s.node.Pipeline()
		for _, key := range keys {
			if key != c.options.Prefix+signalsKey { // replicas must go on agreeing about those
				pipeline.Unlink(ctx, key)
			}
		}
		done, err := pipeline.Exec(ctx)
		if err != nil {
			return deleted, fmt.Errorf("delete keys: %w", err)
		}
		deleted += len(done)
		if next == 0 {
			return deleted, nil
		}
		cursor = next
	}
}

// followPurge carries out a purge in this process's memory, if that is what a signal says.
func (c *Cache) followPurge(signal string) {
	start, isPurge := strings.CutPrefix(signal, PurgeSignal)
	if !isPurge {
		return
	}
	for key := range c.memory.Keys() {
		if strings.HasPrefix(key, start) {
			c.memory.Invalidate(key)
		}
	}
}
