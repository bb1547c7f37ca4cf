package route

import (
	"fmt"
	"slices"

	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/upstream"
)

// mismatch says why our catalog is not that of the upstream's release, or returns an empty string.
func mismatch(ours *metric.Catalog, listing *upstream.Listing) string {
	if listing.Absent || len(ours.Metrics) == 0 {
		return ""
	}
	listed := map[string]bool{}
	for _, d := range listing.Metrics {
		listed[d.Key] = true
		m := ours.Metrics[d.Key]
		switch {
		case d.Origin != "builtin":
		case m == nil:
			return "it lacks " + d.Key
		case d.EntityType != "" && d.EntityType != m.EntityType:
			return fmt.Sprintf("its %s measures a %s", d.Key, m.EntityType)
		}
	}
	for _, m := range ours.Sorted() {
		// A service may leave tenant metrics out while they are off, and cannot have our own computations.
		expected := m.EntityType == metric.Person && m.Source.SQL == "" && !m.Computation.Extended()
		if expected && !listed[m.Key] {
			return "the upstream lacks " + m.Key
		}
	}
	return ""
}

// merge returns the metrics that we may answer for: the listing's built-in ones, with our definitions
// where we have them, and those of ours that ownOnly accepts. Any other key is the upstream's to answer.
func merge(ours *metric.Catalog, listing *upstream.Listing, ownOnly func(*metric.Metric) bool) *metric.Catalog {
	unavailable := map[string]bool{}
	catalog := &metric.Catalog{Metrics: map[string]*metric.Metric{}, Foreign: func(key string) bool { return !unavailable[key] }}
	for key, m := range ours.Metrics {
		if ownOnly(m) || listing.Absent && !m.Computation.Extended() {
			catalog.Metrics[key] = m
		}
	}
	for _, d := range listing.Metrics {
		unavailable[d.Key] = unavailable[d.Key] || !d.Available()
		if !listing.BuiltIn(d.Key) {
			delete(catalog.Metrics, d.Key)
			continue
		}
		m := metric.Metric{Key: d.Key, EntityType: d.EntityType, Dimensions: d.Dimensions}
		if defined := ours.Metrics[d.Key]; defined != nil && (ownOnly(defined) || !defined.Computation.Extended()) {
			m = *defined
			m.Dimensions = slices.DeleteFunc(slices.Clone(m.Dimensions), func(name string) bool { return !slices.Contains(d.Dimensions, name) })
		}
		m.Listed = true
		catalog.Metrics[d.Key] = m.WithLabels(d.Labels)
	}
	return catalog
}
