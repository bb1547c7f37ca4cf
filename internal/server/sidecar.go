package server

import (
	"context"
	"fmt"
	"net/http"

	"github.com/metricache/metricache/api"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/clickhouse"
	"github.com/metricache/metricache/internal/route"
	"github.com/metricache/metricache/internal/upstream"
	"github.com/metricache/metricache/internal/warehouse"
)

// sidecar is the parts that only a cache in front of an upstream has. It is an api.Upstream.
type sidecar struct {
	proxy       http.Handler
	client      *upstream.Client
	definitions *upstream.Definitions
	knowledge   *route.Knowledge
	learner     *route.Learner
	router      *route.Sidecar
	primer      *route.Primer
	checker     *route.Checker // once it is started
}

func (s *Stack) proxy() http.Handler {
	return api.NewProxy(s.target, s.transport, s.config.ReadTimeout, s.log)
}

func (s *Stack) newSidecar() *sidecar {
	c := s.config
	definitions := upstream.NewDefinitions(upstream.DefinitionsOptions{
		Client: s.Upstream, Signals: s.Cache.Signals(), Strict: c.MaxStaleness == 0, Log: s.log,
	})
	knowledge := s.NewKnowledge()
	learner := route.NewLearner(knowledge, s.NewQueryLog(), s.log)
	origin := upstream.NewOrigin(upstream.Options{Client: s.Upstream, Definitions: definitions, Answered: learner.NoteCall})
	router := route.NewSidecar(route.SidecarOptions{
		Catalog: s.Catalog.Current, Policy: s.Policy(), Definitions: definitions, Knowledge: knowledge,
		Upstream: origin, Builder: s.newBuilder(definitions), CanBuild: s.canBuildNow, Service: s.ServiceCaller,
		Warehouse: s.Warehouse, Epochs: s.Epochs,
		OwnSQL: !c.UpstreamComputes(), Settings: fmt.Sprintf("%t %s %q ", c.TenantScope, c.Peers, s.ClickHouse.Database()),
		Offline: s.offline, Signals: s.Cache.Signals(), Log: s.log, Registry: s.registry,
	})
	tenants, _ := s.maintainedTenants() // newMaintainer reports a bad one
	return &sidecar{
		proxy: s.proxy(), client: s.Upstream, definitions: definitions, knowledge: knowledge, learner: learner, router: router,
		primer: route.NewPrimer(router, tenants),
	}
}

// newBuilder returns nil if we have no way to ask the upstream for everyone, or no memory to keep the answer in.
func (s *Stack) newBuilder(definitions *upstream.Definitions) *upstream.Builder {
	if !s.canAskAsService() || s.budget.Entry == 0 {
		return nil
	}
	listed := warehouse.NewPeople(s.Warehouse, s.Epochs)
	return upstream.NewBuilder(upstream.BuilderOptions{
		Client: s.Upstream, Definitions: definitions, Service: s.ServiceCaller,
		PopulationBytes: s.budget.Entry, CallBytes: s.budget.Builds / 2, Memory: s.work,
		People: func(ctx context.Context, tenant string) ([]string, error) {
			people, err := listed.Of(ctx, tenant)
			return append(people, s.Engine.Populations().SeenPeople(tenant)...), err
		},
	})
}

// NewKnowledge returns what replicas have learned of the upstream. It needs OpenCache.
func (s *Stack) NewKnowledge() *route.Knowledge {
	return route.NewKnowledge(s.config.UpstreamRevision, s.Cache, s.log)
}

// NewQueryLog returns a reader of the upstream's queries. It needs OpenClickHouse.
func (s *Stack) NewQueryLog() *clickhouse.QueryLog {
	return clickhouse.NewQueryLog(s.ClickHouse, s.config.UpstreamLogComment)
}

// startSidecar starts the loops that follow the upstream.
func (s *Stack) startSidecar() {
	s.sidecar.checker = route.NewChecker(route.CheckerOptions{
		Sidecar: s.sidecar.router, Engine: s.Engine, Client: s.Upstream, Learner: s.sidecar.learner,
		Queries: s.calls, Share: s.config.VerifyShare,
	})
	s.loops.Go("definitions", s.sidecar.definitions.Follow)
	s.loops.Go("query log", s.sidecar.learner.Run)
	s.loops.Go("knowledge", s.sidecar.knowledge.Reconcile)
	s.loops.Go("restarts", func(ctx context.Context) {
		s.Upstream.WatchRestarts(ctx, func() { s.sidecar.knowledge.NoteRestart(ctx) })
	})
	s.loops.Go("checks", s.sidecar.checker.Run)
	s.loops.Go("priming", s.sidecar.primer.Run)
}

func (s *sidecar) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.proxy.ServeHTTP(w, r) }

func (s *sidecar) CORS(ctx context.Context, origin string) http.Header {
	return s.client.CORS(ctx, origin)
}

func (s *sidecar) BeginWrite(ctx context.Context) (context.Context, func(status int)) {
	return s.definitions.BeginWrite(ctx)
}

func (s *sidecar) Offer(plan *fragment.Plan, caller fragment.Caller, status fragment.Status) {
	s.checker.Offer(plan, caller, status)
}
