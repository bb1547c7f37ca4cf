package cache

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/internal/flow"
)

const (
	sweepPoll = 250 * time.Millisecond
	// After writes, a sweep follows within calmRest. It rests for many times its own length, so Redis hardly notices.
	calmRest  = 30 * time.Second
	calmShare = 200
	// When room is short, it rests only briefly, unless the last found nothing to remove.
	pressedRest  = time.Second
	pressedShare = 2
	// mostEditions bounds a sweep's memory. Further ones wait for the next.
	mostEditions = 100_000
)

// Edition names keys that are superseded together: by a later edition of the same series.
type Edition struct{ Series, Version string }

// EditionOf returns a key's, or false for a key that is never swept.
type EditionOf func(key string) (Edition, bool)

// editionSize is what Redis holds of an edition. The one that was written last has most time left.
type editionSize struct {
	bytes int64
	left  time.Duration
}

// Sweep removes superseded entries from Redis until ctx ends. If room is still short, the oldest go too.
func (c *Cache) Sweep(ctx context.Context, editionOf EditionOf) {
	ended := time.Now()
	var took time.Duration
	var inVain bool
	for ; ctx.Err() == nil && !c.redis.absent(); flow.Sleep(ctx, sweepPoll) {
		rested := time.Since(ended)
		pressed := c.room.pressure.Load() != nil && !inVain && rested > max(pressedRest, pressedShare*took)
		routine := c.room.written.Load() && rested > max(calmRest, calmShare*took)
		if !pressed && !routine {
			continue
		}
		began := time.Now()
		var err error
		inVain, err = c.sweep(ctx, editionOf)
		if err != nil && ctx.Err() == nil {
			c.options.Log.Debug("Redis was not swept", "error", err)
		}
		ended = time.Now()
		took = ended.Sub(began)
	}
}

// sweep reports whether it was in vain: Redis is full of others' keys, and has none of ours to remove.
func (c *Cache) sweep(ctx context.Context, editionOf EditionOf) (inVain bool, err error) {
	c.room.written.Store(false)
	pressure := c.room.pressure.Load()
	defer c.room.pressure.Store(nil) // what was noted meanwhile is about the Redis of before
	release, taken, err := c.Leases().TryTake(ctx, walkLease)
	if !taken {
		return false, err
	}
	defer release()
	sizes, err := c.measureEditions(ctx, editionOf)
	if err != nil {
		return false, err
	}
	if len(sizes) == 0 && pressure != nil && *pressure == redisFull {
		return true, nil
	}
	doomed := c.chooseEditions(sizes, pressure)
	removed, err := c.remove(ctx, func(h held) bool {
		edition, swept := editionOf(h.key)
		return swept && doomed[edition]
	})
	c.counts.swept.Add(float64(removed))
	return false, err
}

// Editions lists those that Redis has. It walks through all keys.
func (c *Cache) Editions(ctx context.Context, editionOf EditionOf) ([]Edition, error) {
	if c.redis.absent() {
		return nil, nil
	}
	sizes, err := c.measureEditions(ctx, editionOf)
	return slices.Collect(maps.Keys(sizes)), err
}

func (c *Cache) measureEditions(ctx context.Context, editionOf EditionOf) (map[Edition]editionSize, error) {
	sizes := map[Edition]editionSize{}
	_, err := c.walk(ctx, func(h held) bool {
		edition, swept := editionOf(h.key)
		size, known := sizes[edition]
		if swept && (known || len(sizes) < mostEditions) {
			edition = Edition{strings.Clone(edition.Series), strings.Clone(edition.Version)}
			sizes[edition] = editionSize{bytes: size.bytes + h.bytes, left: max(size.left, h.left)}
		}
		return false
	})
	return sizes, err
}

// chooseEditions returns those to remove. pressure is why room is short, or nil.
func (c *Cache) chooseEditions(sizes map[Edition]editionSize, pressure *noRoom) map[Edition]bool {
	newestFirst := slices.SortedFunc(maps.Keys(sizes), func(a, b Edition) int { return cmp.Compare(sizes[b].left, sizes[a].left) })
	var room int64
	for _, size := range sizes {
		room += size.bytes
	}
	switch {
	case pressure == nil:
	case *pressure == overBudget:
		room = c.room.allowance() * 5 / 8
	default:
		room = room * 3 / 4
	}
	doomed := map[Edition]bool{}
	seen := map[string]bool{}
	for _, edition := range newestFirst {
		superseded := seen[edition.Series]
		seen[edition.Series] = true
		if !superseded {
			room -= sizes[edition].bytes
		}
		doomed[edition] = superseded || room < 0
	}
	return doomed
}
