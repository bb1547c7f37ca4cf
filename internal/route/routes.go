package route

import (
	"cmp"
	"slices"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/upstream"
)

// routes is a fragment.Routes in front of an upstream.
type routes struct {
	sidecar   *Sidecar
	inputs    inputs
	catalog   *metric.Catalog
	suspended map[string]time.Time
	// forExtensions and forHolds are the same routes with more left to our own SQL.
	forExtensions, forHolds *forcedRoutes
}

func newRoutes(sidecar *Sidecar, inputs inputs, catalog *metric.Catalog) *routes {
	r := &routes{sidecar: sidecar, inputs: inputs, catalog: catalog, suspended: sidecar.suspended(inputs.signals)}
	r.forExtensions = &forcedRoutes{r, fragment.AnyOrigin}
	r.forHolds = &forcedRoutes{r, fragment.OwnSQL}
	return r
}

// outdated reports whether a suspension has ended since the routes were made.
func (r *routes) outdated() bool {
	for _, end := range r.suspended {
		if time.Now().After(end) {
			return true
		}
	}
	return false
}

func (r *routes) Catalog() *metric.Catalog { return r.catalog }

func (r *routes) HasAbsences() bool { return r.inputs.learned.absences }

func (r *routes) Policy() metric.Policy {
	policy := r.sidecar.options.Policy
	policy.Relayed = true
	policy.Extensions = r.sidecar.options.OwnSQL
	policy.TenantMetrics = true // the upstream refuses them if they are off, and a refusal is never stored
	return policy
}

// Route has the upstream compute a view, unless our own SQL has earned it.
func (r *routes) Route(view *metric.View, neighbours []*metric.View) fragment.Route {
	if view.NeedsOwnSQL() && !view.NeedsUpstream() { // no request gets here, but background work does
		return r.sidecar.options.Warehouse.Route(view)
	}
	route := r.toUpstream(view, neighbours)
	if route.Uncacheable != "" || r.standing(view) != earned {
		return route
	}
	// The two agree, so what the upstream has computed stays good under the same keys.
	own := r.sidecar.options.Warehouse.Route(view)
	route.Origin = own.Origin
	route.Authorizes = false
	route.Populations = own.Populations
	route.Builder = own.Builder
	return route
}

func (r *routes) toUpstream(view *metric.View, neighbours []*metric.View) fragment.Route {
	o := r.sidecar.options
	route := fragment.Route{View: view, Origin: o.Upstream, Authorizes: true}
	if view.Opaque() {
		route.Uncacheable = "it may depend on the caller, or on SQL that we cannot follow"
		return route
	}
	route.Company = r.companyOf(view, neighbours)
	route.IsCompany = r.hasSubjects(view)
	route.MindsCompany = r.mindsCompany(view)
	route.BesideAbsences = r.HasAbsences()
	route.Probe = upstream.Probe(view, route.Company)
	route.Revision = "upstream " + r.inputs.learned.revision
	if view.Kind != metric.AbsenceView {
		route.Revision += r.definitionOf(view.Metrics()...)
	}
	route.Reads, route.Uncacheable = r.readsOf(view)
	if _, suspended := r.suspended[view.Subject()]; suspended {
		route.Uncacheable = "its stored results kept differing from the upstream's"
	}
	route.Pending = route.Uncacheable == notShownYet && !r.inputs.learned.logClosed
	if r.inputs.builds && upstream.CanBuild(view) {
		population := route
		population.Origin = o.Builder
		if route.Pending { // most turn out to have no company, and keep the demand that they have had until then
			population.Probe = upstream.Probe(view, nil)
		}
		route.Populations = []fragment.Route{population}
		route.Builder = fragment.InBackground
	}
	return route
}

// definitionOf names what our catalog, and the settings of our own SQL, say of some metrics.
func (r *routes) definitionOf(metrics ...*metric.Metric) string {
	var text string
	if r.sidecar.options.OwnSQL {
		text = r.sidecar.options.Settings
	}
	for _, m := range metrics {
		text += m.DefinitionDigest()
	}
	return text
}

const notShownYet = "the query log has not shown what the upstream reads for it yet"

// readsOf returns what a view depends on: the relations of our catalog and those that the log has shown.
// It also returns the reason that those may not be all, if there is one.
func (r *routes) readsOf(view *metric.View) ([]epoch.Read, string) {
	logged := r.inputs.learned.dependenciesOf(view)
	reads, problem := r.catalogReadsOf(view)
	if !logged.shown && !r.catalogSuffices(view) {
		problem = notShownYet
	}
	known := epoch.RelationsOf(reads)
	for _, relation := range logged.relations {
		if !slices.Contains(known, relation) { // the log does not say which dates a query reads
			reads = append(reads, epoch.Read{Relation: relation})
		}
	}
	return reads, cmp.Or(logged.problem, problem)
}

func described(view *metric.View) bool {
	undefined := func(m *metric.Metric) bool { return !m.Defined() }
	return view.Kind != metric.AbsenceView && !slices.ContainsFunc(view.Metrics(), undefined)
}

// catalogSuffices reports whether a view may be cached by our catalog's relations before the log has shown it.
// Insight names its queries in the log, so there we wait for it if we can read it. Another service may never do so.
func (r *routes) catalogSuffices(view *metric.View) bool {
	return described(view) && (!r.inputs.listing.FromInsight || r.inputs.learned.logClosed)
}

func (r *routes) catalogReadsOf(view *metric.View) ([]epoch.Read, string) {
	if !described(view) {
		return nil, ""
	}
	warehouse := r.sidecar.options.Warehouse
	reads, problem := warehouse.Reads(view)
	if view.Relay.CompareTo != (metric.Span{}) {
		for i, read := range reads {
			reads[i] = epoch.Read{Relation: read.Relation}
		}
	}
	// Later releases resolve people in every query, by the same tables that their cohort view reads.
	blind := r.inputs.listing.FromInsight && r.inputs.learned.logClosed
	if blind && view.EntityType() == metric.Person {
		reads = append(reads, epoch.Read{Relation: epoch.Relation(warehouse.Compiler().Cohorts())})
	}
	return reads, problem
}
