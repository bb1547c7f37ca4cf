// Package config turns flags, the environment and a YAML file, in that order
// of precedence, into one validated value.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/dustin/go-humanize"
)

// Config holds every setting of the server. The other commands take the same ones.
type Config struct {
	File        string   `name:"config" placeholder:"FILE" help:"A YAML file with any of these flags as its keys."`
	Listen      string   `default:":8080" help:"The address of the API."`
	AdminListen string   `default:"127.0.0.1:9090" help:"The address of /healthz, /readyz, /metrics and the status page."`
	Catalog     []string `sep:"none" placeholder:"FILE" help:"A catalog of sources and metrics. Repeatable. It is optional beside an upstream."`
	LogLevel    string   `default:"info" enum:"debug,info,warn,error" help:"debug, info, warn or error. debug logs every request."`

	SlowRequest time.Duration `default:"1s" help:"A request that takes longer is logged, with its metrics, its stages and why it missed."`
	CORSOrigin  []string      `name:"cors-origin" placeholder:"ORIGIN" help:"An origin whose browser pages may call the API, such as https://charts.example. Repeatable."`

	ClickhouseURL      string `group:"ClickHouse" placeholder:"URL" help:"clickhouse://, http:// or https://, with the database as its path."`
	ClickhouseUser     string `group:"ClickHouse" help:"Overrides the URL's user."`
	ClickhousePassword string `group:"ClickHouse" help:"Overrides the URL's password."`
	ClickhouseDatabase string `group:"ClickHouse" help:"Overrides the URL's database."`
	ClickhouseCluster  string `group:"ClickHouse" placeholder:"NAME" help:"The cluster of all servers that the URL, or the upstream, may reach. It is found by itself for a Replicated database."`

	Peers         string `group:"Results" default:"cohort" enum:"cohort,tenant" help:"Whom a person is compared with: cohort or tenant."`
	TenantScope   bool   `group:"Results" default:"true" help:"Filter rows by the caller's tenant."`
	TenantMetrics bool   `group:"Results" default:"false" help:"Allow the tenant entity type. An upstream decides that for its own metrics."`

	RedisURL      string        `group:"Cache" placeholder:"URL" help:"Redis's URL, or the word memory to cache in this process only. Empty turns caching off."`
	Cache         bool          `group:"Cache" default:"true" help:"false turns caching off. With an upstream, every request then passes through."`
	TTL           time.Duration `group:"Cache" default:"12h" help:"The greatest age of an entry. 0 turns caching off."`
	MaxStaleness  time.Duration `group:"Cache" default:"0s" help:"How old an epoch may be. 0: it is read after the request arrived."`
	EpochPatience time.Duration `group:"Cache" default:"50ms" help:"Requests always wait for epochs that are read within this time. Past it, one that computes faster does without the cache."`
	Memory        Bytes         `group:"Cache" default:"128MiB" help:"The size of the memory tier. 0 leaves only Redis, without populations."`

	RedisCAFile        string        `group:"Redis" name:"redis-ca-file" placeholder:"FILE" help:"The CA of a rediss:// server."`
	RedisPrefix        string        `group:"Redis" default:"metricache:" help:"How every key that we touch starts."`
	RedisBudget        Bytes         `group:"Redis" placeholder:"SIZE" help:"What all replicas together may hold in a Redis that has no maxmemory: 64MiB unless set. A Redis that refuses INFO gets writes only if this is set."`
	RedisTimeout       time.Duration `group:"Redis" default:"150ms" help:"The time limit of one command or pipeline."`
	RedisMaxKeys       int           `group:"Redis" default:"10000" help:"A request with more fragments skips the cache."`
	RedisChunkKeys     int           `group:"Redis" default:"256" help:"The most keys in one MGET or pipeline."`
	RedisReadBytes     Bytes         `group:"Redis" default:"16MiB" help:"What one request may read; one chunk gets a quarter."`
	RedisEntryBytes    Bytes         `group:"Redis" default:"256KiB" help:"A larger entry is served but not stored in Redis. A larger population is stored in parts."`
	RedisPipelineBytes Bytes         `group:"Redis" default:"256KiB" help:"The most bytes in one pipeline of writes."`
	RedisWriters       int           `group:"Redis" default:"8" help:"Write-backs at once. Further ones are dropped."`

	UpstreamURL        string  `group:"Upstream" placeholder:"URL" help:"The analytics service to stand in front of."`
	UpstreamRevision   string  `group:"Upstream" help:"The upstream's image digest or config checksum. It is part of every key."`
	UpstreamLogComment string  `group:"Upstream" default:"metric-results:" help:"How the log_comment of the upstream's queries starts."`
	Compute            string  `group:"Upstream" default:"" enum:",upstream,warehouse" help:"Who computes misses: upstream, the default if there is one, or warehouse."`
	VerifyShare        float64 `group:"Upstream" default:"0.001" help:"The share of replies that is compared with the upstream at once, beside the regular checks."`

	ServiceTokenURL string `group:"Service" placeholder:"URL" help:"The authenticator's token endpoint. With a token of our own, the upstream builds populations."`
	ServiceName     string `group:"Service" default:"metricache" help:"The name that our key is registered under."`
	ServiceKeyFile  string `group:"Service" placeholder:"FILE" help:"Our private key, which metricache keygen writes."`

	Auth          string   `group:"Auth" default:"jwt" enum:"jwt,header" help:"jwt, or header to trust X-Tenant-ID from a gateway."`
	JWTIssuer     string   `group:"Auth" placeholder:"URL" help:"The tokens' issuer, which serves OpenID discovery."`
	JWTAudience   string   `group:"Auth" help:"The tokens' audience."`
	JWTCAFile     string   `group:"Auth" name:"jwt-ca-file" placeholder:"FILE" help:"A private CA of the issuer, the token endpoint and the identity service."`
	JWTAlgorithms []string `group:"Auth" default:"ES256" enum:"ES256,ES384,ES512,RS256,RS384,RS512,PS256,PS384,PS512,EdDSA" help:"The signature algorithms to accept."`
	IdentityURL   string   `group:"Auth" placeholder:"URL" help:"The visible-persons service, or the word none if a tenant's users may all see each other."`

	Maintain       []string `group:"Maintenance" enum:"week,month,quarter,year" placeholder:"WINDOW" help:"Rolling windows to keep built for every metric: week, month, quarter, year."`
	MaintainTenant []string `group:"Maintenance" placeholder:"UUID" help:"A tenant to keep them built for. Repeatable."`
	MaintainZone   string   `group:"Maintenance" default:"UTC" help:"The time zone in which the dashboard's days end, such as Europe/Berlin."`

	HoldDatabase string        `group:"Holds" help:"A ClickHouse database for clones. It turns read holds on."`
	HoldMaxLag   time.Duration `group:"Holds" default:"24h" help:"The ceiling of a hold's max_lag."`
	HoldIdle     time.Duration `group:"Holds" default:"1h" help:"How long an unused hold lasts."`
	MaxHolds     int           `group:"Holds" default:"32" help:"Holds of one tenant."`

	MaxRequests      int           `group:"Limits" default:"256" help:"Requests that may need an origin at once. One tenant gets at most three quarters, and a hit is not counted."`
	MaxWaiting       int           `group:"Limits" default:"1024" help:"Requests that wait for their turn. Further ones get 503."`
	MaxQueries       int           `group:"Limits" help:"Queries in flight at each origin: unless set, 16 at ClickHouse and 85 at the upstream. One tenant gets at most three quarters."`
	QueryTimeout     time.Duration `group:"Limits" default:"30s" help:"The time limit of one origin query. A request gets twice as long."`
	QueryMemory      Bytes         `group:"Limits" default:"2GiB" help:"The memory limit of one ClickHouse query."`
	MaxUpstreamBytes Bytes         `group:"Limits" default:"64MiB" help:"The size limit of an upstream reply that we take apart. A larger one is asked for again and passed through."`
	ReadTimeout      time.Duration `group:"Limits" default:"10s" help:"The time to send a request's headers, and again its body, and to take each MiB of the reply."`
	DrainDelay       time.Duration `group:"Limits" default:"0s" help:"How long to stay up, unready, after SIGTERM, so that load balancers notice."`
}

// NoIdentity is the IdentityURL that turns the visibility check off.
const NoIdentity = "none"

// Caching reports whether the cache is on.
func (c *Config) Caching() bool { return c.Cache && c.TTL > 0 && c.RedisURL != "" }

// WarehouseQueries is the number of our own queries that may be in flight.
func (c *Config) WarehouseQueries() int { return cmp.Or(c.MaxQueries, 16) }

// UpstreamCalls is the same for the upstream. By default one tenant's share is the 64 requests that Insight takes.
func (c *Config) UpstreamCalls() int { return cmp.Or(c.MaxQueries, 85) }

// ChecksVisibility reports whether an identity service says whom a caller may see.
func (c *Config) ChecksVisibility() bool { return c.IdentityURL != "" && c.IdentityURL != NoIdentity }

// HasCredential reports whether the settings name a service credential, or part of one.
func (c *Config) HasCredential() bool { return c.ServiceTokenURL != "" || c.ServiceKeyFile != "" }

// PassThrough reports whether every request goes to the upstream untouched.
func (c *Config) PassThrough() bool { return c.UpstreamURL != "" && !c.Caching() }

// UpstreamComputes reports whether misses go to the upstream.
func (c *Config) UpstreamComputes() bool { return c.UpstreamURL != "" && c.Compute != "warehouse" }

// Mode says in a sentence how requests are answered.
func (c *Config) Mode() string {
	switch {
	case c.PassThrough():
		return "Caching is off, and every request passes through to the upstream."
	case !c.Caching():
		return "Caching is off, and ClickHouse computes every request."
	case c.UpstreamComputes():
		return "Caching is on, and the upstream computes misses."
	case c.UpstreamURL != "":
		return "Caching is on, and our SQL computes the misses of metrics on which it has agreed with the upstream."
	default:
		return "Caching is on, and ClickHouse computes misses."
	}
}

// Bytes is a size such as 128MiB.
type Bytes int

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bytes) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size > math.MaxInt64 || bytes.ContainsRune(text, ',') { // 1,5GiB would be 15
		return errors.New("not a size such as 128MiB: " + string(text))
	}
	*b = Bytes(size)
	return nil
}
