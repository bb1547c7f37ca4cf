package route

import (
	"cmp"
	"slices"

	"github.com/metricache/metricache/internal/metric"
)

// Insight computes the period views of one table in one statement, and its peer views in another. There a
// person without any subject has the distinct count null. But if the statement reads a row of theirs that has
// a subject, for another metric, it is 0. Those other views are the distinct count's company.

// companyOf returns the neighbours that can change a view's result.
func (r *routes) companyOf(view *metric.View, neighbours []*metric.View) []*metric.View {
	if !r.mindsCompany(view) {
		return nil
	}
	var company []*metric.View
	for _, other := range neighbours {
		if other != view && other.Kind == view.Kind && r.hasSubjects(other) && r.mayShareTable(view, other) {
			company = append(company, other)
		}
	}
	return company
}

func (r *routes) mindsCompany(view *metric.View) bool {
	return r.hasSubjects(view) && r.aggregateOf(view.Metric) != metric.Ratio
}

// hasSubjects reports whether a view may bring rows with subjects into such a statement.
// A ratio's denominator can be a distinct count, and nothing in a reply says whether it is.
func (r *routes) hasSubjects(view *metric.View) bool {
	if view.Kind != metric.PeriodView && view.Kind != metric.PeerView {
		return false
	}
	switch r.aggregateOf(view.Metric) {
	case metric.DistinctCount, "":
		return true
	case metric.Ratio:
		return !view.Metric.Defined() || view.Metric.Computation.PerSubject || r.countsSubjectsOf(view.Metric)
	default:
		return false
	}
}

// countsSubjectsOf reports whether a distinct count of the catalog reads one of a metric's measures.
func (r *routes) countsSubjectsOf(m *metric.Metric) bool {
	for _, other := range r.catalog.Metrics {
		if other.Source == m.Source && other.Computation.Aggregate == metric.DistinctCount && slices.Contains(m.Measures, other.Measures[0]) {
			return true
		}
	}
	return false
}

// aggregateOf returns an empty one for a metric that we know nothing of yet.
func (r *routes) aggregateOf(m *metric.Metric) metric.Aggregate {
	return cmp.Or(r.inputs.learned.aggregates[m.Key], m.Computation.Aggregate)
}

// mayShareTable reports false only if two views are known to read different tables. By the log, each then
// reads something that the other does not. Had they ever been in one statement, both would have all of its tables.
func (r *routes) mayShareTable(a, b *metric.View) bool {
	if a.Metric.Defined() && b.Metric.Defined() {
		compiler := r.sidecar.options.Warehouse.Compiler()
		return compiler.Relation(a.Metric.Source) == compiler.Relation(b.Metric.Source)
	}
	ofA := r.inputs.learned.relations[subjectsOfView(a)[0]]
	ofB := r.inputs.learned.relations[subjectsOfView(b)[0]]
	return containsAll(ofA, ofB) || containsAll(ofB, ofA)
}
