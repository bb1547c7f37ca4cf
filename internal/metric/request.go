package metric

import "slices"

// The limits of the contract.
const (
	MaxRows        = 5000
	MaxEntities    = 1000
	MaxMetrics     = 50
	HistogramBins  = 10
	MinPeers       = 5
	maxDays        = 400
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
	// IDs keeps the caller's order. A tenant request has the tenant's id, and one for everyone has none.
	IDs    []string
	Period Period
	// A second window is CompareTo if an upstream is to compute it, and otherwise Compared. Both may be zero.
	CompareTo Span
	Compared  *Period
	Metrics   []Selection
}

// Selection is one metric of a request. A metric that someone else answers has one view, of the kind ForeignMetric.
type Selection struct {
	Metric  *Metric
	Filters []Filter
	Views   []*View
}

// Foreign reports whether someone else answers the metric.
func (s Selection) Foreign() bool { return s.Views[0].Kind == ForeignMetric }

// Filter passes the rows that have the dimension with one of the values.
type Filter struct {
	Dimension string   `json:"dimension"`
	Values    []string `json:"values"`
}

// ForEveryone reports whether the request is about all people of its tenant.
func (r *Request) ForEveryone() bool { return r.EntityType == Person && len(r.IDs) == 0 }

// Views returns the views of all metrics, in order.
func (r *Request) Views() []*View {
	var views []*View
	for _, selection := range r.Metrics {
		views = append(views, selection.Views...)
	}
	return views
}

// Position is where a view stands in a request.
type Position struct{ Metric, View int }

// PositionOf finds one of the request's views.
func (r *Request) PositionOf(view *View) Position {
	for i, selection := range r.Metrics {
		if j := slices.Index(selection.Views, view); j >= 0 {
			return Position{i, j}
		}
	}
	return Position{}
}
