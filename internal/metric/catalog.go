// Package metric holds the plain values of the metric-results contract: the
// catalog, requests and their validation, and results. It does no I/O.
package metric

import (
	"crypto/sha256"
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"time"
)

// Catalog is the set of metrics that can be asked for. It never changes once built.
type Catalog struct {
	Metrics map[string]*Metric
	// Foreign reports whether someone else answers a key that Metrics lacks.
	// When it is nil, nobody does.
	Foreign func(key string) bool
}

// Source is a stream of observations: a table, or a statement that yields its rows.
type Source struct {
	Key                string
	Database, Table    string // an empty Database means the connection's
	SQL                string
	RevisionWindowDays *int
	// Mapping is nil if the rows have the columns of an observation.
	Mapping *Mapping `json:",omitzero"`
}

// Labels is how a metric presents itself. It has no effect on any value.
type Labels struct {
	Label       string         `json:"label"                yaml:"label"`
	ShortLabel  *string        `json:"short_label,omitzero" yaml:"short_label"`
	Description *string        `json:"description,omitzero" yaml:"description"`
	Explanation *string        `json:"explanation,omitzero" yaml:"explanation"`
	Unit        *string        `json:"unit"                 yaml:"unit"`
	Format      string         `json:"format"               yaml:"format"`
	Direction   string         `json:"direction"            yaml:"direction"`
	Drilldown   jsontext.Value `json:"drilldown,omitempty"  yaml:"-"`
}

// Metric is one definition from the catalog. One that only an upstream's listing
// has is a key, labels and dimensions: it has no Source, and may have no EntityType.
type Metric struct {
	Key         string
	Labels      Labels
	Subject     *string
	Tags        []string
	Source      *Source
	EntityType  EntityType
	Computation Computation
	// Measures holds the one input, or a ratio's numerator and denominator.
	Measures   []string
	Transform  Transform
	CohortKey  string
	Cohorts    *Source // if the catalog maps a table for that key
	Dimensions []string
	// Listed says that the labels are those of an upstream's listing.
	Listed bool

	head, computation []byte
	definition        string
}

// EntityType says what a metric measures.
type EntityType string

// The entity types.
const (
	Person EntityType = "person"
	Tenant EntityType = "tenant"
)

// Aggregate names a way to turn observations into one value.
type Aggregate string

// The aggregates.
const (
	Sum           Aggregate = "sum"
	Ratio         Aggregate = "ratio"
	Median        Aggregate = "median"
	DistinctCount Aggregate = "distinct_count"
	Percentile    Aggregate = "percentile"
	Deviation     Aggregate = "stddev"
	// Insight has none of the following.
	Count    Aggregate = "count"
	Mean     Aggregate = "mean"
	Min      Aggregate = "min"
	Max      Aggregate = "max"
	Quantile Aggregate = "quantile"
	Increase Aggregate = "increase"
)

// Computation is an aggregate with its arguments.
type Computation struct {
	Aggregate Aggregate `json:"computation"`
	Scale     *float64  `json:"scale,omitzero"`
	Level     *float64  `json:"level,omitzero"`
	Q         *float64  `json:"q,omitzero"`
	// PerSubject says that a ratio's denominator counts different pairs of an entity and a subject.
	PerSubject bool `json:"-"`
	// Lookback is how far before a period an increase looks for the sample to start from.
	Lookback time.Duration `json:"-"`
}

// Extended reports whether the computation is one of our own, which only the warehouse origin has.
func (c Computation) Extended() bool {
	return slices.Contains([]Aggregate{Count, Mean, Min, Max, Quantile, Increase}, c.Aggregate)
}

// HasHistogram reports whether each observation is a value of the metric in its own right.
func (c Computation) HasHistogram() bool {
	return slices.Contains([]Aggregate{Median, Percentile, Deviation, Mean, Min, Max, Quantile}, c.Aggregate)
}

// CountsSubjects reports whether it needs the subjects of one of its inputs, and not the values.
func (c Computation) CountsSubjects(input int) bool {
	return c.Aggregate == DistinctCount || c.PerSubject && input == 1
}

// Transform is clamp(multiplier × x + offset), applied after aggregating.
type Transform struct {
	Multiplier *float64 `yaml:"multiplier"`
	Offset     *float64 `yaml:"offset"`
	ClampMin   *float64 `yaml:"clamp_min"`
	ClampMax   *float64 `yaml:"clamp_max"`
}

// WithLabels returns a copy of m that presents itself with labels.
func (m Metric) WithLabels(labels Labels) *Metric {
	m.Labels = labels
	m.head = OpenObject(Marshal(struct {
		Key string `json:"metric_key"`
		Labels
	}{m.Key, labels}))
	m.computation = Marshal(m.Computation)
	if m.Defined() {
		definition := fmt.Appendf(nil, "%s %s %q %s %q %q %d %t %s",
			Marshal(m.Source), m.computation, m.Measures, Marshal(m.Transform), m.EntityType, m.CohortKey, m.Computation.Lookback,
			m.Computation.PerSubject, Marshal(m.Cohorts))
		m.definition = fmt.Sprintf("%.12x", sha256.Sum256(definition))
	}
	return &m
}

// Head is the start of the metric's result: an unclosed JSON object with its key and labels.
func (m *Metric) Head() []byte { return m.head }

// ComputationJSON is an object with the members of the metric's result that name its computation.
func (m *Metric) ComputationJSON() []byte { return m.computation }

// DefinitionDigest identifies how the metric is computed. It is empty if we do not know.
func (m *Metric) DefinitionDigest() string { return m.definition }

// Defined reports whether we know how the metric is computed.
func (m *Metric) Defined() bool { return m.Source != nil }
