package metric

import (
	"cmp"
	"errors"
	"fmt"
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

func (e *sourceEntry) check(earlier map[string]*sourceEntry) error {
	s := e.Source
	e.built = &Source{Key: s.Key, SQL: strings.TrimRight(s.SQL, "; \t\r\n"), RevisionWindowDays: s.RevisionWindowDays}
	table := tableForm.FindStringSubmatch(s.Table)
	switch {
	case s.Key == "":
		return e.at.errorf("source", "a source needs a key")
	case earlier[s.Key] != nil:
		return e.at.errorf("source.key", "source %q is defined twice", s.Key)
	case (s.Table == "") == (e.built.SQL == ""):
		return e.at.errorf("source", "source %q needs either source_ref or observation_sql", s.Key)
	case s.Table != "" && table == nil:
		return e.at.errorf("source.source_ref", "source_ref %q is not a table or database.table name", s.Table)
	case s.Table != "":
		e.built.Database, e.built.Table = table[1], table[2]
	}
	return nil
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

func (e *metricEntry) build(sources map[string]*sourceEntry) (*Metric, error) {
	fail := func(key string, cause error) (*Metric, error) {
		return nil, e.at.errorf(key, "metric %q: %v", e.Key, cause)
	}
	labels := e.Labels
	labels.Label = cmp.Or(labels.Label, e.Key)
	labels.Format = cmp.Or(labels.Format, "decimal")
	labels.Direction = cmp.Or(labels.Direction, "neutral")
	m := Metric{
		Key: e.Key, Subject: e.Subject, Tags: e.Tags, EntityType: cmp.Or(e.EntityType, Person),
		Transform: e.Transform, CohortKey: e.CohortKey, Dimensions: e.Dimensions,
	}
	if !keyForm.MatchString(e.Key) {
		return fail("metric_key", errors.New("metric_key must be made of "+keyRule))
	}
	source := sources[e.SourceKey]
	if source == nil {
		return fail("source_key", fmt.Errorf("no source has the key %q", e.SourceKey))
	}
	m.Source = source.built
	var err error
	if m.Computation, err = parseComputation(&e.Computation); err != nil {
		return fail("computation", err)
	}
	if m.Measures, err = e.measures(m.Computation.Aggregate, source); err != nil {
		return fail("inputs", err)
	}
	for _, check := range []struct {
		key string
		err error
	}{
		{"format", oneOf("format", labels.Format, "integer", "decimal", "currency", "percent")},
		{"direction", oneOf("direction", labels.Direction, "higher_is_better", "lower_is_better", "neutral")},
		{"entity_type", oneOf("entity_type", string(m.EntityType), string(Person), string(Tenant))},
		{"transform", e.Transform.check()},
		{"dimensions", checkDimensions(e.Dimensions, source)},
	} {
		if check.err != nil {
			return fail(check.key, check.err)
		}
	}
	if e.CohortKey != "" && !keyForm.MatchString(e.CohortKey) {
		return fail("peer_cohort_key", errors.New("peer_cohort_key must be made of "+keyRule))
	}
	return m.WithLabels(labels), nil
}

// measures returns the inputs in the order that Metric.Measures gives.
func (e *metricEntry) measures(aggregate Aggregate, source *sourceEntry) ([]string, error) {
	roles := []string{"value"}
	if aggregate == Ratio {
		roles = []string{"numerator", "denominator"}
	}
	measures := make([]string, len(roles))
	for _, input := range e.Inputs {
		declared := slices.ContainsFunc(source.Measures, func(m measureEntry) bool { return m.Key == input.Measure })
		if source.Measures != nil && !declared {
			return nil, fmt.Errorf("source %q has no measure %q", e.SourceKey, input.Measure)
		}
		if i := slices.Index(roles, cmp.Or(input.Role, "value")); i >= 0 {
			measures[i] = input.Measure
		}
	}
	if len(e.Inputs) != len(roles) || slices.Contains(measures, "") {
		return nil, fmt.Errorf("%s needs one input with a measure_key for each input_role of: %s", aggregate, strings.Join(roles, ", "))
	}
	return measures, nil
}

// parseComputation reads a bare name, or a tag with arguments such as !ratio {scale: 100}.
func parseComputation(node *yaml.Node) (Computation, error) {
	if node.Alias != nil {
		node = node.Alias
	}
	name, arguments := node.Value, map[string]yaml.Node{}
	if node.Kind == yaml.MappingNode || node.Value == "" {
		name = strings.TrimPrefix(node.Tag, "!")
	}
	if node.Kind == yaml.MappingNode {
		if err := node.Decode(&arguments); err != nil {
			return Computation{}, err
		}
	}
	number := func(key string) *float64 {
		argument, value := arguments[key], math.NaN()
		delete(arguments, key)
		if argument.Decode(&value) != nil || !finite(value) {
			return nil
		}
		return &value
	}
	c := Computation{Aggregate: Aggregate(name)}
	switch c.Aggregate {
	case Sum, Median, DistinctCount, Mean, Min, Max:
	case Quantile:
		if c.Level = number("level"); c.Level == nil || *c.Level < 0 || *c.Level > 1 {
			return c, errors.New("a quantile needs a level from 0 to 1, as in !quantile {level: 0.95}")
		}
	case Increase:
		text, inDays := strings.CutSuffix(cmp.Or(arguments["lookback"].Value, "1d"), "d")
		delete(arguments, "lookback")
		var err error
		if c.Lookback, err = time.ParseDuration(text); inDays {
			c.Lookback, err = time.ParseDuration(text + "h")
			c.Lookback = 24 * min(c.Lookback, maxDays*day)
		}
		if err != nil || c.Lookback < 0 || c.Lookback > maxDays*day {
			return c, fmt.Errorf("an increase's lookback is a duration of up to %dd, as in !increase {lookback: 90m}", maxDays)
		}
	case Ratio:
		if c.Scale = number("scale"); c.Scale == nil {
			return c, errors.New("a ratio needs a number as its scale, as in !ratio {scale: 100}")
		}
	default:
		return c, fmt.Errorf("computation %q is none of: sum, median, distinct_count, mean, min, max, increase, !ratio {scale: N}, !quantile {level: N}", name)
	}
	for key := range arguments {
		return c, fmt.Errorf("unknown key %q in computation %s", key, name)
	}
	return c, nil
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
		case source.Dimensions != nil && !slices.Contains(source.Dimensions, dimension):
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
