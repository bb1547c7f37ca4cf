package route

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/upstream"
	"github.com/metricache/metricache/internal/warehouse"
)

// SidecarOptions configures a Sidecar.
type SidecarOptions struct {
	// Catalog returns ours, which may be empty.
	Catalog     func() *metric.Catalog
	Policy      metric.Policy
	Definitions *upstream.Definitions
	Knowledge   *Knowledge
	Upstream    *upstream.Origin
	// Builder is nil if the upstream can never be asked for populations, and CanBuild says whether it can now.
	// Service says whom background work asks it as.
	Builder   *upstream.Builder
	CanBuild  func() bool
	Service   func(ctx context.Context, tenant string) (fragment.Caller, error)
	Warehouse *warehouse.Origin
	Epochs    *epoch.Reader
	// OwnSQL says that our SQL computes the metrics that it has earned. Settings names those that shape its results.
	OwnSQL   bool
	Settings string
	// Offline goes by the catalog alone when there is no listing. It is for commands that compute nothing.
	Offline  bool
	Signals  *cache.Signals
	Log      *slog.Logger
	Registry prometheus.Registerer
}

// Sidecar is the fragment.Router of a server in front of an upstream.
type Sidecar struct {
	options  SidecarOptions
	tenants  *otter.Cache[string, *routes]
	setAside prometheus.Gauge
	outcomes *prometheus.CounterVec
	reported sync.Map // the reasons for which the catalog was set aside
}

// NewSidecar returns a Sidecar.
func NewSidecar(o SidecarOptions) *Sidecar {
	auto := promauto.With(o.Registry)
	s := &Sidecar{
		options: o,
		tenants: otter.Must(&otter.Options[string, *routes]{MaximumSize: 512}),
		setAside: auto.NewGauge(prometheus.GaugeOpts{
			Name: "metricache_catalog_set_aside", Help: "1 while the catalog's metrics are not those of the upstream's listing.",
		}),
		outcomes: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "metricache_verifications_total", Help: "Results that were compared with the upstream's.",
		}, []string{"outcome"}),
	}
	s.outcomes.WithLabelValues(string(disagreed))
	auto.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "metricache_distrusted_metrics", Help: "Metrics that are forwarded for now, because they kept differing from the upstream.",
	}, func() float64 { return float64(len(s.suspended(o.Signals.Latest()))) })
	return s
}

// Routes implements fragment.Router.
func (s *Sidecar) Routes(ctx context.Context, caller fragment.Caller) (fragment.Routes, error) {
	r, err := s.current(ctx, caller)
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (s *Sidecar) current(ctx context.Context, caller fragment.Caller) (*routes, error) {
	listing, err := s.options.Definitions.Listing(ctx, caller)
	if err != nil && s.options.Offline {
		listing = s.options.Definitions.Last(caller.Tenant)
	} else if err != nil {
		return nil, &fragment.ForwardError{Reason: "definitions_unavailable"}
	}
	return s.routesUnder(caller.Tenant, listing, s.options.Knowledge.current(ctx)), nil
}

// Latest returns a tenant's routes under the last listing that was seen, however old.
func (s *Sidecar) Latest(tenant string) fragment.Routes {
	return s.routesUnder(tenant, s.options.Definitions.Last(tenant), s.options.Knowledge.current(context.Background()))
}

// inputs is all that a tenant's routes depend on.
type inputs struct {
	listing *upstream.Listing
	ours    *metric.Catalog
	learned *learned
	signals *cache.Stamps
	builds  bool
}

func (s *Sidecar) routesUnder(tenant string, listing *upstream.Listing, learned *learned) *routes {
	now := inputs{listing: listing, ours: s.options.Catalog(), learned: learned, signals: s.options.Signals.Latest()}
	now.builds = s.options.Builder != nil && s.options.CanBuild()
	if known, found := s.tenants.GetIfPresent(tenant); found && known.inputs == now && !known.outdated() {
		return known
	}
	ours := now.ours
	s.setAside.Set(0)
	if reason := mismatch(ours, listing); reason != "" {
		ours = &metric.Catalog{}
		s.setAside.Set(1)
		if _, reportedBefore := s.reported.LoadOrStore(reason, true); !reportedBefore {
			s.options.Log.Warn("the catalog is set aside, because its metrics are not the upstream's", "reason", reason)
		}
	}
	r := newRoutes(s, now, merge(ours, listing, s.servesAlone))
	s.tenants.Set(tenant, r)
	return r
}

// servesAlone reports whether a metric of our catalog is one that we compute and the upstream cannot.
func (s *Sidecar) servesAlone(m *metric.Metric) bool {
	allowed := m.EntityType == metric.Person || s.options.Policy.TenantMetrics
	return s.options.OwnSQL && m.Computation.Extended() && allowed
}

const (
	// suspendSignal, followed by a metric's key, has every replica forward the metric for suspensionLasts.
	suspendSignal   = "suspend:"
	suspensionLasts = 2 * time.Minute
)

// suspended returns when the suspension of each suspended metric ends.
func (s *Sidecar) suspended(stamps *cache.Stamps) map[string]time.Time {
	ends := map[string]time.Time{}
	for key, raised := range stamps.Under(s.suspendPrefix()) {
		if end := raised.Add(suspensionLasts); time.Now().Before(end) {
			ends[key] = end
		}
	}
	return ends
}

func (s *Sidecar) suspendPrefix() string { return suspendSignal + s.options.Knowledge.revision + ":" }
