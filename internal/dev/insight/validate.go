package insight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"uuid"

	"github.com/metricache/metricache/internal/metric"
)

// Insight's limits.
const (
	maxIDs     = 1000
	maxMetrics = 50
	maxDays    = 400
	maxGroups  = 50
	maxRows    = 5000
)

// validate checks a request, and rewrites it in the form that a reply echoes.
func (r *request) validate() *problem {
	if refused := r.Entity.validate(); refused != nil {
		return refused
	}
	if refused := validateWindow("period", r.Period); refused != nil {
		return refused
	}
	if r.CompareTo != nil {
		if refused := validateWindow("compare_to", *r.CompareTo); refused != nil {
			return refused
		}
	}
	if len(r.Metrics) == 0 || len(r.Metrics) > maxMetrics {
		return invalid("metrics", "too few or too many metrics")
	}
	seen := map[string]bool{}
	for i := range r.Metrics {
		m := &r.Metrics[i]
		if refused := m.validate(fmt.Sprintf("metrics[%d]", i), r.Entity.Type); refused != nil {
			return refused
		}
		if seen[m.Key] {
			return invalid("metrics", "a metric is named twice")
		}
		seen[m.Key] = true
	}
	for _, v := range r.views() {
		if r.expectedRows(v) > maxRows {
			return tooLarge(v.field)
		}
	}
	return nil
}

func (e *entity) validate() *problem {
	if e.Type == tenantEntity && len(e.IDs) == 0 {
		return nil
	}
	if e.Type != personEntity {
		return invalid("entity.type", "neither people nor the tenant")
	}
	var ids []string
	for _, text := range e.IDs {
		text = strings.TrimSpace(text)
		if text == "" {
			continue
		}
		id, err := uuid.Parse(text)
		if err != nil || id == uuid.Nil() {
			return invalid("entity.ids", "not a person's id")
		}
		if !slices.Contains(ids, id.String()) {
			ids = append(ids, id.String())
		}
	}
	if len(ids) == 0 || len(ids) > maxIDs {
		return invalid("entity.ids", "too few or too many people")
	}
	e.IDs = ids
	return nil
}

func validateWindow(field string, window metric.Span) *problem {
	first, err := time.Parse(time.DateOnly, window.From)
	if err != nil {
		return invalid(field+".from", "not a date")
	}
	last, err := time.Parse(time.DateOnly, window.To)
	if err != nil {
		return invalid(field+".to", "not a date")
	}
	if last.Before(first) || last.After(first.AddDate(0, 0, maxDays-1)) {
		return invalid(field, "reversed or too long")
	}
	return nil
}

func (m *askedMetric) validate(field, entityType string) *problem {
	m.Key = strings.TrimSpace(m.Key)
	found, ok := findDefinition(m.Key)
	if !ok {
		return badField(field+".metric_key", "UNAVAILABLE", "no such metric")
	}
	m.definition = found
	if found.source.entityType != entityType {
		return invalid(field+".metric_key", "a metric of another entity type")
	}
	if refused := m.validateFilters(field + ".filters"); refused != nil {
		return refused
	}
	if len(m.Views) == 0 {
		return invalid(field+".views", "no view")
	}
	seen := map[string]bool{}
	for i := range m.Views {
		v := &m.Views[i]
		v.metric = m
		v.field = fmt.Sprintf("%s.views[%d]", field, i)
		if seen[v.Kind] {
			return invalid(v.field, "a kind of view is named twice")
		}
		seen[v.Kind] = true
		if refused := v.validate(); refused != nil {
			return refused
		}
	}
	return nil
}

func (m *askedMetric) validateFilters(field string) *problem {
	seen := map[string]bool{}
	for i := range m.Filters {
		f := &m.Filters[i]
		f.Dimension = normalName(f.Dimension)
		if seen[f.Dimension] || !slices.Contains(m.definition.source.dimensions, f.Dimension) {
			return invalid(field, "a repeated or unknown dimension")
		}
		seen[f.Dimension] = true
		if len(f.Values) == 0 {
			return invalid(field, "no values")
		}
		for j, value := range f.Values {
			f.Values[j] = strings.TrimSpace(value)
		}
		slices.Sort(f.Values)
		f.Values = slices.Compact(f.Values)
	}
	slices.SortFunc(m.Filters, func(a, b filter) int { return cmp.Compare(a.Dimension, b.Dimension) })
	return nil
}

func (v *view) validate() *problem {
	v.Bucket = cmp.Or(v.Bucket, "day")
	if bucketSQL[v.Bucket] == "" {
		return invalid(v.field+".bucket", "no such bucket")
	}
	for i := range v.Dimensions {
		v.Dimensions[i] = normalName(v.Dimensions[i])
		if !slices.Contains(v.metric.definition.source.dimensions, v.Dimensions[i]) {
			return invalid(v.field+".dimensions", "no such dimension")
		}
	}
	if !v.suitsItsMetric() {
		return invalid(v.field, "the metric has no such view")
	}
	if v.Limit != nil {
		return v.validateLimit()
	}
	return nil
}

func (v *view) suitsItsMetric() bool {
	d := v.metric.definition
	switch v.Kind {
	case periodView, timeseriesView:
		return true
	case peerView:
		return d.source.entityType == personEntity
	case breakdownView, rollupView:
		return len(v.Dimensions) > 0
	case histogramView:
		return d.computation == median || d.computation == percentile
	case unattributedView:
		return d.computation == sum && d.source.entityType == personEntity
	default:
		return false
	}
}

func (v *view) validateLimit() *problem {
	field := v.field + ".group_limit"
	if len(v.Dimensions) == 0 || v.Limit.Count < 1 || v.Limit.Count > maxGroups {
		return invalid(field, "it needs dimensions, and a count from 1 to 50")
	}
	ranking, ok := findDefinition(cmp.Or(normalName(v.Limit.RankBy), v.metric.Key))
	if !ok || ranking.source != v.metric.definition.source {
		return invalid(field+".rank_by_metric", "not a metric with the same dimensions")
	}
	v.Limit.ranking = &askedMetric{Key: ranking.key, Filters: v.metric.Filters, definition: ranking}
	return nil
}

// expectedRows is a view's size, as far as it is known before any query.
func (r *request) expectedRows(v *view) int {
	entities := max(1, len(r.Entity.IDs))
	switch {
	case v.Kind == histogramView && len(v.Dimensions) == 0:
		return entities * binCount
	case v.Kind == timeseriesView:
		groups := 1
		if v.Limit != nil {
			groups = v.Limit.Count
			if v.Limit.Remainder {
				groups++
			}
		}
		return entities * groups * (len(bucketStarts(r.Period, v.Bucket)) + 1)
	default:
		return entities
	}
}

func normalName(name string) string { return strings.ToLower(strings.TrimSpace(name)) }
