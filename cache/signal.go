package cache

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// signalsKey is a hash that all replicas share: when each signal was last raised, in Unix nanoseconds.
const (
	signalsKey  = "{signals}"
	purgeSignal = "purge:"
	// SignalPoll is how often Watch looks.
	SignalPoll = time.Second
)

// Raise tells every replica that the named thing has changed.
func (c *Cache) Raise(ctx context.Context, name string) error {
	if c.redis == nil {
		return nil
	}
	return c.doKey(ctx, signalsKey, "signal", func(ctx context.Context, key string) error {
		pipeline := c.redis.Pipeline()
		pipeline.HSet(ctx, key, name, time.Now().UnixNano())
		pipeline.Expire(ctx, key, max(c.TTL, 24*time.Hour))
		_, err := pipeline.Exec(ctx)
		return err
	})
}

// Lower takes a signal back.
func (c *Cache) Lower(ctx context.Context, name string) error {
	if c.redis == nil {
		return nil
	}
	return c.doKey(ctx, signalsKey, "signal", func(ctx context.Context, key string) error { return c.redis.HDel(ctx, key, name).Err() })
}

// Signals returns the stamp of each signal that was raised.
func (c *Cache) Signals(ctx context.Context) (stamps map[string]string, err error) {
	if c.redis == nil {
		return nil, nil
	}
	err = c.doKey(ctx, signalsKey, "signal", func(ctx context.Context, key string) (err error) {
		stamps, err = c.redis.HGetAll(ctx, key).Result()
		return err
	})
	return stamps, err
}

// Watch carries out other processes' purges in this one's memory, and gives
// seen the stamps that it reads. It returns when ctx ends. Its reads also find
// out that Redis is back, so that no request has to.
func (c *Cache) Watch(ctx context.Context, seen func(stamps map[string]string)) {
	known := map[string]string{}
	for c.redis != nil && ctx.Err() == nil {
		if stamps, err := c.Signals(ctx); err == nil {
			for name, stamp := range stamps {
				if start, ok := strings.CutPrefix(name, purgeSignal); ok && known[name] != stamp {
					c.forgetAll(start)
				}
			}
			maps.Copy(known, stamps)
			seen(stamps)
		}
		select {
		case <-time.After(SignalPoll):
		case <-ctx.Done():
		}
	}
}

func (c *Cache) forgetAll(start string) {
	for key := range c.memory.Keys() {
		if strings.HasPrefix(key, start) {
			c.memory.Invalidate(key)
		}
	}
	c.purges.Add(1)
}

// Purges counts the purges so far, so that whoever holds copies can tell when to drop them.
func (c *Cache) Purges() uint64 { return c.purges.Load() }

// Purge deletes the keys that start with start from Redis, and returns their
// number. Replicas drop them from memory within SignalPoll.
func (c *Cache) Purge(ctx context.Context, start string) (deleted int, err error) {
	if c.redis == nil {
		return 0, errors.New("this cache lives in its server's memory alone; restart the server to empty it")
	}
	shards, err := c.masters(ctx)
	if err != nil {
		return 0, err
	}
	pattern := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(c.Prefix+start) + "*"
	for _, s := range shards {
		for cursor, first := uint64(0), true; first || cursor != 0; first = false {
			var keys []string
			if keys, cursor, err = s.node.Scan(ctx, cursor, pattern, 1000).Result(); err != nil {
				return deleted, fmt.Errorf("list keys: %w", err)
			}
			pipeline := s.node.Pipeline()
			for _, key := range keys {
				pipeline.Unlink(ctx, key)
			}
			done, err := pipeline.Exec(ctx)
			if err != nil {
				return deleted, fmt.Errorf("delete keys: %w", err)
			}
			deleted += len(done)
		}
	}
	return deleted, c.Raise(ctx, purgeSignal+start)
}

func (c *Cache) masters(ctx context.Context) ([]*shard, error) {
	cluster, ok := c.redis.(*redis.ClusterClient)
	if !ok {
		return []*shard{c.shard("redis", c.redis)}, nil
	}
	const mostMasters = 16384
	found := make(chan *shard, mostMasters)
	err := cluster.ForEachMaster(ctx, func(_ context.Context, node *redis.Client) error {
		found <- c.shard("redis "+node.Options().Addr, node)
		return nil
	})
	shards := make([]*shard, len(found))
	for i := range shards {
		shards[i] = <-found
	}
	return shards, err
}
