package cache

import (
	"context"
	"time"
)

// Facts is sets of small texts that all replicas share. A set only grows, and lapses when nobody has used it for a while.
type Facts struct{ cache *Cache }

// Facts returns those of all replicas that share the Redis.
func (c *Cache) Facts() Facts { return Facts{c} }

func (f Facts) lifetime() time.Duration { return max(2*f.cache.options.TTL, 24*time.Hour) }

// Add puts texts into the set under key, if Redis has room for them.
func (f Facts) Add(ctx context.Context, key string, texts []string) error {
	remote := f.cache.redis
	if remote.absent() || len(texts) == 0 {
		return nil
	}
	members := make([]any, len(texts))
	bytes := 0
	for i, text := range texts {
		members[i] = text
		bytes += len(text) + entryOverhead
	}
	groups, _ := remote.byShard(ctx, 1, func(int) string { return key })
	for s := range groups {
		if _, err := f.cache.room.take(ctx, s, int64(bytes)); err != nil {
			return err
		}
	}
	return remote.doKey(ctx, key, "facts", func(ctx context.Context, key string) error {
		pipeline := remote.client.Pipeline()
		pipeline.SAdd(ctx, key, members...)
		pipeline.Expire(ctx, key, f.lifetime())
		_, err := pipeline.Exec(ctx)
		return err
	})
}

// All returns the set under key, and puts off its lapse.
func (f Facts) All(ctx context.Context, key string) ([]string, error) {
	remote := f.cache.redis
	if remote.absent() {
		return nil, nil
	}
	var texts []string
	err := remote.doKey(ctx, key, "facts", func(ctx context.Context, key string) error {
		pipeline := remote.client.Pipeline()
		members := pipeline.SMembers(ctx, key)
		pipeline.Expire(ctx, key, f.lifetime())
		_, err := pipeline.Exec(ctx)
		texts = members.Val()
		return err
	})
	return texts, err
}
