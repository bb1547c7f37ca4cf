package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9"

	"github.com/metricache/metricache/cache"
)

// checkRedis checks the connection, the permissions, and each master's policy and headroom.
func (d *doctor) checkRedis(ctx context.Context) {
	servers, err := d.stack.Cache.Inspect(ctx)
	_, moved := redis.IsMovedError(err)
	_, refused := errors.AsType[redis.Error](err)
	switch {
	case redis.IsAuthError(err):
		d.failWith(notShared, "Redis", "the password is wrong or missing", nil, "put user:password@ into --redis-url")
	case redis.IsPermissionError(err):
		d.failWith(notShared, "Redis", "it takes no writes, because the user may not write our keys", err,
			"ACL SETUSER <user> ~"+d.config.RedisPrefix+"* +@read +@write +@connection -@dangerous +info +cluster|slots")
	case moved:
		d.failWith(notShared, "Redis", "it is a cluster, but --redis-url names one server", nil, "start the URL with redis+cluster://")
	case redis.IsReadOnlyError(err):
		d.failWith(notShared, "Redis", "it takes no writes, because it is a read-only replica", nil, "point --redis-url at the master")
	case redis.IsOOMError(err): // checkHeadroom says how full it is
	case refused:
		d.failWith(notShared, "Redis", "it takes no writes", err, "Redis's own log says why; look at its disk and at min-replicas-to-write")
	case err != nil:
		d.failWith(notShared, "Redis", "it is unreachable", err, "see that it runs, and check --redis-url, and --redis-ca-file for rediss://")
	case len(servers) == 0:
		d.ok("Redis", "none; the cache is this process's memory")
	}
	for _, server := range servers {
		d.checkHeadroom(server)
	}
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func (d *doctor) checkHeadroom(s cache.Server) {
	limit := s.Max * cache.FullShare / 100
	switch {
	case s.Hidden && d.config.RedisBudget == 0:
		d.failWith(notShared, s.Name, "it refuses INFO memory, so nothing is written to it", nil,
			"ACL SETUSER <user> +info, or set --redis-budget to what it can spare")
	case s.Used == 0:
		d.warn(s.Name, "it refuses INFO memory, so only --redis-budget protects its other keys", "ACL SETUSER <user> +info")
	case s.Max == 0:
		finding := fmt.Sprintf("it has no maxmemory and uses %s; all replicas together add at most %s",
			size(s.Used), size(d.stack.Cache.Allowance()))
		d.warn(s.Name, finding,
			"make sure that its container has that much room, or CONFIG SET maxmemory to about three quarters of the container")
	case s.Used >= limit:
		finding := fmt.Sprintf("it has no headroom: %s of its maxmemory of %s are used, so nothing is written", size(s.Used), size(s.Max))
		d.failWith(notShared, s.Name, finding, nil, "raise maxmemory, or use another Redis")
	default:
		d.ok(s.Name, fmt.Sprintf("policy %s; %s of headroom before writes stop, well short of any eviction", s.Policy, size(limit-s.Used)))
	}
}
