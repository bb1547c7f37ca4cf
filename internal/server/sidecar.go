package server

import (
	"context"
	"fmt"
	"net/http"

	"github.com/metricache/metricache/api"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/route"
	"github.com/metricache/metricache/internal/upstream"
)

// sidecar is the parts that only a cache in front of an upstream has. It is an api.Upstream.
type sidecar struct {
	proxy       http.Handler
	client      *upstream.Client
	definitions *upstream.Definitions
	router      *route.Sidecar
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
	origin := upstream.NewOrigin(upstream.Options{Client: s.Upstream, Definitions: definitions})
	router := route.NewSidecar(route.SidecarOptions{
		Catalog: s.Catalog.Current, Policy: s.Policy(), Definitions: definitions, Upstream: origin, Warehouse: s.Warehouse,
		OwnSQL: !c.UpstreamComputes(), Revision: c.UpstreamRevision,
		Scope:   fmt.Sprint(c.UpstreamRevision, c.UpstreamComputes(), c.TenantScope, c.Peers),
		Signals: s.Cache.Signals(), Log: s.log, Registry: s.registry,
	})
	return &sidecar{proxy: s.proxy(), client: s.Upstream, definitions: definitions, router: router}
}

// startSidecar starts the loops that follow the upstream.
func (s *Stack) startSidecar() {
	s.sidecar.checker = route.NewChecker(route.CheckerOptions{
		Sidecar: s.sidecar.router, Engine: s.Engine, Client: s.Upstream, Share: s.config.VerifyShare,
	})
	s.loops.Go("definitions", s.sidecar.definitions.Follow)
	s.loops.Go("checks", s.sidecar.checker.Run)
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
