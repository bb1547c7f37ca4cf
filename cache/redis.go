package cache

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/metricache/metricache/internal/flow"
)

// remote runs bounded commands on Redis.
type remote struct {
	client   redis.UniversalClient // nil if the cache is MemoryOnly
	prefix   string
	timeout  time.Duration
	breakers *flow.Breakers
	counts   counts

	mu     sync.Mutex
	shards map[string]*shard
}

// shard is one Redis master. Each has its own breaker, so a dead one loses only its own keys.
type shard struct {
	// slowSince is when its answers began to be slow, or nil.
	slowSince atomic.Pointer[time.Time]

	node    redis.Cmdable
	breaker *flow.Breaker
	writing atomic.Int64 // bytes on their way to it
}

func newRemote(o Options, counts counts) (*remote, error) {
	r := &remote{prefix: o.Prefix, timeout: o.Timeout, breakers: o.Breakers, counts: counts, shards: map[string]*shard{}}
	if o.URL == MemoryOnly {
		return r, nil
	}
	var err error
	r.client, err = connect(o)
	return r, err
}

func (r *remote) absent() bool { return r.client == nil }

func (r *remote) close() error {
	if r.absent() {
		return nil
	}
	return r.client.Close()
}

func (r *remote) shard(name string, node redis.Cmdable) *shard {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.shards[name]; known == nil {
		r.shards[name] = &shard{node: node, breaker: r.breakers.For(name)}
	} else if known.node != node { // the cluster dropped the node and found it again
		r.shards[name] = &shard{node: node, breaker: known.breaker}
	}
	return r.shards[name]
}

// whole is the only server, or the cluster as far as finding its shards goes.
func (r *remote) whole() *shard { return r.shard("redis", r.client) }

func (r *remote) master(node *redis.Client) *shard {
	return r.shard("redis "+node.Options().Addr, node)
}

func (r *remote) masters(ctx context.Context) ([]*shard, error) {
	cluster, clustered := r.client.(*redis.ClusterClient)
	if !clustered {
		return []*shard{r.whole()}, nil
	}
	var mu sync.Mutex
	var shards []*shard
	err := cluster.ForEachMaster(ctx, func(_ context.Context, node *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		shards = append(shards, r.master(node))
		return nil
	})
	return shards, err
}

// byShard groups the indexes of so many keys by their shard. It also returns how many it could not place.
func (r *remote) byShard(ctx context.Context, count int, key func(int) string) (_ map[*shard][]int, unplaced int) {
	groups := map[*shard][]int{}
	whole := r.whole()
	cluster, clustered := r.client.(*redis.ClusterClient)
	if !clustered {
		for i := range count {
			groups[whole] = append(groups[whole], i)
		}
		return groups, 0
	}
	placed := 0
	_ = r.do(ctx, whole, "route", func(ctx context.Context) error {
		for ; placed < count; placed++ {
			node, err := cluster.MasterForKey(ctx, r.prefix+key(placed))
			if err != nil {
				return err
			}
			s := r.master(node)
			groups[s] = append(groups[s], placed)
		}
		return nil
	})
	return groups, count - placed
}

var errNoShard = errors.New("the Redis cluster does not say which shard holds the key")

// doKey is do on the shard that holds one key. It gives command the prefixed key.
func (r *remote) doKey(ctx context.Context, key, operation string, command func(context.Context, string) error) error {
	groups, _ := r.byShard(ctx, 1, func(int) string { return key })
	for s := range groups {
		return r.do(ctx, s, operation, func(ctx context.Context) error { return command(ctx, r.prefix+key) })
	}
	return errNoShard
}

// errSlow is a failure for the breaker alone. A miss makes several calls in a row, so slow ones cost it more than they save.
var errSlow = errors.New("it answers too slowly")

// keepsBeingSlow takes in an answer, and reports whether all have taken longer than limit for a
// second. A busy moment of our own delays many calls at once, and says nothing of Redis.
func (s *shard) keepsBeingSlow(askedAt time.Time, limit time.Duration) bool {
	now := time.Now()
	if now.Sub(askedAt) <= limit {
		s.slowSince.Store(nil)
		return false
	}
	s.slowSince.CompareAndSwap(nil, &now)
	since := s.slowSince.Load()
	return since != nil && now.Sub(*since) > time.Second
}

// do runs one command or pipeline within the timeout, unless the shard's breaker is open.
func (r *remote) do(ctx context.Context, s *shard, operation string, command func(context.Context) error) error {
	var refusal error
	err := s.breaker.Do(func() error {
		// A caller's own deadline says nothing of Redis, and must not trip the breaker.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.timeout)
		defer cancel()
		began := time.Now()
		err := command(ctx)
		r.counts.durations.WithLabelValues(operation).Observe(time.Since(began).Seconds())
		if err != nil && !errors.Is(err, redis.Nil) {
			r.counts.failures.WithLabelValues(operation).Inc()
		}
		if errors.Is(err, redis.Nil) || redis.IsOOMError(err) || redis.IsPermissionError(err) {
			refusal = err // an answer, so the server is well
			err = nil
		}
		if err == nil && operation != "write" && s.keepsBeingSlow(began, r.timeout/3) {
			return errSlow
		}
		return err
	})
	if errors.Is(err, errSlow) {
		return refusal
	}
	return errors.Join(err, refusal)
}

// chunks cuts items into runs within both limits. An item above maxBytes is a run of its own.
func chunks(items []int, maxItems, maxBytes int, size func(item int) int) [][]int {
	var runs [][]int
	var start, bytes int
	for i, item := range items {
		full := i-start == maxItems || bytes+size(item) > maxBytes
		if full && i > start {
			runs = append(runs, items[start:i])
			start = i
			bytes = 0
		}
		bytes += size(item)
	}
	if start < len(items) {
		runs = append(runs, items[start:])
	}
	return runs
}
