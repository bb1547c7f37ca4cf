// Package server wires the other packages together, and runs them as one process.
package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/metricache/metricache/api/traffic"
	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/clickhouse"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/hold"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/route"
	"github.com/metricache/metricache/internal/upstream"
	"github.com/metricache/metricache/internal/warehouse"
)

// Stack is the parts that the commands share. Opening one reaches no other system.
// Each exported field is nil until the method that is named beside it has succeeded.
type Stack struct {
	Catalog    *Catalog           // OpenCatalog
	Cache      *cache.Cache       // OpenCache
	ClickHouse *clickhouse.Client // OpenClickHouse
	Epochs     *epoch.Reader      // OpenClickHouse
	Warehouse  *warehouse.Origin  // OpenClickHouse
	Upstream   *upstream.Client   // New, if there is an upstream
	Engine     *fragment.Engine   // Open

	config     *config.Config
	budget     config.MemoryBudget
	log        *slog.Logger
	registry   *prometheus.Registry
	breakers   *flow.Breakers
	work       *flow.Memory
	queries    *flow.Fair // of our own SQL
	calls      *flow.Fair // to the upstream
	loops      *flow.Group
	target     *url.URL // of the upstream
	transport  http.RoundTripper
	sidecar    *sidecar             // if we cache in front of an upstream
	credential *upstream.Credential // OpenCredential, if the settings name one
	offline    bool
	traffic    *traffic.Recorder
	// misconfigured is why a server that should cache passes every request through.
	misconfigured error
	// routesOf gives a tenant's routes for background work.
	routesOf func(tenant string) fragment.Routes
}

// New returns a Stack with nothing opened. The caller must Close it.
func New(c *config.Config) *Stack {
	var level slog.Level
	_ = level.UnmarshalText([]byte(c.LogLevel)) // the flag is an enum
	log := slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	redis.SetLogger(redisLog{log})
	registry := prometheus.NewRegistry()
	s := &Stack{
		config: c, budget: c.Budget(), log: log, registry: registry, traffic: &traffic.Recorder{},
		breakers: flow.NewBreakers(log, registry), loops: flow.NewGroup(log),
		queries: flow.NewFair(c.WarehouseQueries()), calls: flow.NewFair(c.UpstreamCalls()),
	}
	s.work = flow.NewMemory(s.budget.Work, s.budget.Overdraft)
	if target, err := url.Parse(c.UpstreamURL); err == nil && c.UpstreamURL != "" {
		s.target = target
		s.transport = upstream.NewTransport()
		s.Upstream = upstream.NewClient(upstream.ClientOptions{
			URL: target, Transport: s.transport, Queries: s.calls, Timeout: c.QueryTimeout, MaxBytes: int(c.MaxUpstreamBytes),
		})
	}
	return s
}

// redisLog demotes go-redis's line for each failed dial; the breaker reports an outage once.
type redisLog struct{ log *slog.Logger }

func (l redisLog) Printf(ctx context.Context, format string, args ...any) {
	l.log.DebugContext(ctx, fmt.Sprintf(format, args...))
}

// Open builds all that answers requests.
func (s *Stack) Open() error {
	if err := s.config.CheckComputing(); err != nil {
		return err
	}
	if err := s.OpenCatalog(); err != nil {
		if s.Upstream == nil || !s.config.Caching() {
			return err
		}
		s.log.Error("the catalog cannot be read, and is set aside", "error", err)
	}
	if err := errors.Join(s.OpenClickHouse(), s.OpenCache()); err != nil {
		return config.Outside(err)
	}
	if err := s.OpenCredential(); errors.Is(err, fs.ErrNotExist) {
		s.log.Info("there is no service key yet, so first visits are not sped up", "file", s.config.ServiceKeyFile)
	} else if err != nil {
		s.log.Error("the service credential is unusable, so first visits are not sped up", "error", err)
	}
	s.Engine = fragment.New(fragment.Options{
		Router: s.openRouter(), Epochs: s.Epochs, Cache: s.Cache, Caching: s.config.Caching(),
		MaxStaleness: s.config.MaxStaleness, EpochPatience: s.config.EpochPatience,
		Timeout: 2 * s.config.QueryTimeout, MaxKeys: s.config.RedisMaxKeys,
		MemoBytes: s.budget.Replies, Log: s.log, Registry: s.registry,
	})
	return nil
}

// OpenOffline is Open for a command that computes nothing, and so can do without the upstream's listing.
func (s *Stack) OpenOffline() error {
	s.offline = true
	return s.Open()
}

func (s *Stack) openRouter() fragment.Router {
	if s.Upstream != nil && s.config.Caching() {
		s.sidecar = s.newSidecar()
		s.routesOf = s.sidecar.router.Latest
		return s.sidecar.router
	}
	router := route.NewStandalone(s.Catalog.Current, s.Policy(), s.Warehouse)
	s.routesOf = router.Latest
	return router
}

// OpenCatalog reads the catalog's files.
func (s *Stack) OpenCatalog() error {
	s.Catalog = newCatalog(s.config.Catalog, s.log, s.registry)
	return s.Catalog.load()
}

// OpenClickHouse makes the client, and all that reads through it.
func (s *Stack) OpenClickHouse() error {
	const spareConnections = 4 + hold.Connections // so that reading epochs never queues behind data queries
	c := s.config
	client, err := clickhouse.Open(clickhouse.Options{
		URL: c.ClickhouseURL, User: c.ClickhouseUser, Password: c.ClickhousePassword, Database: c.ClickhouseDatabase,
		Cluster: c.ClickhouseCluster, Connections: c.WarehouseQueries() + spareConnections, QueryTimeout: c.QueryTimeout, QueryMemory: int(c.QueryMemory), Log: s.log,
	})
	if err != nil {
		return fmt.Errorf("--clickhouse-url: %w", err)
	}
	s.ClickHouse = client
	s.Epochs = epoch.NewReader(clickhouse.NewFingerprinter(client), s.breakers.For("epochs"), s.log, s.registry)
	s.Warehouse = warehouse.New(warehouse.Options{
		Client: client, Queries: s.queries, QueryTimeout: c.QueryTimeout, TenantScope: c.TenantScope, Revision: c.UpstreamRevision,
		PopulationBytes: s.budget.Entry, ResultBytes: s.budget.Result, BuildBytes: s.budget.Builds,
	})
	return nil
}

// OpenCache makes the cache. With caching off, that is one without Redis which nothing is put into.
func (s *Stack) OpenCache() error {
	c := s.config
	o := cache.Options{
		URL: cache.MemoryOnly, Prefix: c.RedisPrefix, TTL: c.TTL, Memory: s.budget.Entries, MemoryEntryBytes: s.budget.Entry,
		Timeout: c.RedisTimeout, ChunkKeys: c.RedisChunkKeys, ReadBytes: int(c.RedisReadBytes), EntryBytes: int(c.RedisEntryBytes),
		PipelineBytes: int(c.RedisPipelineBytes), Writers: c.RedisWriters, Budget: int(c.RedisBudget),
		Breakers: s.breakers, Log: s.log, Registry: s.registry,
	}
	if c.Caching() {
		roots, err := c.RedisRoots()
		if err != nil {
			return err
		}
		o.URL = c.RedisURL
		o.Roots = roots
	}
	opened, err := cache.New(o)
	if err != nil {
		return fmt.Errorf("--redis-url: %w", err)
	}
	s.Cache = opened
	return nil
}

// Policy is what the settings make of requests to our own SQL.
func (s *Stack) Policy() metric.Policy {
	return metric.Policy{TenantMetrics: s.config.TenantMetrics, TenantPeers: s.config.Peers == "tenant"}
}

// ParseTenant is auth.Tenants. It may be called after OpenCatalog, even if that has failed.
func (s *Stack) ParseTenant(text string) (string, bool) {
	if s.Upstream != nil {
		return metric.ParseID(text)
	}
	return s.Catalog.Current().ParseTenant(text)
}

// Relations lists those that the catalog's metrics read.
func (s *Stack) Relations() []epoch.Relation {
	return s.Warehouse.Relations(s.Catalog.Current(), s.Policy())
}

// NewKeeper returns the keeper of read holds. It may be called once, after OpenCatalog and OpenClickHouse.
func (s *Stack) NewKeeper() *hold.Keeper {
	c := s.config
	return hold.New(hold.Options{
		Client: s.ClickHouse, Database: c.HoldDatabase, Epochs: s.Epochs, Relations: s.Relations,
		MaxLag: c.HoldMaxLag, Idle: c.HoldIdle, PerTenant: c.MaxHolds, Log: s.log, Registry: s.registry,
	})
}

// Close ends the background loops, and gives admitted writes a moment to reach Redis.
func (s *Stack) Close() {
	const flushTime = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), flushTime)
	defer cancel()
	_ = s.loops.Close(ctx)
	if s.Engine != nil {
		s.Engine.Drain(ctx)
	}
	if s.Cache != nil {
		_ = s.Cache.Close(ctx)
	}
	if s.ClickHouse != nil {
		_ = s.ClickHouse.Close()
	}
}
