package cache

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// FullShare is the share of maxmemory, in percent, at which writing stops.
// Beyond it Redis would soon evict, or refuse, other programs' keys.
const FullShare = 80

// noRoom is the reason for a write that would crowd Redis.
type noRoom string

func (r noRoom) Error() string { return "no room in Redis: " + string(r) }

// Usage is a Redis server's account of its memory.
type Usage struct {
	Used, Max int64
	Policy    string
	Hidden    bool // it will not give one, so it may be nearly full
}

func (c *Cache) usage(ctx context.Context, s *shard) (u Usage, err error) {
	err = c.do(ctx, s, "info", func(ctx context.Context) error {
		info := s.node.(*redis.Client).InfoMap(ctx, "memory")
		if _, refused := errors.AsType[redis.Error](info.Err()); refused && !redis.IsAuthError(info.Err()) {
			// A stand-in such as miniredis has no such section, and no other users.
			u.Hidden = !strings.Contains(info.Err().Error(), "section")
			return nil
		}
		u.Used, _ = strconv.ParseInt(info.Item("Memory", "used_memory"), 10, 64)
		u.Max, _ = strconv.ParseInt(info.Item("Memory", "maxmemory"), 10, 64)
		u.Policy = info.Item("Memory", "maxmemory_policy")
		return info.Err()
	})
	return u, err
}

// defaultBudget suits a Redis that has 256 MiB and holds logins.
const defaultBudget = 64 << 20

// Allowance is what all replicas together may hold in a Redis that has no maxmemory.
func (c *Cache) Allowance() int64 { return int64(cmp.Or(c.Budget, defaultBudget)) }

// makeRoom fails unless the shard can take bytes more without harm to its other users. It reports whether it booked them in the ledger.
func (c *Cache) makeRoom(ctx context.Context, s *shard, bytes int64) (booked bool, err error) {
	u, err := c.usage(ctx, s)
	switch {
	case err != nil:
		return false, err
	case u.Hidden && c.Budget == 0:
		c.warnHidden.Do(func() {
			c.Log.Warn("nothing is written to Redis, because it refuses INFO memory; allow that, or set --redis-budget")
		})
		return false, noRoom("no_info")
	case u.Max == 0:
		return true, c.spend(ctx, bytes)
	case u.Used+s.writing.Load() > u.Max*FullShare/100:
		return false, noRoom("redis_full")
	}
	return false, nil
}

// ledgerKey is a hash that all replicas share: the bytes written, by the time at which they expire.
const ledgerKey = "{ledger}"

// ledgerField is where the ledger counts what expires after so long.
func (c *Cache) ledgerField(left time.Duration) string {
	step := max(c.TTL/16, time.Second)
	return strconv.FormatInt(time.Now().Add(left+step).Truncate(step).Unix(), 10)
}

// refund takes overwritten entries out of the ledger: their bytes, by ledgerField.
func (c *Cache) refund(ctx context.Context, overwritten map[string]int64) error {
	return c.doKey(ctx, ledgerKey, "budget", func(ctx context.Context, key string) error {
		pipeline := c.redis.Pipeline()
		for field, bytes := range overwritten {
			pipeline.HIncrBy(ctx, key, field, -bytes)
		}
		_, err := pipeline.Exec(ctx)
		return err
	})
}

// spend books bytes against the budget. It books first and checks after, so
// that replicas which write at once cannot pass it together.
func (c *Cache) spend(ctx context.Context, bytes int64) error {
	now, expiry := time.Now(), c.ledgerField(c.TTL)
	var total int64
	err := c.doKey(ctx, ledgerKey, "budget", func(ctx context.Context, key string) error {
		pipeline := c.redis.Pipeline()
		pipeline.HIncrBy(ctx, key, expiry, bytes)
		pipeline.Expire(ctx, key, max(2*c.TTL, 24*time.Hour))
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
				total += max(amount, 0)
			}
		}
		c.ledger.Store(total)
		if total > c.Allowance() {
			c.ledger.Add(-bytes)
			pipeline.HIncrBy(ctx, key, expiry, -bytes)
		}
		_, err := pipeline.Exec(ctx)
		return err
	})
	if err != nil { // the ledger's shard may be the only dead one, so count on from its last total
		if total = c.ledger.Add(bytes); total > c.Allowance() {
			c.ledger.Add(-bytes)
		}
	}
	if total > c.Allowance() {
		return noRoom("budget")
	}
	return nil
}
