package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"github.com/sony/gobreaker/v2"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/hold"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
	"github.com/metricache/metricache/internal/upstream"
	"github.com/metricache/metricache/internal/warehouse"
	"github.com/metricache/metricache/internal/warm"
)

// stack is the parts that the commands share. Opening one reaches no other system.
type stack struct {
	*config.Config
	log      *slog.Logger
	registry *prometheus.Registry
	breakers func(name string) *gobreaker.CircuitBreaker[struct{}]
	queries  *flow.Fair

	catalog      atomic.Pointer[metric.Catalog]
	catalogFiles []metric.File // as last read, good or bad
	clickhouse   *warehouse.Client
	warehouse    *warehouse.Origin
	cache        *cache.Cache       // nil if caching is off
	service      *upstream.Client   // nil without an upstream
	upstream     *upstream.Upstream // nil unless we cache in front of it
	engine       *fragment.Engine
	maintainer   *warm.Maintainer // nil without populations
}

// replyShare is the part of --memory that holds whole replies.
const replyShare = 4

func newStack(c *config.Config) *stack {
	var level slog.Level
	_ = level.UnmarshalText([]byte(c.LogLevel)) // the flag is an enum
	s := &stack{Config: c, registry: prometheus.NewRegistry(), queries: flow.NewFair(c.MaxQueries)}
	s.log = slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	s.breakers = flow.Maker(s.log, s.registry)
	redis.SetLogger(redisLog{s.log})
	if target, err := url.Parse(c.UpstreamURL); err == nil && c.UpstreamURL != "" {
		s.service = &upstream.Client{
			URL: target, Transport: upstream.NewTransport(), Queries: s.queries, Timeout: c.QueryTimeout, MaxBytes: int(c.MaxUpstreamBytes),
		}
	}
	return s
}

// redisLog demotes go-redis's line for each failed dial; the breaker reports an outage once.
type redisLog struct{ log *slog.Logger }

func (l redisLog) Printf(ctx context.Context, format string, args ...any) {
	l.log.DebugContext(ctx, fmt.Sprintf(format, args...))
}

// open builds all that answers requests.
func (s *stack) open() error {
	if err := s.CheckComputing(); err != nil {
		return err
	}
	for _, step := range []func() error{s.loadCatalog, s.openClickHouse, s.openCache} {
		if err := step(); err != nil {
			return err
		}
	}
	s.openEngine()
	return nil
}

func (s *stack) openClickHouse() (err error) {
	const spareConnections = 4 + hold.Connections // so that reading epochs never queues behind data queries
	s.clickhouse, err = warehouse.Open(warehouse.ClientOptions{
		URL: s.ClickhouseURL, User: s.ClickhouseUser, Password: s.ClickhousePassword, Database: s.ClickhouseDatabase,
		Connections: s.MaxQueries + spareConnections, QueryTimeout: s.QueryTimeout, QueryMemory: int(s.QueryMemory), Log: s.log,
	})
	return blame("--clickhouse-url", err)
}

func (s *stack) openCache() (err error) {
	if !s.Caching() {
		return nil
	}
	s.cache, err = cache.New(cache.Options{
		URL: s.RedisURL, CAFile: s.RedisCAFile, Prefix: s.RedisPrefix, TTL: s.TTL, Memory: int(s.Memory - s.Memory/replyShare),
		Timeout: s.RedisTimeout, ChunkKeys: s.RedisChunkKeys, ReadBytes: int(s.RedisReadBytes), EntryBytes: int(s.RedisEntryBytes),
		PipelineBytes: int(s.RedisPipelineBytes), Writers: s.RedisWriters, Budget: int(s.RedisBudget),
		Breakers: s.breakers, Log: s.log, Registry: s.registry,
	})
	return blame("--redis-url", err)
}

func (s *stack) openEngine() {
	compiler := query.Compiler{Database: s.clickhouse.Database, TenantScope: s.TenantScope}
	s.warehouse = &warehouse.Origin{Client: s.clickhouse, Compiler: compiler, Queries: s.queries}
	o := fragment.Options{
		Origin:   s.warehouse,
		Compiler: compiler, Epochs: epoch.NewReader(s.clickhouse.OneThread(), s.breakers("epochs"), s.log, s.registry), Cache: s.cache,
		Revision: "warehouse " + s.UpstreamRevision, MaxStaleness: s.MaxStaleness, MaxKeys: s.RedisMaxKeys,
		Timeout: 2 * s.QueryTimeout, Registry: s.registry,
	}
	if s.cache != nil {
		o.PopulationBytes = s.cache.MemoryEntryBytes()
	}
	if s.cache != nil && s.service != nil {
		s.upstream = upstream.New(upstream.Options{
			Client: s.service, Base: s.catalog.Load, Signals: s.cache,
			Scope:    fmt.Sprint(s.UpstreamRevision, s.UpstreamComputes(), s.TenantScope, s.Peers),
			Extended: !s.UpstreamComputes(), Strict: s.MaxStaleness == 0,
			Log: s.log, Registry: s.registry,
		})
		if s.UpstreamComputes() { // it shows a caller only whom they may see, so there are no populations
			o.Origin, o.Revision, o.PopulationBytes = s.upstream, "upstream "+s.UpstreamRevision, 0
		}
	}
	s.engine = fragment.New(o)
}

func (s *stack) policy() metric.Policy {
	return metric.Policy{TenantMetrics: s.TenantMetrics, TenantPeers: s.Peers == "tenant"}
}

func (s *stack) parse(tenant string, body []byte) (*fragment.Plan, error) {
	draft, err := metric.Decode(body)
	if err != nil {
		return nil, err
	}
	request, err := draft.Validate(s.catalog.Load(), tenant, s.policy())
	if err != nil {
		return nil, err
	}
	return s.engine.Split(request), nil
}

// openAuth returns nil for each check that is turned off.
func (s *stack) openAuth(client *http.Client) (jwt *auth.JWT, identity *auth.Identity) {
	if s.Auth == "jwt" {
		jwt = auth.NewJWT(client, s.JWTIssuer, s.JWTAudience, s.JWTAlgorithms)
	}
	if s.IdentityURL != "" && s.IdentityURL != config.NoIdentity {
		identity = &auth.Identity{Client: client, URL: s.IdentityURL}
	}
	return jwt, identity
}

// close gives admitted writes a moment to reach Redis.
func (s *stack) close() {
	const flushTime = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), flushTime)
	defer cancel()
	if s.engine != nil {
		s.engine.Settle(ctx)
	}
	if s.cache != nil {
		_ = s.cache.Close(ctx)
	}
	if s.clickhouse != nil {
		_ = s.clickhouse.Close()
	}
}

func blame(flag string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}
