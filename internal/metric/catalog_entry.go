package metric

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var keyForm = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]*$`)

const keyRule = "lower-case letters, digits, '_', '.' and '-'"

// metricEntry is a metric as a file spells it.
type metricEntry struct {
	Key         string     `yaml:"metric_key"`
	SourceKey   string     `yaml:"source_key"`
	Labels      Labels     `yaml:",inline"`
	Subject     *string    `yaml:"subject"`
	Tags        []string   `yaml:"tags"`
	EntityType  EntityType `yaml:"entity_type"`
	Computation yaml.Node  `yaml:"computation"`
	Transform   Transform  `yaml:"transform"`
	CohortKey   string     `yaml:"peer_cohort_key"`
	Inputs      []struct {
		Role    string `yaml:"input_role"`
		Measure string `yaml:"measure_key"`
	} `yaml:"inputs"`
	Dimensions []string     `yaml:"dimensions"`
	Ignored    insightsKeys `yaml:",inline"`

	at position
}

// build checks the entry and returns its metric.
func (e *metricEntry) build(sources map[string]*sourceEntry, cohorts map[string]*Source) (*Metric, error) {
	if !keyForm.MatchString(e.Key) {
		return nil, e.errorAt("metric_key", errors.New("metric_key must be made of "+keyRule))
	}
	source := sources[e.SourceKey]
	if source == nil {
		return nil, e.errorAt("source_key", fmt.Errorf("no source has the key %q", e.SourceKey))
	}
	computation, err := parseComputation(&e.Computation)
	if err != nil {
		return nil, e.errorAt("computation", err)
	}
	measures, err := e.measures(computation, source)
	if err != nil {
		return nil, e.errorAt("inputs", err)
	}
	e.setDefaults(source)
	if err := e.checkOptionalKeys(source); err != nil {
		return nil, err
	}
	m := Metric{
		Key:         e.Key,
		Subject:     e.Subject,
		Tags:        e.Tags,
		Source:      source.built,
		EntityType:  e.EntityType,
		Computation: computation,
		Measures:    measures,
		Transform:   e.Transform,
		CohortKey:   e.CohortKey,
		Cohorts:     cohorts[e.CohortKey],
		Dimensions:  e.Dimensions,
	}
	return m.WithLabels(e.Labels), nil
}

// errorAt reports a fault at the line of one of the entry's keys.
func (e *metricEntry) errorAt(key string, cause error) error {
	return e.at.errorf(key, "metric %q: %v", e.Key, cause)
}

func (e *metricEntry) setDefaults(source *sourceEntry) {
	if e.Dimensions == nil && source.built.Mapping != nil {
		e.Dimensions = source.dimensionKeys()
	}
	e.Labels.Label = cmp.Or(e.Labels.Label, e.Key)
	e.Labels.Format = cmp.Or(e.Labels.Format, "decimal")
	e.Labels.Direction = cmp.Or(e.Labels.Direction, "neutral")
	e.EntityType = cmp.Or(e.EntityType, Person)
}

func (e *metricEntry) checkOptionalKeys(source *sourceEntry) error {
	if err := oneOf("format", e.Labels.Format, "integer", "decimal", "currency", "percent"); err != nil {
		return e.errorAt("format", err)
	}
	if err := oneOf("direction", e.Labels.Direction, "higher_is_better", "lower_is_better", "neutral"); err != nil {
		return e.errorAt("direction", err)
	}
	if err := oneOf("entity_type", string(e.EntityType), string(Person), string(Tenant)); err != nil {
		return e.errorAt("entity_type", err)
	}
	if mapping := source.built.Mapping; mapping != nil && mapping.Entity == "" && e.EntityType == Person {
		return e.errorAt("source_key", fmt.Errorf("it is about people, so source %q needs columns: {entity: ...}", e.SourceKey))
	}
	if err := e.Transform.check(); err != nil {
		return e.errorAt("transform", err)
	}
	if err := checkDimensions(e.Dimensions, source); err != nil {
		return e.errorAt("dimensions", err)
	}
	if e.CohortKey != "" && !keyForm.MatchString(e.CohortKey) {
		return e.errorAt("peer_cohort_key", errors.New("peer_cohort_key must be made of "+keyRule))
	}
	return nil
}

// measures returns the inputs in the order that Metric.Measures gives.
func (e *metricEntry) measures(computation Computation, source *sourceEntry) ([]string, error) {
	aggregate := computation.Aggregate
	mapping := source.built.Mapping
	if aggregate == Count && mapping != nil && len(e.Inputs) == 0 { // every row counts, whatever the measure
		return []string{""}, nil
	}
	roles := []string{"value"}
	if aggregate == Ratio {
		roles = []string{"numerator", "denominator"}
	}
	measures := make([]string, len(roles))
	for _, input := range e.Inputs {
		if !source.allowsMeasure(input.Measure) {
			return nil, fmt.Errorf("source %q has no measure %q", e.SourceKey, input.Measure)
		}
		if i := slices.Index(roles, cmp.Or(input.Role, "value")); i >= 0 {
			measures[i] = input.Measure
		}
	}
	if len(e.Inputs) != len(roles) || slices.Contains(measures, "") {
		return nil, fmt.Errorf("%s needs one input with a measure_key for each input_role of: %s",
			aggregate, strings.Join(roles, ", "))
	}
	for i, measure := range measures {
		if mapping != nil && computation.CountsSubjects(i) && mapping.Measures[measure].Subject == "" {
			return nil, fmt.Errorf("it counts subjects, so measure %q needs one, as in {key: %[1]s, subject: a_column}", measure)
		}
	}
	return measures, nil
}

func (t Transform) check() error {
	for _, value := range []*float64{t.Multiplier, t.Offset, t.ClampMin, t.ClampMax} {
		if value != nil && !finite(*value) {
			return errors.New("a transform takes finite numbers")
		}
	}
	if t.ClampMin != nil && t.ClampMax != nil && *t.ClampMin > *t.ClampMax {
		return errors.New("clamp_min is above clamp_max")
	}
	return nil
}

func checkDimensions(dimensions []string, source *sourceEntry) error {
	for i, dimension := range dimensions {
		switch {
		case !keyForm.MatchString(dimension):
			return fmt.Errorf("dimension %q must be made of %s", dimension, keyRule)
		case slices.Contains(dimensions[:i], dimension):
			return fmt.Errorf("dimension %q is listed twice", dimension)
		case !source.allowsDimension(dimension):
			return fmt.Errorf("source %q has no dimension %q", source.Source.Key, dimension)
		}
	}
	return nil
}

func oneOf(key, value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s %q is none of: %s", key, value, strings.Join(allowed, ", "))
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
