package cache

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// FullShare is the share of maxmemory, in percent, at which writing stops.
	// Beyond it Redis would soon evict, or refuse, other programs' keys.
	FullShare = 80
	// defaultBudget suits a Redis that has 256 MiB and holds logins.
	defaultBudget = 64 << 20
	// ledgerKey is a hash that all replicas share: the bytes written, by the time at which they expire.
	ledgerKey = "{ledger}"
)

// room keeps our writes from harming Redis's other users.
type room struct {
	redis  *remote
	budget int // zero for the default
	ttl    time.Duration
	log    *slog.Logger

	booked     atomic.Int64 // the ledger's last known total
	refusedAt  atomic.Int64 // when the budget last refused a write, in Unix seconds
	warnHidden sync.Once
	// These two call for a sweep.
	written  atomic.Bool
	pressure atomic.Pointer[noRoom]
}

// noRoom is the reason for a write that would crowd Redis.
type noRoom string

const (
	overBudget noRoom = "budget"
	redisFull  noRoom = "redis_full"
)

func (r noRoom) Error() string { return "no room in Redis: " + string(r) }

// Usage is a Redis server's account of its memory.
type Usage struct {
	Used, Max int64
	Policy    string
	Hidden    bool // it will not give one, so it may be nearly full
}

func (r *room) usage(ctx context.Context, s *shard) (Usage, error) {
	var u Usage
	err := r.redis.do(ctx, s, "info", func(ctx context.Context) error {
		info := s.node.(*redis.Client).InfoMap(ctx, "memory")
		_, refused := errors.AsType[redis.Error](info.Err())
		if refused && !redis.IsAuthError(info.Err()) {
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

// Allowance is what all replicas together may hold in a Redis that has no maxmemory.
func (c *Cache) Allowance() int64 { return c.room.allowance() }

// OverBudget reports whether writes were dropped in the last minute because that was used up.
func (c *Cache) OverBudget() bool {
	return time.Since(time.Unix(c.room.refusedAt.Load(), 0)) < time.Minute
}

func (r *room) allowance() int64 { return int64(cmp.Or(r.budget, defaultBudget)) }

// take fails unless the shard has room for so many bytes. It reports whether it booked them in the ledger.
func (r *room) take(ctx context.Context, s *shard, bytes int64) (booked bool, err error) {
	r.written.Store(true)
	u, err := r.usage(ctx, s)
	switch {
	case err != nil:
		return false, err
	case u.Hidden && r.budget == 0:
		r.warnHidden.Do(func() {
			r.log.Warn("nothing is written to Redis, because it refuses INFO memory; allow that, or set --redis-budget")
		})
		return false, noRoom("no_info")
	case u.Max == 0:
		return true, r.book(ctx, bytes)
	case u.Used+s.writing.Load() > u.Max*FullShare/100:
		r.pressure.Store(new(redisFull))
		return false, redisFull
	}
	return false, nil
}

// ledgerField is where the ledger counts what expires after so long.
func (r *room) ledgerField(left time.Duration) string {
	step := max(r.ttl/16, time.Second)
	return strconv.FormatInt(time.Now().Add(left+step).Truncate(step).Unix(), 10)
}

// book counts bytes against the budget.
func (r *room) book(ctx context.Context, bytes int64) error {
	total, err := r.bookInLedger(ctx, bytes)
	if err == nil {
		r.booked.Store(total)
	} else { // the ledger's shard may be the only dead one, so count on from its last total
		total = r.booked.Add(bytes)
	}
	if total > r.allowance()*3/4 { // early, so that the sweep is done before a write is refused
		r.pressure.Store(new(overBudget))
	}
	if total > r.allowance() {
		r.booked.Add(-bytes)
		r.refusedAt.Store(time.Now().Unix())
		return overBudget
	}
	return nil
}

// bookInLedger returns the total with bytes, and takes them out again if that is too much.
// It books first and checks after, so that replicas which write at once cannot pass the budget together.
func (r *room) bookInLedger(ctx context.Context, bytes int64) (int64, error) {
	expiry := r.ledgerField(r.ttl)
	var total int64
	err := r.redis.doKey(ctx, ledgerKey, "budget", func(ctx context.Context, key string) error {
		pipeline := r.redis.client.Pipeline()
		pipeline.HIncrBy(ctx, key, expiry, bytes)
		pipeline.Expire(ctx, key, r.ledgerLife())
		ledger := pipeline.HGetAll(ctx, key)
		if _, err := pipeline.Exec(ctx); err != nil {
			return err
		}
		for field, text := range ledger.Val() {
			expires, _ := strconv.ParseInt(field, 10, 64)
			amount, _ := strconv.ParseInt(text, 10, 64)
			if expires < time.Now().Unix() {
				pipeline.HDel(ctx, key, field)
			} else {
				total += max(amount, 0)
			}
		}
		if total > r.allowance() {
			pipeline.HIncrBy(ctx, key, expiry, -bytes)
		}
		_, err := pipeline.Exec(ctx)
		return err
	})
	return total, err
}

// refundOverwritten takes entries that were written over out of the ledger. sizes is by the time that each had left.
// If it fails, they count until they would have expired.
func (r *room) refundOverwritten(ctx context.Context, sizes map[*redis.DurationCmd]int64) {
	refunds := map[string]int64{}
	for left, size := range sizes {
		if left.Val() > 0 {
			refunds[r.ledgerField(left.Val())] -= size
		}
	}
	if len(refunds) > 0 {
		_ = r.correctLedger(ctx, refunds)
	}
}

// readLedger returns the bytes in each of the ledger's fields.
func (r *room) readLedger(ctx context.Context) (map[string]int64, error) {
	ledger := map[string]int64{}
	err := r.redis.doKey(ctx, ledgerKey, "budget", func(ctx context.Context, key string) error {
		fields, err := r.redis.client.HGetAll(ctx, key).Result()
		for field, text := range fields {
			ledger[field], _ = strconv.ParseInt(text, 10, 64)
		}
		return err
	})
	return ledger, err
}

// correctLedger adds bytes to fields. One that would fall below zero is dropped, or it would hide later writes.
func (r *room) correctLedger(ctx context.Context, corrections map[string]int64) error {
	return r.redis.doKey(ctx, ledgerKey, "budget", func(ctx context.Context, key string) error {
		pipeline := r.redis.client.Pipeline()
		sums := map[string]*redis.IntCmd{}
		for field, bytes := range corrections {
			sums[field] = pipeline.HIncrBy(ctx, key, field, bytes)
			r.booked.Add(bytes)
		}
		pipeline.Expire(ctx, key, r.ledgerLife())
		if _, err := pipeline.Exec(ctx); err != nil {
			return err
		}
		for field, sum := range sums {
			if sum.Val() <= 0 {
				pipeline.HDel(ctx, key, field)
			}
		}
		_, err := pipeline.Exec(ctx)
		return err
	})
}

func (r *room) ledgerLife() time.Duration { return max(2*r.ttl, 24*time.Hour) }
