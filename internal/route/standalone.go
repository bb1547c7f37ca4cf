// Package route decides who computes each metric and what its results depend on, and checks them against the upstream.
package route

import (
	"context"
	"sync/atomic"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/warehouse"
)

// Standalone is the fragment.Router of a server without an upstream: our own SQL computes all of the catalog.
type Standalone struct {
	catalog   func() *metric.Catalog
	policy    metric.Policy
	warehouse *warehouse.Origin
	latest    atomic.Pointer[ownRoutes]
}

// NewStandalone returns a Standalone. catalog gives the one in force.
func NewStandalone(catalog func() *metric.Catalog, policy metric.Policy, warehouse *warehouse.Origin) *Standalone {
	return &Standalone{catalog: catalog, policy: policy, warehouse: warehouse}
}

// Routes implements fragment.Router.
func (s *Standalone) Routes(_ context.Context, caller fragment.Caller) (fragment.Routes, error) {
	return s.Latest(caller.Tenant), nil
}

// Latest returns the routes, which are the same for every tenant.
func (s *Standalone) Latest(string) fragment.Routes {
	routes := s.latest.Load()
	if catalog := s.catalog(); routes == nil || routes.catalog != catalog {
		routes = &ownRoutes{catalog: catalog, policy: s.policy, warehouse: s.warehouse}
		s.latest.Store(routes)
	}
	return routes
}

// OwnRoutes implements fragment.Router.
func (s *Standalone) OwnRoutes(ctx context.Context, caller fragment.Caller, _ *metric.Request, _ fragment.Needs) (fragment.Routes, error) {
	return s.Routes(ctx, caller)
}

type ownRoutes struct {
	catalog   *metric.Catalog
	policy    metric.Policy
	warehouse *warehouse.Origin
}

func (r *ownRoutes) Catalog() *metric.Catalog { return r.catalog }

func (r *ownRoutes) Policy() metric.Policy { return r.policy }

func (r *ownRoutes) HasAbsences() bool { return false }

func (r *ownRoutes) Route(view *metric.View, _ []*metric.View) fragment.Route {
	return r.warehouse.Route(view)
}
