package route

import (
	"context"
	"fmt"
	"slices"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

// trial names one comparison of our own SQL with the upstream. A disagreement
// counts for the whole metric, so it has neither a tenant nor a shape.
type trial struct {
	Metric     string `json:"metric"`
	Definition string `json:"definition"`
	Tenant     string `json:"tenant,omitzero"`
	Shape      string `json:"shape,omitzero"`
}

func (r *routes) trialOfMetric(m *metric.Metric) trial {
	return trial{Metric: m.Key, Definition: r.definitionOf(m)}
}

// trialOf is the same for views that run the same parts of our compiler.
func (r *routes) trialOf(view *metric.View) trial {
	t := trial{Metric: view.Metric.Key, Definition: r.definitionOf(view.Metrics()...), Tenant: view.Tenant, Shape: string(view.Kind)}
	if len(view.Dimensions) > 0 {
		t.Shape += " grouped"
	}
	if len(view.Filters) > 0 {
		t.Shape += " filtered"
	}
	return t
}

// standing says whether our own SQL may compute a view beside the upstream.
type standing int

const (
	barred standing = iota
	onTrial
	earned
)

func (r *routes) standing(view *metric.View) standing {
	if !r.sidecar.options.OwnSQL || view.NeedsUpstream() || r.objection(view) != "" {
		return barred
	}
	dependsOnCompany := r.aggregateOf(view.Metric) == metric.DistinctCount
	logPending := !r.inputs.learned.dependenciesOf(view).shown && !r.catalogSuffices(view)
	switch {
	case dependsOnCompany:
		return barred
	case r.inputs.learned.agreed[r.trialOf(view)] && !logPending:
		return earned
	default:
		return onTrial
	}
}

// objection returns a reason to think that our SQL does not compute a view as the upstream does, or an empty string.
func (r *routes) objection(view *metric.View) string {
	for _, m := range view.Metrics() {
		if r.inputs.learned.disagreed[r.trialOfMetric(m)] {
			return "it has disagreed with the analytics service"
		}
	}
	logged := r.inputs.learned.dependenciesOf(view)
	reads, _ := r.sidecar.options.Warehouse.Reads(view)
	epochs := r.sidecar.options.Epochs.Latest()
	for _, relation := range logged.relations {
		covers := func(read epoch.Read) bool {
			return read.Relation == relation || epochs[read.Relation].ComesFrom(relation) // the log lists what is under a view too
		}
		if !slices.ContainsFunc(reads, covers) {
			return "the analytics service reads " + relation.String() + ", which the catalog lacks"
		}
	}
	return logged.problem
}

// forcedRoutes has our own SQL compute what the upstream cannot: our extensions, or all that is read under a hold.
type forcedRoutes struct {
	*routes
	needs fragment.Needs
}

func (f *forcedRoutes) forces(view *metric.View) bool {
	return !view.NeedsUpstream() && (f.needs == fragment.OwnSQL || view.NeedsOwnSQL())
}

func (f *forcedRoutes) Route(view *metric.View, neighbours []*metric.View) fragment.Route {
	if f.forces(view) {
		return f.sidecar.options.Warehouse.Route(view)
	}
	return f.routes.Route(view, neighbours)
}

// OwnRoutes implements fragment.Router. A metric that the upstream has too must first have agreed
// with it on period values. If it has not been tried yet, it is tried now, for the request's own entities.
func (s *Sidecar) OwnRoutes(
	ctx context.Context, caller fragment.Caller, request *metric.Request, needs fragment.Needs,
) (fragment.Routes, error) {
	r, err := s.current(ctx, caller)
	if err != nil {
		return nil, err
	}
	forced := r.forExtensions
	if needs == fragment.OwnSQL {
		forced = r.forHolds
	}
	var untried []*metric.View
	for _, view := range request.Views() {
		if view.NeedsUpstream() && view.NeedsOwnSQL() {
			return nil, &fragment.ForwardError{Reason: fragment.NotUnderstood}
		}
		if !forced.forces(view) || view.Metric.Computation.Extended() {
			continue
		}
		plain := plainViewOf(view)
		if objection := r.objection(plain); objection != "" {
			return nil, notEarned(view.Metric, objection)
		}
		sameMetric := func(other *metric.View) bool { return other.Metric == view.Metric }
		if !r.inputs.learned.agreed[r.trialOf(plain)] && !slices.ContainsFunc(untried, sameMetric) {
			untried = append(untried, plain)
		}
	}
	// Each is tried alone, since company would change a distinct count.
	for _, view := range untried {
		if err := s.tryNow(ctx, r, caller, request.IDs, view); err != nil {
			return nil, err
		}
	}
	return forced, nil
}

// plainViewOf returns the period view of a view's metric over its days, which the upstream can answer too.
func plainViewOf(view *metric.View) *metric.View {
	plain := view.As(metric.PeriodView)
	plain.Period = metric.Days(view.Period.Dates())
	plain.Filters = nil
	return plain
}

func (s *Sidecar) tryNow(ctx context.Context, r *routes, caller fragment.Caller, ids []string, view *metric.View) error {
	result := s.try(ctx, r, caller, ids, []*metric.View{view})[view]
	// Agreeing that there are no values proves little, unless the log shows that both read the same.
	readsKnown := r.inputs.learned.dependenciesOf(view).shown || r.catalogSuffices(view)
	switch {
	case result.outcome == agreed, result.valueless && readsKnown:
		return nil
	case result.err != nil:
		return result.err
	case result.outcome == disagreed:
		return notEarned(view.Metric, "it has disagreed with the analytics service")
	default:
		return notEarned(view.Metric, "it has not been compared with the analytics service on any values yet")
	}
}

func notEarned(m *metric.Metric, reason string) error {
	description := fmt.Sprintf("this request needs our own SQL, which may not compute metric %s: %s", m.Key, reason)
	return &metric.Violation{Field: "metrics.metric_key", Description: description, Reason: "UNAVAILABLE"}
}
