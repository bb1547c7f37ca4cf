package cache

import (
	"context"
	"time"

	"github.com/metricache/metricache/internal/flow"
)

const (
	// leaseTTL is the longest that a dead holder keeps others waiting.
	leaseTTL  = 1500 * time.Millisecond
	leasePoll = 25 * time.Millisecond
)

// Leases keeps each piece of work to one replica.
type Leases struct{ redis *remote }

// Take returns when this replica holds the lease, when the one that held it has
// let go or died, or when Redis cannot tell. The caller should then look for the
// result once more, and must call release.
func (l Leases) Take(ctx context.Context, key string) (release func()) {
	if l.redis.absent() {
		return func() {}
	}
	release, taken, err := l.TryTake(ctx, key)
	if !taken && err == nil {
		l.waitUntilFree(ctx, key)
	}
	return release
}

// TryTake takes the lease if nobody has it. release does nothing otherwise.
func (l Leases) TryTake(ctx context.Context, key string) (release func(), taken bool, err error) {
	err = l.redis.doKey(ctx, key, "lease", func(ctx context.Context, key string) (err error) {
		taken, err = l.redis.client.SetNX(ctx, key, 1, leaseTTL).Result()
		return err
	})
	if !taken {
		return func() {}, false, err
	}
	held, release := context.WithCancel(context.Background())
	go l.renew(held, key)
	return release, true, nil
}

func (l Leases) waitUntilFree(ctx context.Context, key string) {
	for pause := time.Millisecond; ctx.Err() == nil; pause = min(2*pause, leasePoll) {
		flow.Sleep(ctx, pause)
		var holders int64
		err := l.redis.doKey(ctx, key, "lease", func(ctx context.Context, key string) (err error) {
			holders, err = l.redis.client.Exists(ctx, key).Result()
			return err
		})
		if err != nil || holders == 0 {
			return
		}
	}
}

// renew keeps a lease until ctx ends. A lost lease only costs duplicate work, so errors are left to the counters.
func (l Leases) renew(ctx context.Context, key string) {
	for {
		select {
		case <-time.After(leaseTTL / 3):
			_ = l.redis.doKey(ctx, key, "lease", func(ctx context.Context, key string) error {
				return l.redis.client.PExpire(ctx, key, leaseTTL).Err()
			})
		case <-ctx.Done():
			_ = l.redis.doKey(ctx, key, "lease", func(ctx context.Context, key string) error {
				return l.redis.client.Del(ctx, key).Err()
			})
			return
		}
	}
}
