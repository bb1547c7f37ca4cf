package config

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// outsideError is a fault in a setting that comes from another system, as those in Insight's Secrets do.
type outsideError struct{ error }

// Outside marks an error as being about such a setting.
func Outside(err error) error { return outsideError{err} }

// AllOutside reports whether err is about nothing but such settings. An operator's own mistake is not.
func AllOutside(err error) bool {
	if _, outside := err.(outsideError); outside { //nolint:errorlint // each of joined errors must be one
		return true
	}
	joined, isJoined := err.(interface{ Unwrap() []error })
	return isJoined && !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !AllOutside(err) })
}

// problems collects what is wrong, so that one start names it all.
type problems []error

func (p *problems) unless(ok bool, format string, args ...any) {
	if !ok {
		*p = append(*p, fmt.Errorf(format, args...))
	}
}

// outsideUnless is unless for a setting that comes from another system.
func (p *problems) outsideUnless(ok bool, message string) {
	if !ok {
		*p = append(*p, Outside(errors.New(message)))
	}
}

// CheckUpstream returns what keeps requests from passing through. That needs nothing but the upstream's address.
func (c *Config) CheckUpstream() error {
	if c.UpstreamURL != "" && !isHTTP(c.UpstreamURL) {
		return errors.New("--upstream-url must be an http:// or https:// URL")
	}
	return nil
}

var originForm = regexp.MustCompile(`^(\*|https?://(\*\.)?[\w.:\[\]-]+)$`)

// CheckServing returns what keeps a server from answering as it is set to, with the flags to set.
func (c *Config) CheckServing() error {
	if c.PassThrough() {
		return c.CheckUpstream()
	}
	var p problems
	if c.Auth == "jwt" {
		p.outsideUnless(isHTTP(c.JWTIssuer), "--auth jwt needs --jwt-issuer, the URL of the tokens' issuer")
		p.unless(c.JWTAudience != "", "--auth jwt needs --jwt-audience")
		p.outsideUnless(c.IdentityURL != "",
			"--auth jwt needs --identity-url: the visible-persons service, or none if a tenant's users may all see each other")
	}
	p.outsideUnless(!c.ChecksVisibility() || isHTTP(c.IdentityURL), "--identity-url must be an http:// or https:// URL, or none")
	p.unless(len(c.CORSOrigin) == 0 || c.UpstreamURL == "", "--cors-origin cannot go with --upstream-url, whose own CORS headers are passed on")
	for _, origin := range c.CORSOrigin {
		p.unless(originForm.MatchString(origin), "--cors-origin %q must be a scheme and a host with no path, as in https://charts.example, or *", origin)
	}
	return errors.Join(append(p, c.CheckUpstream(), c.CheckComputing())...)
}

// CheckComputing returns what keeps results from being computed and cached.
func (c *Config) CheckComputing() error {
	var p problems
	p.outsideUnless(c.ClickhouseURL != "", "--clickhouse-url is required")
	p.unless(len(c.Catalog) > 0 || c.UpstreamURL != "", "--catalog is required without --upstream-url")
	p.unless(c.Compute != "upstream" || c.UpstreamURL != "", "--compute upstream needs --upstream-url")
	p.unless(c.UpstreamLogComment != "", "--upstream-log-comment must not be empty")
	p.unless(c.TTL == 0 || c.TTL >= time.Millisecond, "--ttl must be 0 or at least 1ms")
	p.unless(c.MaxStaleness >= 0, "--max-staleness must not be negative")
	p.unless(c.MaxWaiting >= 0, "--max-waiting must not be negative")
	p.unless(c.VerifyShare >= 0 && c.VerifyShare <= 1, "--verify-share must be from 0 to 1")
	p.unless(c.Memory == 0 || c.Memory >= 1<<10, "--memory needs a unit, as in 128MiB")
	p.unless(c.RedisURL != "memory" || c.Memory > 0, "--redis-url memory needs a --memory above 0")
	p.unless(c.HoldDatabase == "" || !c.UpstreamComputes(), "--hold-database needs --compute warehouse")
	c.checkMaintenance(&p)
	c.checkLimits(&p)
	return errors.Join(append(p, c.CheckPrefix())...)
}

func (c *Config) checkMaintenance(p *problems) {
	maintains := len(c.Maintain) > 0
	mayLackTenants := maintains && c.UpstreamURL == "" // that is up to the catalog
	p.unless(maintains == (len(c.MaintainTenant) > 0) || mayLackTenants, "--maintain and --maintain-tenant need each other")
	p.unless(!maintains || c.Memory > 0, "--maintain needs a --memory above 0")
	canBuild := !c.UpstreamComputes() || c.HasCredential() || c.Auth == "header"
	p.unless(!maintains || canBuild, "--maintain needs --service-token-url and --service-key-file, or --compute warehouse")
}

func (c *Config) checkLimits(p *problems) {
	for _, limit := range []struct {
		flag  string
		value int
	}{
		{"epoch-patience", int(c.EpochPatience)},
		{"redis-timeout", int(c.RedisTimeout)},
		{"redis-max-keys", c.RedisMaxKeys},
		{"redis-chunk-keys", c.RedisChunkKeys},
		{"redis-read-bytes", int(c.RedisReadBytes)},
		{"redis-entry-bytes", int(c.RedisEntryBytes)},
		{"redis-pipeline-bytes", int(c.RedisPipelineBytes)},
		{"redis-writers", c.RedisWriters},
		{"hold-max-lag", int(c.HoldMaxLag)},
		{"hold-idle", int(c.HoldIdle)},
		{"max-holds", c.MaxHolds},
		{"max-requests", c.MaxRequests},
		{"max-queries", c.WarehouseQueries()},
		{"query-timeout", int(c.QueryTimeout)},
		{"query-memory", int(c.QueryMemory)},
		{"max-upstream-bytes", int(c.MaxUpstreamBytes)},
		{"read-timeout", int(c.ReadTimeout)},
	} {
		p.unless(limit.value > 0, "--%s must be above 0", limit.flag)
	}
}

// CheckCredential returns what a service credential lacks.
func (c *Config) CheckCredential() error {
	var p problems
	p.unless(isHTTP(c.ServiceTokenURL), "--service-token-url must be an http:// or https:// URL")
	p.unless(c.ServiceKeyFile != "", "--service-token-url needs --service-key-file")
	p.unless(c.ServiceName != "", "--service-name must not be empty")
	return errors.Join(p...)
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
