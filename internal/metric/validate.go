package metric

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Policy holds the deployment's settings that decide what a request means.
type Policy struct {
	TenantMetrics bool
	TenantPeers   bool
	// Relayed says that there is an upstream. Second windows, pooled views and all that we do not know are then left to it.
	Relayed bool
	// Extensions says that our own SQL may answer beside that upstream.
	Extensions bool
}

// Validate checks the draft against the catalog, in the order that decides
// which fault is reported. Its error is ErrTenantMetricsOff or a *Violation.
func (d *Draft) Validate(catalog *Catalog, tenant string) (*Request, error) {
	if d.entityType == Tenant && !d.policy.TenantMetrics {
		return nil, ErrTenantMetricsOff
	}
	if len(d.metrics) == 0 || len(d.metrics) > MaxMetrics {
		return nil, Invalid("metrics", "a request takes 1 to %d metrics", MaxMetrics)
	}
	ids, err := d.entities(catalog, tenant)
	if err != nil {
		return nil, err
	}
	period, err := d.period.parse("period")
	if err != nil {
		return nil, err
	}
	r := &Request{Tenant: tenant, EntityType: d.entityType, IDs: ids, Period: period}
	if err := d.setSecondWindow(r); err != nil {
		return nil, err
	}
	metrics, err := d.lookUp(catalog)
	if err != nil {
		return nil, err
	}
	for i, m := range metrics {
		selection, err := d.selection(r, m, d.metrics[i], catalog)
		if err != nil {
			return nil, err
		}
		r.Metrics = append(r.Metrics, selection)
	}
	for _, view := range r.Views() {
		if !view.canFit(len(ids)) {
			return nil, TooLarge.At(r.PositionOf(view))
		}
	}
	return r, nil
}

func (d *Draft) setSecondWindow(r *Request) error {
	if d.compareTo == nil {
		return nil
	}
	window, err := d.compareTo.parse("compare_to")
	switch {
	case err != nil:
		return err
	case d.policy.Relayed && window.Instants:
		return Invalid("compare_to", "it must go from one date to another")
	case d.policy.Relayed:
		r.CompareTo = window.Span()
	case d.hasView(func(v draftView) bool { return v.kind == BreakdownView && v.page != nil }):
		return Invalid("compare_to", "a breakdown with pages cannot be compared; ask for each window by itself")
	default:
		r.Compared = &window
	}
	return nil
}

var rankingKeyForm = regexp.MustCompile(`^[a-z][a-z0-9_]*\.[a-z][a-z0-9_]*$`)

const rankingField = "metrics.views.group_limit.rank_by_metric"

// lookUp finds each metric. It gives nil for a foreign one, and for one that ranks by a foreign one.
func (d *Draft) lookUp(catalog *Catalog) ([]*Metric, error) {
	keys := make([]string, len(d.metrics))
	for i, m := range d.metrics {
		keys[i] = strings.TrimSpace(m.key)
		if keys[i] == "" {
			return nil, Invalid("metrics.metric_key", "a metric key is blank")
		}
		if slices.Contains(keys[:i], keys[i]) {
			return nil, Invalid("metrics.metric_key", "metric %.100q is asked for twice", keys[i])
		}
	}
	rankingKeys := make([][]string, len(d.metrics))
	for i, m := range d.metrics {
		for _, view := range m.views {
			if view.limit == nil || view.limit.rankBy == nil {
				continue
			}
			key := fold(*view.limit.rankBy)
			if catalog.Metrics[key] == nil && !rankingKeyForm.MatchString(key) {
				return nil, Invalid(rankingField, "%.100q is not a metric key", key)
			}
			rankingKeys[i] = append(rankingKeys[i], key)
		}
	}
	metrics := make([]*Metric, len(d.metrics))
	for i := range metrics {
		metrics[i] = catalog.Metrics[keys[i]]
		for _, key := range append([]string{keys[i]}, rankingKeys[i]...) {
			if catalog.Metrics[key] != nil {
				continue
			}
			if catalog.Foreign == nil || !catalog.Foreign(key) {
				description := fmt.Sprintf("metric %.100q is unknown or disabled", key)
				return nil, &Violation{Field: "metrics.metric_key", Description: description, Reason: "UNAVAILABLE"}
			}
			metrics[i] = nil
		}
	}
	return metrics, nil
}

// selection checks one metric of r, which is nil if it is foreign.
func (d *Draft) selection(r *Request, m *Metric, draft draftMetric, catalog *Catalog) (Selection, error) {
	common := View{Tenant: r.Tenant, Metric: m, Period: r.Period}
	common.Relay = Relay{EntityType: r.EntityType, CompareTo: r.CompareTo, NoUpstream: !d.policy.Relayed}
	if m == nil {
		common.Kind = ForeignMetric
		common.Metric = &Metric{Key: strings.TrimSpace(draft.key)}
		common.Relay.Raw = draft.raw
		return Selection{Metric: common.Metric, Views: []*View{&common}}, nil
	}
	if !m.measures(r.EntityType) {
		return Selection{}, Invalid("entity.type", "metric %s measures a %s", m.Key, m.EntityType)
	}
	if len(draft.views) == 0 || len(draft.views) > maxViews {
		return Selection{}, Invalid("metrics.views", "metric %s takes 1 to %d views", m.Key, maxViews)
	}
	filters, err := m.filters(draft.filters)
	if err != nil {
		return Selection{}, err
	}
	common.Filters = filters
	selection := Selection{Metric: m, Filters: filters}
	for i, asked := range draft.views {
		same := func(other draftView) bool {
			return other.kind == asked.kind && other.top == asked.top && other.name == asked.name
		}
		if slices.ContainsFunc(draft.views[:i], same) {
			return Selection{}, Invalid("metrics.views", "metric %s has two %s views", m.Key, asked.kind)
		}
		view := new(common)
		if err := view.fill(asked, catalog, d.policy); err != nil {
			return Selection{}, err
		}
		if err := view.fillExtensions(asked, len(r.IDs)); err != nil {
			return Selection{}, err
		}
		selection.Views = append(selection.Views, view)
	}
	return selection, nil
}

// measures reports whether the metric is about such entities. Where we do not know, the upstream judges.
func (m *Metric) measures(entities EntityType) bool {
	return m.EntityType == entities || m.EntityType == ""
}

func (m *Metric) filters(drafts []Filter) ([]Filter, error) {
	if len(drafts) > maxFilters {
		return nil, Invalid("metrics.filters", "a metric takes at most %d filters", maxFilters)
	}
	var filters []Filter
	var taken []string
	for _, draft := range drafts {
		dimension, err := m.dimension("metrics.filters.dimension", draft.Dimension, taken)
		if err != nil {
			return nil, err
		}
		values, err := m.filterValues(draft.Values)
		if err != nil {
			return nil, err
		}
		taken = append(taken, dimension)
		filters = append(filters, Filter{dimension, values})
	}
	slices.SortFunc(filters, func(a, b Filter) int { return strings.Compare(a.Dimension, b.Dimension) })
	return filters, nil
}

// filterValues returns the values sorted and each once. Those of a mapped metric stay
// as they are, even if empty. The others are trimmed, as Insight does.
func (m *Metric) filterValues(texts []string) ([]string, error) {
	if len(texts) == 0 || len(texts) > maxFilterItems {
		return nil, Invalid("metrics.filters.values", "a filter takes 1 to %d values", maxFilterItems)
	}
	values := make([]string, len(texts))
	for i, text := range texts {
		if !m.Mapped() {
			text = strings.TrimSpace(text)
		}
		if text == "" && !m.Mapped() || len(text) > maxFilterBytes {
			return nil, Invalid("metrics.filters.values", "a filter value takes 1 to %d bytes", maxFilterBytes)
		}
		values[i] = text
	}
	slices.Sort(values)
	return slices.Compact(values), nil
}

// dimension returns the declared dimension that text names, unless it is taken.
func (m *Metric) dimension(field, text string, taken []string) (string, error) {
	dimension := fold(text)
	if !slices.Contains(m.Dimensions, dimension) {
		return "", Invalid(field, "metric %s has no dimension %.100q", m.Key, dimension)
	}
	if slices.Contains(taken, dimension) {
		return "", Invalid(field, "dimension %s is named twice", dimension)
	}
	return dimension, nil
}

func fold(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
