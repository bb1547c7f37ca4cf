package metric

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

var (
	keyForm   = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]*$`)
	tableForm = regexp.MustCompile(`^(?:([\w-]+)\.)?([\w-]+)$`)
)

const keyRule = "lower-case letters, digits, '_', '.' and '-'"

// sourceEntry is a source as a file spells it.
type sourceEntry struct {
	Source struct {
		Key                string `yaml:"key"`
		Kind               string `yaml:"kind"`
		Table              string `yaml:"source_ref"`
		SQL                string `yaml:"observation_sql"`
		EvidenceTable      string `yaml:"evidence_ref"`
		RevisionWindowDays *int   `yaml:"revision_window_days"`
	} `yaml:"source"`
	Measures   []measureEntry `yaml:"measures"`
	Dimensions []string       `yaml:"dimensions"`

	at    position
	built *Source
}

type measureEntry struct {
	Key                 string `yaml:"key"`
	EvidenceGranularity string `yaml:"evidence_granularity"`
}

// build checks the entry, also against the sources before it, and sets e.built.
func (e *sourceEntry) build(earlier map[string]*sourceEntry) error {
	s := e.Source
	sql := strings.TrimRight(s.SQL, "; \t\r\n")
	hasTable := s.Table != ""
	hasSQL := sql != ""
	switch {
	case s.Key == "":
		return e.at.errorf("source", "a source needs a key")
	case earlier[s.Key] != nil:
		return e.at.errorf("source.key", "source %q is defined twice", s.Key)
	case hasTable == hasSQL:
		return e.at.errorf("source", "source %q needs either source_ref or observation_sql", s.Key)
	}
	e.built = &Source{Key: s.Key, SQL: sql, RevisionWindowDays: s.RevisionWindowDays}
	if hasSQL {
		return nil
	}
	parts := tableForm.FindStringSubmatch(s.Table)
	if parts == nil {
		return e.at.errorf("source.source_ref", "source_ref %q is not a table or database.table name", s.Table)
	}
	e.built.Database = parts[1]
	e.built.Table = parts[2]
	return nil
}

// allowsMeasure is true of any measure if the source does not list its measures.
func (e *sourceEntry) allowsMeasure(key string) bool {
	return e.Measures == nil || slices.ContainsFunc(e.Measures, func(m measureEntry) bool { return m.Key == key })
}

// allowsDimension is true of any dimension if the source does not list its dimensions.
func (e *sourceEntry) allowsDimension(dimension string) bool {
	return e.Dimensions == nil || slices.Contains(e.Dimensions, dimension)
}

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
	Dimensions []string `yaml:"dimensions"`

	at position
}

// build checks the entry and returns its metric.
func (e *metricEntry) build(sources map[string]*sourceEntry) (*Metric, error) {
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
	measures, err := e.measures(computation.Aggregate, source)
	if err != nil {
		return nil, e.errorAt("inputs", err)
	}
	e.setDefaults()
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
		Dimensions:  e.Dimensions,
	}
	return m.WithLabels(e.Labels), nil
}

// errorAt reports a fault at the line of one of the entry's keys.
func (e *metricEntry) errorAt(key string, cause error) error {
	return e.at.errorf(key, "metric %q: %v", e.Key, cause)
}

func (e *metricEntry) setDefaults() {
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
func (e *metricEntry) measures(aggregate Aggregate, source *sourceEntry) ([]string, error) {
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
	return measures, nil
}

const knownComputations = "sum, median, distinct_count, mean, min, max, increase, " +
	"!ratio {scale: N}, !quantile {level: N}"

// parseComputation reads a bare name, or a tag with arguments such as !ratio {scale: 100}.
func parseComputation(node *yaml.Node) (Computation, error) {
	name, arguments, err := splitComputation(node)
	if err != nil {
		return Computation{}, err
	}
	c := Computation{Aggregate: Aggregate(name)}
	switch c.Aggregate {
	case Sum, Median, DistinctCount, Mean, Min, Max:
		// These take no arguments.
	case Quantile:
		c.Level, err = arguments.takeLevel()
	case Increase:
		c.Lookback, err = arguments.takeLookback()
	case Ratio:
		c.Scale, err = arguments.takeScale()
	default:
		err = fmt.Errorf("computation %q is none of: %s", name, knownComputations)
	}
	if err != nil {
		return Computation{}, err
	}
	if len(arguments) > 0 {
		unknown := slices.Sorted(maps.Keys(arguments))
		return Computation{}, fmt.Errorf("unknown key %q in computation %s", unknown[0], name)
	}
	return c, nil
}

// splitComputation returns a computation's name and its arguments.
func splitComputation(node *yaml.Node) (string, computationArguments, error) {
	if node.Alias != nil {
		node = node.Alias
	}
	tag := strings.TrimPrefix(node.Tag, "!")
	if node.Kind != yaml.MappingNode {
		return cmp.Or(node.Value, tag), nil, nil
	}
	var arguments map[string]yaml.Node
	err := node.Decode(&arguments)
	return tag, arguments, err
}

// computationArguments holds the arguments that are not yet taken, so what is left at the end is unknown.
type computationArguments map[string]yaml.Node

func (a computationArguments) take(key string) yaml.Node {
	node := a[key]
	delete(a, key)
	return node
}

// takeNumber reports false unless the argument is a finite number.
func (a computationArguments) takeNumber(key string) (float64, bool) {
	node := a.take(key)
	value := math.NaN() // a missing or null argument leaves it so
	err := node.Decode(&value)
	return value, err == nil && finite(value)
}

func (a computationArguments) takeLevel() (*float64, error) {
	level, ok := a.takeNumber("level")
	if !ok || level < 0 || level > 1 {
		return nil, errors.New("a quantile needs a level from 0 to 1, as in !quantile {level: 0.95}")
	}
	return &level, nil
}

func (a computationArguments) takeScale() (*float64, error) {
	scale, ok := a.takeNumber("scale")
	if !ok {
		return nil, errors.New("a ratio needs a number as its scale, as in !ratio {scale: 100}")
	}
	return &scale, nil
}

func (a computationArguments) takeLookback() (time.Duration, error) {
	node := a.take("lookback")
	lookback, err := parseLookback(cmp.Or(node.Value, "1d"))
	if err != nil || lookback < 0 || lookback > maxDays*day {
		return 0, fmt.Errorf("an increase's lookback is a duration of up to %dd, as in !increase {lookback: 90m}", maxDays)
	}
	return lookback, nil
}

// parseLookback reads a Go duration, or a number of days such as 7d.
func parseLookback(text string) (time.Duration, error) {
	days, inDays := strings.CutSuffix(text, "d")
	if !inDays {
		return time.ParseDuration(text)
	}
	// Go has no unit for days, so read them as hours. The cap keeps a huge number from overflowing.
	hours, err := time.ParseDuration(days + "h")
	return 24 * min(hours, maxDays*day), err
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
