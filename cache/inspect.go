package cache

import (
	"context"
	"fmt"
	"time"
)

// Server is one Redis master, as far as it tells.
type Server struct {
	Name string
	Usage
}

// Inspect writes a short-lived key, as a check of permissions, and returns each master's use of memory.
func (c *Cache) Inspect(ctx context.Context) (servers []Server, err error) {
	if c.redis == nil {
		return nil, nil
	}
	shards, err := c.masters(ctx)
	for _, s := range shards {
		usage, err := c.usage(ctx, s)
		if err != nil {
			return nil, err
		}
		servers = append(servers, Server{s.breaker.Name(), usage})
	}
	// Several tags, so that a cluster that was taken for one server redirects at least one.
	for i := 0; i < 8 && err == nil; i++ {
		err = c.doKey(ctx, fmt.Sprintf("{check%d}", i), "check", func(ctx context.Context, key string) error {
			return c.redis.Set(ctx, key, 1, time.Second).Err()
		})
	}
	return servers, err
}

// Ping returns nil if every master answers.
func (c *Cache) Ping(ctx context.Context) error {
	shards, err := c.masters(ctx)
	for _, s := range shards {
		if err == nil {
			err = s.node.Ping(ctx).Err()
		}
	}
	return err
}
