package metric

import (
	"maps"
	"slices"
)

// Listing is the body of GET /v1/metric-definitions.
type Listing struct {
	Metrics []Definition `json:"metrics"`
}

// Definition is one metric of a Listing.
type Definition struct {
	Key        string     `json:"metric_key"`
	EntityType EntityType `json:"entity_type"`
	Labels
	Subject            *string  `json:"subject,omitzero"`
	Dimensions         []string `json:"dimensions"`
	Tags               []string `json:"tags"`
	Enabled            bool     `json:"is_enabled"`
	Origin             string   `json:"origin"`
	SchemaStatus       string   `json:"schema_status"`
	RevisionWindowDays *int     `json:"revision_window_days,omitzero"`
}

// Available reports whether the metric can be asked for.
func (d Definition) Available() bool { return d.Enabled && d.SchemaStatus != "error" }

// Sorted returns the catalog's metrics by key.
func (c *Catalog) Sorted() []*Metric {
	metrics := make([]*Metric, 0, len(c.Metrics))
	for _, key := range slices.Sorted(maps.Keys(c.Metrics)) {
		metrics = append(metrics, c.Metrics[key])
	}
	return metrics
}

// Listing describes the catalog. A metric with its own SQL is custom, so a
// cache in front of this one forwards it.
func (c *Catalog) Listing(policy Policy) Listing {
	var listing Listing
	for _, m := range c.Sorted() {
		if m.EntityType == Tenant && !policy.TenantMetrics {
			continue
		}
		origin := "builtin"
		if m.Source.SQL != "" {
			origin = "custom"
		}
		listing.Metrics = append(listing.Metrics, Definition{
			Key: m.Key, EntityType: m.EntityType, Labels: m.Labels, Subject: m.Subject, Dimensions: m.Dimensions,
			Tags: m.Tags, Enabled: true, Origin: origin, SchemaStatus: "unchecked",
			RevisionWindowDays: m.Source.RevisionWindowDays,
		})
	}
	return listing
}
