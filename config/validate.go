package config

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
)

// problems collects what is wrong, so that one start names it all.
type problems []error

func (p *problems) unless(ok bool, format string, args ...any) {
	if !ok {
		*p = append(*p, fmt.Errorf(format, args...))
	}
}

// CheckServing returns what keeps a server from starting, with the flags to set.
// Passing through needs nothing but the upstream: it is the kill switch.
func (c *Config) CheckServing() error {
	var p problems
	p.unless(c.UpstreamURL == "" || isHTTP(c.UpstreamURL), "--upstream-url must be an http:// or https:// URL")
	if c.PassThrough() {
		return errors.Join(p...)
	}
	if c.Auth == "jwt" {
		p.unless(isHTTP(c.JWTIssuer), "--auth jwt needs --jwt-issuer, the URL of the tokens' issuer")
		p.unless(c.JWTAudience != "", "--auth jwt needs --jwt-audience")
		p.unless(c.IdentityURL != "", "--auth jwt needs --identity-url: the visible-persons service, or none if a tenant's users may all see each other")
	}
	p.unless(c.IdentityURL == "" || c.IdentityURL == NoIdentity || isHTTP(c.IdentityURL), "--identity-url must be an http:// or https:// URL, or none")
	return errors.Join(append(p, c.CheckComputing())...)
}

// CheckComputing returns what keeps results from being computed and cached.
func (c *Config) CheckComputing() error {
	var p problems
	p.unless(len(c.Catalog) > 0, "--catalog is required")
	p.unless(c.ClickhouseURL != "", "--clickhouse-url is required")
	p.unless(c.Compute != "upstream" || c.UpstreamURL != "", "--compute upstream needs --upstream-url")
	p.unless(c.TTL == 0 || c.TTL >= time.Millisecond, "--ttl must be 0 or at least 1ms")
	p.unless(c.MaxStaleness >= 0, "--max-staleness must not be negative")
	p.unless(c.MaxWaiting >= 0, "--max-waiting must not be negative")
	p.unless(c.VerifyShare >= 0 && c.VerifyShare <= 1, "--verify-share must be from 0 to 1")
	p.unless(c.Memory == 0 || c.Memory >= 1<<10, "--memory needs a unit, as in 128MiB")
	p.unless(c.RedisURL != "memory" || c.Memory > 0, "--redis-url memory needs a --memory above 0")
	p.unless((len(c.Maintain) > 0) == (len(c.MaintainTenant) > 0), "--maintain and --maintain-tenant need each other")
	p.unless(len(c.Maintain) == 0 || !c.UpstreamComputes() && c.Memory > 0, "--maintain needs --compute warehouse and a --memory above 0")
	p.unless(c.HoldDatabase == "" || !c.UpstreamComputes(), "--hold-database needs --compute warehouse")
	for _, limit := range []struct {
		flag  string
		value int
	}{
		{"redis-timeout", int(c.RedisTimeout)}, {"redis-max-keys", c.RedisMaxKeys}, {"redis-chunk-keys", c.RedisChunkKeys},
		{"redis-read-bytes", int(c.RedisReadBytes)}, {"redis-entry-bytes", int(c.RedisEntryBytes)},
		{"redis-pipeline-bytes", int(c.RedisPipelineBytes)}, {"redis-writers", c.RedisWriters},
		{"hold-max-lag", int(c.HoldMaxLag)}, {"hold-idle", int(c.HoldIdle)}, {"max-holds", c.MaxHolds},
		{"max-requests", c.MaxRequests}, {"max-queries", c.MaxQueries}, {"query-timeout", int(c.QueryTimeout)},
		{"query-memory", int(c.QueryMemory)}, {"max-upstream-bytes", int(c.MaxUpstreamBytes)}, {"read-timeout", int(c.ReadTimeout)},
	} {
		p.unless(limit.value > 0, "--%s must be above 0", limit.flag)
	}
	return errors.Join(append(p, c.CheckPrefix())...)
}

// CheckPrefix refuses a prefix that could match other programs' keys or pin ours to one shard.
func (c *Config) CheckPrefix() error {
	if c.RedisPrefix == "" || strings.ContainsAny(c.RedisPrefix, "{}") {
		return errors.New("--redis-prefix must not be empty or hold braces")
	}
	return nil
}

func isHTTP(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}
