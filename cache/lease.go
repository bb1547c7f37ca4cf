package cache

import (
	"context"
	"time"
)

const (
	// leaseTTL is the longest that a dead holder keeps others waiting.
	leaseTTL  = 1500 * time.Millisecond
	leasePoll = 25 * time.Millisecond
)

// Lease keeps a piece of work to one replica. It returns when this one holds
// the lease, when the one that held it has let go or died, or when Redis cannot
// tell. The caller should then look for the result once more, and must call release.
func (c *Cache) Lease(ctx context.Context, key string) (release func()) {
	if c.redis == nil {
		return func() {}
	}
	var free bool
	err := c.doKey(ctx, key, "lease", func(ctx context.Context, key string) (err error) {
		free, err = c.redis.SetNX(ctx, key, 1, leaseTTL).Result()
		return err
	})
	if free {
		held, release := context.WithCancel(context.Background())
		go c.hold(held, key)
		return release
	}
	for pause := time.Millisecond; err == nil && !free; pause = min(2*pause, leasePoll) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return func() {}
		}
		err = c.doKey(ctx, key, "lease", func(ctx context.Context, key string) error {
			count, err := c.redis.Exists(ctx, key).Result()
			free = count == 0
			return err
		})
	}
	return func() {}
}

// hold renews a lease until ctx ends. A lost lease only costs duplicate work, so errors are left to the counters.
func (c *Cache) hold(ctx context.Context, key string) {
	for {
		select {
		case <-time.After(leaseTTL / 3):
			_ = c.doKey(ctx, key, "lease", func(ctx context.Context, key string) error { return c.redis.PExpire(ctx, key, leaseTTL).Err() })
		case <-ctx.Done():
			_ = c.doKey(ctx, key, "lease", func(ctx context.Context, key string) error { return c.redis.Del(ctx, key).Err() })
			return
		}
	}
}
