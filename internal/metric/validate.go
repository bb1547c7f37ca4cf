package metric

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"
)

// Policy holds the deployment's settings that decide what a request means.
type Policy struct {
	TenantMetrics bool
	TenantPeers   bool
}

// Validate checks the draft against the catalog, in the order that decides
// which fault is reported. Its error is ErrTenantMetricsOff or a *Violation.
func (d *Draft) Validate(catalog *Catalog, tenant string, policy Policy) (*Request, error) {
	if d.entityType == Tenant && !policy.TenantMetrics {
		return nil, ErrTenantMetricsOff
	}
	if len(d.metrics) == 0 || len(d.metrics) > maxMetrics {
		return nil, Invalid("metrics", "a request takes 1 to %d metrics", maxMetrics)
	}
	r := &Request{Tenant: tenant, EntityType: d.entityType}
	var err error
	if r.IDs, err = d.entities(tenant); err != nil {
		return nil, err
	}
	if r.Period, err = d.period.parse(); err != nil {
		return nil, err
	}
	if r.Metrics, err = d.lookUp(catalog); err != nil {
		return nil, err
	}
	for i := range r.Metrics {
		if s := &r.Metrics[i]; s.Metric != nil {
			if err := r.fill(s, d.metrics[i], catalog, policy); err != nil {
				return nil, err
			}
		}
	}
	for i, s := range r.Metrics {
		for j, view := range s.Views {
			if view.Page == nil && view.ProjectedRows(len(r.IDs)) > MaxRows || view.Page != nil && view.SeriesRows() > view.Page.Size {
				return nil, TooLarge.At(i, j)
			}
		}
	}
	return r, nil
}

// ParseID returns the canonical spelling of a UUID that is not nil.
func ParseID(text string) (string, bool) {
	text = strings.TrimSpace(text)
	id, err := uuid.Parse(text)
	// Parse takes any two characters for the braces; Validate does not.
	return id.String(), err == nil && id != uuid.Nil && uuid.Validate(text) == nil
}

func (d *Draft) entities(tenant string) ([]string, error) {
	if d.entityType == Tenant {
		for _, m := range d.metrics {
			if slices.ContainsFunc(m.views, func(v draftView) bool { return v.kind == PeerView }) {
				return nil, Invalid("metrics.views", "a tenant has no peer view")
			}
		}
		return []string{tenant}, nil
	}
	if d.entityType != Person {
		return nil, Invalid("entity.type", "the entity type must be person or tenant")
	}
	var ids []string
	seen := make(map[string]bool, len(d.ids))
	for i, text := range d.ids {
		id, ok := ParseID(text)
		if !ok && strings.TrimSpace(text) != "" {
			return nil, Invalid("entity.ids", "the id at index %d is not a person's UUID", i)
		}
		if ok && !seen[id] {
			seen[id], ids = true, append(ids, id)
		}
	}
	if len(ids) == 0 || len(d.ids) > maxEntities {
		return nil, Invalid("entity.ids", "a request takes 1 to %d ids", maxEntities)
	}
	return ids, nil
}

var rankingKeyForm = regexp.MustCompile(`^[a-z][a-z0-9_]*\.[a-z][a-z0-9_]*$`)

const rankingField = "metrics.views.group_limit.rank_by_metric"

// lookUp finds each metric. One that ranks by a foreign metric is foreign too.
func (d *Draft) lookUp(catalog *Catalog) ([]Selection, error) {
	selections := make([]Selection, len(d.metrics))
	needs := make([][]string, len(d.metrics))
	for i, m := range d.metrics {
		key := strings.TrimSpace(m.key)
		if key == "" {
			return nil, Invalid("metrics.metric_key", "a metric key is blank")
		}
		if slices.ContainsFunc(selections[:i], func(s Selection) bool { return s.Key == key }) {
			return nil, Invalid("metrics.metric_key", "metric %.100q is asked for twice", key)
		}
		selections[i], needs[i] = Selection{Key: key, Metric: catalog.Metrics[key]}, []string{key}
	}
	for i, m := range d.metrics {
		for _, view := range m.views {
			if view.limit == nil || view.limit.rankBy == nil {
				continue
			}
			key := fold(*view.limit.rankBy)
			if catalog.Metrics[key] == nil && !rankingKeyForm.MatchString(key) {
				return nil, Invalid(rankingField, "%.100q is not a metric key", key)
			}
			needs[i] = append(needs[i], key)
		}
	}
	for i, keys := range needs {
		for _, key := range keys {
			if catalog.Metrics[key] != nil {
				continue
			}
			if catalog.Foreign == nil || !catalog.Foreign(key) {
				return nil, &Violation{"metrics.metric_key", fmt.Sprintf("metric %.100q is unknown or disabled", key), "UNAVAILABLE"}
			}
			selections[i].Metric, selections[i].Foreign = nil, d.metrics[i].raw
		}
	}
	return selections, nil
}

func (r *Request) fill(s *Selection, draft draftMetric, catalog *Catalog, policy Policy) (err error) {
	if s.Metric.EntityType != r.EntityType {
		return Invalid("entity.type", "metric %s measures a %s", s.Key, s.Metric.EntityType)
	}
	if len(draft.views) == 0 || len(draft.views) > maxViews {
		return Invalid("metrics.views", "metric %s takes 1 to %d views", s.Key, maxViews)
	}
	if s.Filters, err = s.Metric.filters(draft.filters); err != nil {
		return err
	}
	for _, d := range draft.views {
		top := Top{int(min(d.count, maxEntities+1)), d.lowest}
		if slices.ContainsFunc(s.Views, func(v *View) bool { return v.Kind == d.kind && v.Top == top }) {
			return Invalid("metrics.views", "metric %s has two %s views", s.Key, d.kind)
		}
		view := &View{Kind: d.kind, Tenant: r.Tenant, Metric: s.Metric, Period: r.Period, Filters: s.Filters, Top: top}
		if err := view.fill(d, catalog, policy); err != nil {
			return err
		}
		if err := view.fillExtensions(d, len(r.IDs)); err != nil {
			return err
		}
		s.Views = append(s.Views, view)
	}
	return nil
}

func (m *Metric) filters(drafts []Filter) ([]Filter, error) {
	if len(drafts) > maxFilters {
		return nil, Invalid("metrics.filters", "a metric takes at most %d filters", maxFilters)
	}
	var filters []Filter
	var dimensions []string
	for _, draft := range drafts {
		dimension, err := m.dimension("metrics.filters.dimension", draft.Dimension, dimensions)
		if err != nil {
			return nil, err
		}
		if len(draft.Values) == 0 || len(draft.Values) > maxFilterItems {
			return nil, Invalid("metrics.filters.values", "a filter takes 1 to %d values", maxFilterItems)
		}
		values := make([]string, len(draft.Values))
		for i, value := range draft.Values {
			if values[i] = strings.TrimSpace(value); values[i] == "" || len(values[i]) > maxFilterBytes {
				return nil, Invalid("metrics.filters.values", "a filter value takes 1 to %d bytes", maxFilterBytes)
			}
		}
		slices.Sort(values)
		dimensions, filters = append(dimensions, dimension), append(filters, Filter{dimension, slices.Compact(values)})
	}
	slices.SortFunc(filters, func(a, b Filter) int { return strings.Compare(a.Dimension, b.Dimension) })
	return filters, nil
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
