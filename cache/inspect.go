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
func (c *Cache) Inspect(ctx context.Context) ([]Server, error) {
	if c.redis.absent() {
		return nil, nil
	}
	shards, err := c.redis.masters(ctx)
	if err != nil {
		return nil, err
	}
	var servers []Server
	for _, s := range shards {
		usage, err := c.room.usage(ctx, s)
		if err != nil {
			return nil, err
		}
		servers = append(servers, Server{s.breaker.Name(), usage})
	}
	// Several tags, so that a cluster that was taken for one server redirects at least one.
	for i := range 8 {
		err := c.redis.doKey(ctx, fmt.Sprintf("{check%d}", i), "check", func(ctx context.Context, key string) error {
			return c.redis.client.Set(ctx, key, 1, time.Second).Err()
		})
		if err != nil {
			return servers, err
		}
	}
	return servers, nil
}

// Ping returns nil if every master answers.
func (c *Cache) Ping(ctx context.Context) error {
	shards, err := c.redis.masters(ctx)
	if err != nil {
		return err
	}
	for _, s := range shards {
		if err := s.node.Ping(ctx).Err(); err != nil {
			return err
		}
	}
	return nil
}
