package cache

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// FullShare is the share of maxmemory, in percent, at which writing stops.
// Beyond it Redis would soon evict, or refuse, other programs' keys.
const FullShare = 80

// noRoom is the reason for a write that would crowd Redis.
type noRoom string

func (r noRoom) Error() string { return "no room in Redis: " + string(r) }

// Usage is a Redis server's account of its memory. All zero means that it would not say.
type Usage struct {
	Used, Max int64
	Policy    string
}

func (c *Cache) usage(ctx context.Context, s *shard) (u Usage, err error) {
	return u, c.do(ctx, s, "info", func(ctx context.Context) error {
		info := s.node.(*redis.Client).InfoMap(ctx, "memory")
		if _, refused := errors.AsType[redis.Error](info.Err()); refused && !redis.IsAuthError(info.Err()) {
			return nil
		}
		u.Used, _ = strconv.ParseInt(info.Item("Memory", "used_memory"), 10, 64)
		u.Max, _ = strconv.ParseInt(info.Item("Memory", "maxmemory"), 10, 64)
		u.Policy = info.Item("Memory", "maxmemory_policy")
		return info.Err()
	})
}

// makeRoom fails unless the shard can take bytes more without harm to its other users.
func (c *Cache) makeRoom(ctx context.Context, s *shard, bytes int64) error {
	u, err := c.usage(ctx, s)
	switch {
	case err != nil:
		return err
	case u.Max == 0:
		return c.spend(ctx, bytes)
	case u.Used+s.writing.Load() > u.Max*FullShare/100:
		return noRoom("redis_full")
	}
	return nil
}

// ledgerKey is a hash that all replicas share: the bytes written, by the time at which they expire.
const ledgerKey = "{ledger}"

// spend books bytes against the budget. It books first and checks after, so
// that replicas which write at once cannot pass it together.
func (c *Cache) spend(ctx context.Context, bytes int64) error {
	now, step := time.Now(), max(c.TTL/16, time.Second)
	expiry := strconv.FormatInt(now.Add(c.TTL+step).Truncate(step).Unix(), 10)
	var total int64
	err := c.doKey(ctx, ledgerKey, "budget", func(ctx context.Context, key string) error {
		pipeline := c.redis.Pipeline()
		pipeline.HIncrBy(ctx, key, expiry, bytes)
		pipeline.Expire(ctx, key, max(c.TTL+step, 24*time.Hour))
		booked := pipeline.HGetAll(ctx, key)
		if _, err := pipeline.Exec(ctx); err != nil {
			return err
		}
		for field, text := range booked.Val() {
			expires, _ := strconv.ParseInt(field, 10, 64)
			amount, _ := strconv.ParseInt(text, 10, 64)
			if expires < now.Unix() {
				pipeline.HDel(ctx, key, field)
			} else {
				total += amount
			}
		}
		c.ledger.Store(total)
		if total > int64(c.Budget) {
			c.ledger.Add(-bytes)
			pipeline.HIncrBy(ctx, key, expiry, -bytes)
		}
		_, err := pipeline.Exec(ctx)
		return err
	})
	if err != nil { // the ledger's shard may be the only dead one, so count on from its last total
		if total = c.ledger.Add(bytes); total > int64(c.Budget) {
			c.ledger.Add(-bytes)
		}
	}
	if total > int64(c.Budget) {
		return noRoom("budget")
	}
	return nil
}
