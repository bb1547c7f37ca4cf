package route

import (
	"context"
	"log/slog"
	"slices"

	"github.com/maypok86/otter/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/upstream"
	"github.com/metricache/metricache/internal/warehouse"
)

// SidecarOptions configures a Sidecar.
type SidecarOptions struct {
	Catalog     func() *metric.Catalog
	Policy      metric.Policy
	Definitions *upstream.Definitions
	Upstream    *upstream.Origin
	Warehouse   *warehouse.Origin
	// OwnSQL says that the warehouse computes what it can.
	OwnSQL   bool
	Revision string
	// Scope is equal for replicas that compute alike.
	Scope    string
	Signals  *cache.Signals
	Log      *slog.Logger
	Registry prometheus.Registerer
}

// Sidecar is the fragment.Router of a server in front of an upstream.
type Sidecar struct {
	options SidecarOptions
	tenants *otter.Cache[string, *sidecarRoutes]
}

// NewSidecar returns a Sidecar.
func NewSidecar(o SidecarOptions) *Sidecar {
	s := &Sidecar{options: o, tenants: otter.Must(&otter.Options[string, *sidecarRoutes]{MaximumSize: 512})}
	promauto.With(o.Registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "metricache_distrusted_metrics", Help: "Metrics that disagreed with the upstream and are forwarded.",
	}, func() float64 {
		keys := slices.DeleteFunc(o.Catalog().Sorted(), func(m *metric.Metric) bool { return o.Signals.Latest().Of(s.distrustSignal(m.Key)) == 0 })
		return float64(len(keys))
	})
	return s
}

func (s *Sidecar) distrustSignal(key string) string { return "distrust:" + s.options.Scope + ":" + key }

// Routes implements fragment.Router.
func (s *Sidecar) Routes(ctx context.Context, caller fragment.Caller) (fragment.Routes, error) {
	listing, err := s.options.Definitions.Listing(ctx, caller)
	if err != nil {
		return nil, &fragment.ForwardError{Reason: "definitions_unavailable"}
	}
	return s.routesUnder(caller.Tenant, listing), nil
}

// Latest returns a tenant's routes under the last listing that was seen, however old.
func (s *Sidecar) Latest(tenant string) fragment.Routes {
	return s.routesUnder(tenant, s.options.Definitions.Last(tenant))
}

func (s *Sidecar) routesUnder(tenant string, listing *upstream.Listing) *sidecarRoutes {
	now := inputs{listing: listing, ours: s.options.Catalog(), signals: s.options.Signals.Latest()}
	routes, known := s.tenants.GetIfPresent(tenant)
	if !known || routes.inputs != now {
		routes = &sidecarRoutes{sidecar: s, inputs: now, catalog: merge(now.ours, listing, s.options.OwnSQL)}
		s.tenants.Set(tenant, routes)
	}
	return routes
}

// OwnRoutes implements fragment.Router.
func (s *Sidecar) OwnRoutes(ctx context.Context, caller fragment.Caller, _ *metric.Request) (fragment.Routes, error) {
	return s.Routes(ctx, caller)
}

// inputs is all that a tenant's routes depend on.
type inputs struct {
	listing *upstream.Listing
	ours    *metric.Catalog
	signals *cache.Stamps
}

type sidecarRoutes struct {
	sidecar *Sidecar
	inputs  inputs
	catalog *metric.Catalog
}

func (r *sidecarRoutes) Catalog() *metric.Catalog { return r.catalog }

func (r *sidecarRoutes) HasAbsences() bool { return false }

func (r *sidecarRoutes) Policy() metric.Policy {
	policy := r.sidecar.options.Policy
	policy.Relayed = true
	policy.Extensions = r.sidecar.options.OwnSQL
	return policy
}

func (r *sidecarRoutes) Route(view *metric.View, neighbours []*metric.View) fragment.Route {
	o := r.sidecar.options
	if view.NeedsUpstream() || r.inputs.signals.Of(r.sidecar.distrustSignal(view.Metric.Key)) != 0 {
		return fragment.Route{View: view, Origin: o.Upstream, Uncacheable: "only the analytics service can compute it"}
	}
	route := o.Warehouse.Route(view)
	if o.OwnSQL {
		return route
	}
	company := companyOf(view, neighbours)
	return fragment.Route{
		View: view, Origin: o.Upstream, Probe: upstream.Probe(view, company), Company: company,
		Revision: "upstream " + o.Revision + string(route.Probe[:]), Reads: route.Reads, Uncacheable: route.Uncacheable,
	}
}

// companyOf returns the views that Insight computes in one statement with a distinct count, and that can change it.
func companyOf(view *metric.View, neighbours []*metric.View) []*metric.View {
	countsSubjects := func(v *metric.View) bool { return v.Metric.Computation.Aggregate == metric.DistinctCount }
	if !view.PerEntity() || !countsSubjects(view) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(neighbours), func(other *metric.View) bool {
		return other == view || other.Kind != view.Kind || !countsSubjects(other) || other.Metric.Source.Table != view.Metric.Source.Table
	})
}

// merge applies a listing to our catalog.
func merge(ours *metric.Catalog, listing *upstream.Listing, ownSQL bool) *metric.Catalog {
	unavailable := map[string]bool{}
	catalog := &metric.Catalog{Metrics: map[string]*metric.Metric{}, Foreign: func(key string) bool { return !unavailable[key] }}
	for key, m := range ours.Metrics {
		if m.Computation.Extended() && ownSQL || !m.Computation.Extended() && listing.Absent {
			catalog.Metrics[key] = m
		}
	}
	for _, d := range listing.Metrics {
		unavailable[d.Key] = unavailable[d.Key] || !d.Available()
		m := ours.Metrics[d.Key]
		if m == nil || !listing.BuiltIn(d.Key) || d.EntityType != m.EntityType || m.Computation.Extended() && !ownSQL {
			delete(catalog.Metrics, d.Key)
			continue
		}
		m = m.WithLabels(d.Labels)
		m.Listed = true
		m.Dimensions = slices.DeleteFunc(slices.Clone(m.Dimensions), func(name string) bool { return !slices.Contains(d.Dimensions, name) })
		catalog.Metrics[d.Key] = m
	}
	return catalog
}
