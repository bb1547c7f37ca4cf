package cache

import (
	"context"
	"errors"
	"strings"
)

// PurgeSignal, followed by the start of the purged keys, is the signal of a purge.
const PurgeSignal = "purge:"

// Purge deletes the keys that start with start from Redis, and returns their
// number. Replicas drop them from memory within SignalPoll.
func (c *Cache) Purge(ctx context.Context, start string) (int, error) {
	if c.redis.absent() {
		return 0, errors.New("this cache lives in its server's memory alone; restart the server to empty it")
	}
	defer c.Leases().Take(ctx, walkLease)()
	removed, err := c.remove(ctx, func(h held) bool { return strings.HasPrefix(h.key, start) })
	if err != nil {
		return removed, err
	}
	return removed, c.signals.Raise(ctx, PurgeSignal+start)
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
