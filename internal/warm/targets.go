package warm

import (
	"cmp"
	"slices"
	"time"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

const (
	// forgetAfter spans a long weekend.
	forgetAfter     = 4 * 24 * time.Hour
	mostUsed        = 4096
	aheadOfMidnight = 30 * time.Minute
)

// target is a population to keep built.
type target struct {
	route   *fragment.Route
	lastUse time.Time // zero for a window of --maintain
}

func (t target) inUse(now time.Time) bool { return now.Sub(t.lastUse) < quietAfter }

// targets works out which populations to keep built.
type targets struct {
	options Options
	allUses func() []fragment.Use
	// routed spares routing the same views for every survey. It has those of the last one.
	routed map[routing][]fragment.Route
}

// routing is a view in some windows under one tenant's routes.
type routing struct {
	routes  fragment.Routes
	kind    metric.Kind
	view    *metric.View   // that was asked for, or else
	metric  *metric.Metric // whose window is maintained
	tenant  string
	windows windows
}

// listing collects targets, each once.
type listing struct {
	all    []target
	listed map[fragment.PopulationID]bool
	before map[routing][]fragment.Route
	routed map[routing][]fragment.Route
}

// add lists the populations of a view. route is called only if the last survey did not do so.
func (l *listing) add(key routing, lastUse time.Time, route func() []fragment.Route) {
	populations, known := l.before[key]
	if !known {
		populations = route()
	}
	l.routed[key] = populations
	for i := range populations {
		if id := populations[i].ID(); !l.listed[id] {
			l.listed[id] = true
			l.all = append(l.all, target{&populations[i], lastUse})
		}
	}
}

// list returns the targets, most wanted first: what is in use, then the windows of --maintain.
func (t *targets) list(now time.Time) []target {
	l := &listing{listed: map[fragment.PopulationID]bool{}, before: t.routed, routed: map[routing][]fragment.Route{}}
	days := []time.Time{now.In(t.options.Zone), now.Add(aheadOfMidnight).In(t.options.Zone)}
	routesOf := map[string]fragment.Routes{}
	for _, use := range t.uses(now) {
		tenant := use.View.Tenant
		if routesOf[tenant] == nil {
			routesOf[tenant] = t.options.Routes(tenant)
		}
		routes := routesOf[tenant]
		for _, w := range windowsToKeep(windowsOf(use.View), use.Last.In(t.options.Zone), days) {
			l.add(routing{routes: routes, kind: use.Kind, view: use.View, windows: w}, use.Last, func() []fragment.Route {
				return populationsOf(use, w, routes)
			})
		}
	}
	for _, day := range days {
		for _, period := range Windows(t.options.Windows, day) {
			for _, tenant := range t.options.Tenants {
				addWindow(l, tenant, t.options.Routes(tenant), period)
			}
		}
	}
	t.routed = l.routed
	return l.all
}

// uses returns those that are worth a build, the best first. One screen can use a population twice, so that is not enough.
func (t *targets) uses(now time.Time) []fragment.Use {
	uses := slices.DeleteFunc(t.allUses(), func(use fragment.Use) bool {
		return now.Sub(use.Last) > forgetAfter || use.Requests < fragment.SoughtAfter
	})
	// Requests fade as the last one recedes, so that the favourites of a past day make way.
	worth := func(use fragment.Use) float64 {
		requests := float64(use.Requests)
		return requests / (1 + requests*now.Sub(use.Last).Hours()/24)
	}
	slices.SortFunc(uses, func(a, b fragment.Use) int { return cmp.Compare(worth(b), worth(a)) })
	return uses[:min(len(uses), mostUsed)]
}

// populationsOf routes a view that was asked for, in other windows and with today's definitions.
func populationsOf(use fragment.Use, w windows, routes fragment.Routes) []fragment.Route {
	var views []*metric.View
	for _, old := range append([]*metric.View{use.View}, use.Company...) {
		view, valid := routes.Catalog().Rebind(old, routes.Policy())
		if !valid {
			return nil
		}
		view.Period = w.period
		view.Relay.CompareTo = w.compareTo
		views = append(views, view)
	}
	// Everyone uses the cohorts, which is no reason to keep the values of the one view that stands for them.
	otherKind := func(population fragment.Route) bool { return population.View.Kind != use.Kind }
	return slices.DeleteFunc(routes.Route(views[0], views).Populations, otherKind)
}

// addWindow lists the period values and the peers of every metric of a tenant.
func addWindow(l *listing, tenant string, routes fragment.Routes, period metric.Period) {
	policy := routes.Policy()
	for _, m := range routes.Catalog().Sorted() {
		if m.EntityType == metric.Tenant && !policy.TenantMetrics {
			continue
		}
		l.add(routing{routes: routes, metric: m, tenant: tenant, windows: windows{period: period}}, time.Time{}, func() []fragment.Route {
			view := &metric.View{Kind: metric.PeriodView, Tenant: tenant, Metric: m, Period: period}
			view.Relay.EntityType = cmp.Or(m.EntityType, metric.Person)
			populations := routes.Route(view, nil).Populations
			if view.EntityType() == metric.Person && (m.CohortKey != "" || !m.Defined()) {
				peers := view.As(metric.PeerView)
				if !policy.TenantPeers {
					peers.CohortKey = m.CohortKey
				}
				populations = append(populations, routes.Route(peers, nil).Populations...)
			}
			return slices.DeleteFunc(populations, func(route fragment.Route) bool { return route.Uncacheable != "" })
		})
	}
}
