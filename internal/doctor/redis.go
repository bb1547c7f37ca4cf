package doctor

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9"

	"github.com/metricache/metricache/cache"
)

// checkRedis checks the connection, the permissions, and each master's policy and headroom.
func (d *doctor) checkRedis(ctx context.Context) {
	servers, err := d.stack.Cache.Inspect(ctx)
	_, moved := redis.IsMovedError(err)
	switch {
	case redis.IsAuthError(err):
		d.fail("Redis", "the password is wrong or missing", "put user:password@ into --redis-url, percent-encoded")
	case redis.IsPermissionError(err):
		d.fail("Redis", "the user may not write our keys: "+err.Error(),
			"ACL SETUSER <user> ~"+d.config.RedisPrefix+"* +@read +@write +@connection -@dangerous +info +cluster|slots")
	case moved:
		d.fail("Redis", "it is a cluster, but --redis-url names one server", "start the URL with redis+cluster://")
	case err != nil:
		d.fail("Redis", err.Error(), "check --redis-url, and --redis-ca-file for rediss://")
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
		d.fail(s.Name, "it refuses INFO memory, so nothing is written to it",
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
		d.fail(s.Name, finding, "raise maxmemory, or use another Redis")
	default:
		d.ok(s.Name, fmt.Sprintf("policy %s; %s of headroom before writes stop, well short of any eviction", s.Policy, size(limit-s.Used)))
	}
}
