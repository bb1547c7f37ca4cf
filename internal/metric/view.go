package metric

import (
	"cmp"
	"encoding/json/jsontext"
	"slices"
)

// Kind names a view.
type Kind string

// The kinds of view that callers ask for.
const (
	PeriodView     Kind = "period"
	PeerView       Kind = "peer"
	TimeseriesView Kind = "timeseries"
	BreakdownView  Kind = "breakdown"
	HistogramView  Kind = "histogram"
	RollupView     Kind = "rollup"
	TopView        Kind = "top"
)

// The kinds of view that stand for something else.
const (
	// CohortsView says who is in which cohort.
	CohortsView Kind = "cohorts"
	// AbsenceView is the absence_context of an upstream's reply: who of the requested people was on leave.
	AbsenceView Kind = "absence_context"
	// UnknownView is one that only the upstream may know.
	UnknownView Kind = "unknown"
	// ForeignMetric is the whole result of a metric that only the upstream can answer.
	ForeignMetric Kind = "foreign"
)

// The kinds of view that an upstream sends in place of one that it could not compute.
const (
	ErrorView    Kind = "error"
	NotReadyView Kind = "not_ready"
)

// Failure reports whether a view of this kind in an upstream's reply stands in place of one that it could not compute.
func (k Kind) Failure() bool { return k == ErrorView || k == NotReadyView }

// View is one view of one metric, with all that decides its result but the entities.
type View struct {
	Kind       Kind
	Tenant     string
	Metric     *Metric
	Period     Period
	Filters    []Filter
	CohortKey  string // empty when the peers are the whole tenant
	Bucket     Bucket
	Dimensions []string
	Limit      *GroupLimit

	// Insight has none of the following.
	Auto      bool // Bucket is the finest that may fit, and gives way to a coarser one if it does not
	Quantiles []float64
	Top       Top
	Page      *Page
	WithParts bool // each point of a ratio has its numerator and denominator too

	Relay Relay
}

// Relay is the part of a view that we pass on to an upstream, and that our own SQL does not read.
type Relay struct {
	// NoUpstream says that there is none, so that our own SQL computes pooled views too.
	NoUpstream bool
	EntityType EntityType
	CompareTo  Span
	// CohortKey is the one that the caller named, for a metric whose own we do not know.
	CohortKey *string
	// Name is that of an UnknownView. Raw is that view, or a ForeignMetric, as the caller wrote it.
	Name string
	Raw  jsontext.Value
}

// Top keeps Count entities: those with the highest values, or the lowest.
type Top struct {
	Count  int
	Lowest bool
}

// GroupLimit keeps the Count groups that rank highest by RankBy.
type GroupLimit struct {
	Count     int
	RankBy    *Metric
	Remainder bool
}

// EntityType is that of the entities that the view is asked for.
func (v *View) EntityType() EntityType { return cmp.Or(v.Relay.EntityType, v.Metric.EntityType) }

// Metrics returns the view's metric, and the one that it ranks by if it has a group limit.
func (v *View) Metrics() []*Metric {
	if v.Limit == nil {
		return []*Metric{v.Metric}
	}
	return []*Metric{v.Metric, v.Limit.RankBy}
}

// PerEntity reports whether the view's result is a list with at most one row for each entity.
func (v *View) PerEntity() bool {
	return v.Kind == PeriodView || v.Kind == PeerView || v.Kind == AbsenceView
}

// Pooled reports whether the view's rows are about all requested entities together.
func (v *View) Pooled() bool {
	return v.Kind == RollupView || v.Kind == HistogramView && len(v.Dimensions) > 0
}

// Opaque reports whether we know nothing of the view but how the caller wrote it.
func (v *View) Opaque() bool { return v.Kind == UnknownView || v.Kind == ForeignMetric }

// NeedsUpstream reports whether our own SQL cannot compute the view.
func (v *View) NeedsUpstream() bool {
	undefined := slices.ContainsFunc(v.Metrics(), func(m *Metric) bool { return !m.Defined() })
	compares := v.Relay.CompareTo != Span{}
	upstreamPools := v.Pooled() && !v.Relay.NoUpstream
	return undefined || compares || upstreamPools || v.Opaque() || v.Kind == AbsenceView
}

// NeedsOwnSQL reports whether the view uses something that we have and Insight does not.
func (v *View) NeedsOwnSQL() bool {
	ownComputation := slices.ContainsFunc(v.Metrics(), func(m *Metric) bool { return m.Computation.Extended() })
	ownView := v.Kind == TopView || v.Quantiles != nil || v.Page != nil || v.WithParts
	ownTime := v.Period.Instants || v.Bucket.Fine() || v.Auto
	return ownComputation || ownView || ownTime
}

// Subject names what the view's stored results are dropped with: its metric, unless all metrics share it.
func (v *View) Subject() string {
	if v.Kind == CohortsView || v.Kind == AbsenceView {
		return string(v.Kind)
	}
	return v.Metric.Key
}

// As returns a view of the same metric, windows and filters, of a kind that takes no arguments.
func (v *View) As(kind Kind) *View {
	relay := Relay{EntityType: v.Relay.EntityType, CompareTo: v.Relay.CompareTo, NoUpstream: v.Relay.NoUpstream}
	return &View{Kind: kind, Tenant: v.Tenant, Metric: v.Metric, Period: v.Period, Filters: v.Filters, Relay: relay}
}

// Basis returns the views that v is read out of. A peer view needs everyone's
// period values and cohorts, and a top view period values; any other is its own basis.
func (v *View) Basis() []*View {
	if v.Kind != PeerView && v.Kind != TopView {
		return []*View{v}
	}
	basis := []*View{v.As(PeriodView)}
	if v.CohortKey != "" {
		basis = append(basis, &View{Kind: CohortsView, Tenant: v.Tenant, Metric: v.Metric, CohortKey: v.CohortKey})
	}
	return basis
}

// ProjectedRows is the size of the view for so many entities, as far as it is
// known before computing: dimensions without a limit count as one group.
func (v *View) ProjectedRows(entities int) int {
	groups := 1
	if v.Limit != nil {
		groups = v.Limit.Count
		if v.Limit.Remainder {
			groups++
		}
	}
	if v.Pooled() {
		entities = 1
	}
	return entities * groups * v.SeriesRows()
}

// SeriesRows is how many rows one series of the view counts for.
func (v *View) SeriesRows() int {
	switch v.Kind {
	case TimeseriesView:
		return v.Period.CountBuckets(v.Bucket) + 1
	case HistogramView:
		return HistogramBins
	default:
		return 1
	}
}
