package cache

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// walkLease keeps two replicas from correcting the ledger for the same keys.
const walkLease = "{walk}"

// held is one of our keys in Redis.
type held struct {
	key   string // without the prefix
	bytes int64  // as the ledger counts it
	left  time.Duration
}

// footprint is about what Redis spends on a value. Its allocator rounds up by as much as a quarter.
func footprint(key string, valueBytes int) int64 {
	return int64((len(key)+valueBytes)*5/4 + entryOverhead)
}

var patternEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// walk shows each of our keys to visit, deletes those for which that returns true, and counts those.
func (c *Cache) walk(ctx context.Context, visit func(held) (remove bool)) (int, error) {
	shards, err := c.redis.masters(ctx)
	if err != nil {
		return 0, err
	}
	removed := 0
	for _, s := range shards {
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			var keys []string
			keys, cursor, err = s.node.Scan(ctx, cursor, patternEscaper.Replace(c.options.Prefix)+"*", 500).Result()
			if err != nil {
				return removed, fmt.Errorf("list keys: %w", err)
			}
			count, err := c.visitKeys(ctx, s, keys, visit)
			removed += count
			if err != nil {
				return removed, fmt.Errorf("delete keys: %w", err)
			}
		}
	}
	return removed, nil
}

func (c *Cache) visitKeys(ctx context.Context, s *shard, keys []string, visit func(held) bool) (int, error) {
	pipeline := s.node.Pipeline()
	lefts := make([]*redis.DurationCmd, len(keys))
	lengths := make([]*redis.IntCmd, len(keys))
	for i, key := range keys {
		lefts[i] = pipeline.PTTL(ctx, key)
		lengths[i] = pipeline.StrLen(ctx, key)
	}
	if _, err := pipeline.Exec(ctx); err != nil && !redis.HasErrorPrefix(err, "WRONGTYPE") { // a hash or a set has no length
		return 0, err
	}
	for i, key := range keys {
		name := strings.TrimPrefix(key, c.options.Prefix)
		bookkeeping := name == signalsKey || name == ledgerKey || name == walkLease
		if !bookkeeping && visit(held{key: name, bytes: footprint(key, int(lengths[i].Val())), left: lefts[i].Val()}) {
			pipeline.Unlink(ctx, key)
		}
	}
	done, err := pipeline.Exec(ctx)
	return len(done), err
}

// remove is walk, and then has the ledger say what is left. What is booked meanwhile stays booked.
func (c *Cache) remove(ctx context.Context, doomed func(held) bool) (int, error) {
	corrections, ledgerErr := c.room.readLedger(ctx)
	for field := range corrections {
		corrections[field] *= -1
	}
	hasLedger := len(corrections) > 0
	removed, err := c.walk(ctx, func(h held) bool {
		if doomed(h) {
			return true
		}
		if hasLedger && h.left > 0 {
			corrections[c.room.ledgerField(h.left)] += h.bytes
		}
		return false
	})
	if err != nil || !hasLedger {
		return removed, errors.Join(err, ledgerErr)
	}
	return removed, c.room.correctLedger(ctx, corrections)
}
