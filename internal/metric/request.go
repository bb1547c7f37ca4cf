package metric

import "github.com/go-json-experiment/json/jsontext"

// The limits of the contract.
const (
	MaxRows        = 5000
	HistogramBins  = 10
	MinPeers       = 5
	maxEntities    = 1000
	maxDays        = 400
	maxMetrics     = 50
	maxFilters     = 10
	maxFilterItems = 100
	maxFilterBytes = 512
	maxGroups      = 50
	maxViews       = 20
	maxQuantiles   = 20
	maxDepth       = 64
)

// Request is a validated request in canonical form. It never changes once built.
type Request struct {
	Tenant     string
	EntityType EntityType
	// IDs keeps the caller's order. A tenant request has the tenant's id.
	IDs     []string
	Period  Period
	Metrics []Selection
}

// Selection is one metric of a request.
type Selection struct {
	Key     string
	Filters []Filter
	Views   []*View
	// Metric is nil for a metric that someone else answers, and Foreign then
	// holds it as the caller wrote it.
	Metric  *Metric
	Foreign jsontext.Value
}

// Filter passes the rows that have the dimension with one of the values.
type Filter struct {
	Dimension string   `json:"dimension"`
	Values    []string `json:"values"`
}

// Kind names a view.
type Kind string

// The kinds of view. Callers cannot ask for CohortsView, which says who is in which cohort.
const (
	PeriodView     Kind = "period"
	PeerView       Kind = "peer"
	TimeseriesView Kind = "timeseries"
	BreakdownView  Kind = "breakdown"
	HistogramView  Kind = "histogram"
	TopView        Kind = "top"
	CohortsView    Kind = "cohorts"
)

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

// PerEntity reports whether the view's result is a list with at most one row for each entity.
func (v *View) PerEntity() bool { return v.Kind == PeriodView || v.Kind == PeerView }

// Basis returns the views that v is read out of. A peer view needs everyone's
// period values and cohorts, and a top view period values; any other is its own basis.
func (v *View) Basis() []*View {
	if v.Kind != PeerView && v.Kind != TopView {
		return []*View{v}
	}
	basis := []*View{{Kind: PeriodView, Tenant: v.Tenant, Metric: v.Metric, Period: v.Period, Filters: v.Filters}}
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

// EstimatedBytes is a generous guess at the memory that answering the request takes.
func (r *Request) EstimatedBytes() (bytes int) {
	const idBytes, rowBytes, pointBytes, dimensionBytes, likelyGroups = 40, 250, 60, 80, 100
	for _, s := range r.Metrics {
		bytes += idBytes * len(r.IDs)
		for _, v := range s.Views {
			rows := v.ProjectedRows(len(r.IDs))
			if len(v.Dimensions) > 0 && v.Limit == nil {
				rows *= likelyGroups
			}
			rows = min(rows, MaxRows)
			bytes += rows*pointBytes + rows/v.SeriesRows()*(rowBytes+dimensionBytes*(len(v.Dimensions)+len(v.Quantiles)))
		}
	}
	return bytes
}
