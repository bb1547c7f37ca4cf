package metric

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// insightsKeys are those of Insight's registry that change none of our results.
type insightsKeys struct {
	AliasCollapse        yaml.Node `yaml:"alias_collapse"`
	Revision             yaml.Node `yaml:"revision"`
	EvidencePresentation yaml.Node `yaml:"evidence_presentation"`
}

// sourceEntry is a source as a file spells it.
type sourceEntry struct {
	Source struct {
		Key                string       `yaml:"key"`
		Kind               string       `yaml:"kind"`
		Table              string       `yaml:"source_ref"`
		SQL                string       `yaml:"observation_sql"`
		EvidenceTable      string       `yaml:"evidence_ref"`
		RevisionWindowDays *int         `yaml:"revision_window_days"`
		Ignored            insightsKeys `yaml:",inline"`
	} `yaml:"source"`
	Columns *struct {
		Entity string `yaml:"entity"`
		Time   string `yaml:"time"`
		Tenant string `yaml:"tenant"`
	} `yaml:"columns"`
	Measures   []measureEntry   `yaml:"measures"`
	Dimensions []dimensionEntry `yaml:"dimensions"`
	Ignored    insightsKeys     `yaml:",inline"`

	at    position
	built *Source
}

type measureEntry struct {
	Key                 string       `yaml:"key"`
	Value               string       `yaml:"value"`
	Subject             string       `yaml:"subject"`
	EvidenceGranularity string       `yaml:"evidence_granularity"`
	Ignored             insightsKeys `yaml:",inline"`
}

type dimensionEntry struct {
	Key   string `yaml:"key"`
	Value string `yaml:"value"`
	Label string `yaml:"label"`
}

// UnmarshalYAML takes a key alone too. This form of the method keeps the decoder's check for unknown keys.
func (e *dimensionEntry) UnmarshalYAML(decode func(any) error) error {
	if decode(&e.Key) == nil {
		return nil
	}
	type withoutMethod dimensionEntry
	return decode((*withoutMethod)(e))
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
	if hasTable {
		if err := e.built.setTable(s.Table); err != nil {
			return e.at.errorf("source.source_ref", "%v", err)
		}
	}
	if e.Columns != nil {
		return e.buildMapping()
	}
	hasExpression := slices.ContainsFunc(e.Measures, func(m measureEntry) bool { return m.Value+m.Subject != "" }) ||
		slices.ContainsFunc(e.Dimensions, func(d dimensionEntry) bool { return d.Value+d.Label != "" })
	if hasExpression {
		return e.at.errorf("source", "source %q has a value, subject or label, so it needs columns: {entity: ..., time: ...}", s.Key)
	}
	return nil
}

const namePattern = `([\pL\pM\pN_-]+|` + "`[^`\\\\]+`)"

var tableForm = regexp.MustCompile(`^(?:` + namePattern + `\.)?` + namePattern + `$`)

// SourceRef spells a table for a catalog.
func SourceRef(database, table string) string {
	if plain := database + "." + table; tableForm.MatchString(plain) {
		return plain
	}
	return "`" + database + "`.`" + table + "`"
}

func (s *Source) setTable(reference string) error {
	parts := tableForm.FindStringSubmatch(reference)
	if parts == nil {
		return fmt.Errorf("source_ref %q is not a table or database.table name; put an unusual name in back quotes", reference)
	}
	s.Database = strings.Trim(parts[1], "`")
	s.Table = strings.Trim(parts[2], "`")
	return nil
}

func (e *sourceEntry) buildMapping() error {
	trim := strings.TrimSpace
	m := &Mapping{
		Entity: trim(e.Columns.Entity), Time: trim(e.Columns.Time), Tenant: trim(e.Columns.Tenant),
		Measures: map[string]MappedMeasure{}, Dimensions: map[string]MappedDimension{},
	}
	if m.Time == "" {
		return e.at.errorf("columns", "source %q needs the time of its rows, as in columns: {time: created_at}", e.Source.Key)
	}
	// A value that is left out is the column of the key's name.
	valueOf := func(key, value string) string { return cmp.Or(trim(value), "`"+key+"`") }
	for _, measure := range e.Measures {
		if _, twice := m.Measures[measure.Key]; twice || !keyForm.MatchString(measure.Key) {
			return e.at.errorf("measures", "measure %q must be listed once, and be made of %s", measure.Key, keyRule)
		}
		m.Measures[measure.Key] = MappedMeasure{Value: valueOf(measure.Key, measure.Value), Subject: trim(measure.Subject)}
	}
	for _, dimension := range e.Dimensions {
		if _, twice := m.Dimensions[dimension.Key]; twice || !keyForm.MatchString(dimension.Key) {
			return e.at.errorf("dimensions", "dimension %q must be listed once, and be made of %s", dimension.Key, keyRule)
		}
		m.Dimensions[dimension.Key] = MappedDimension{Value: valueOf(dimension.Key, dimension.Value), Label: trim(dimension.Label)}
	}
	if err := m.checkOneRowEach(); err != nil {
		return e.at.errorf("source", "source %q %v", e.Source.Key, err)
	}
	e.built.Mapping = m
	return nil
}

// allowsMeasure is true of any measure if the rows name their own, and the source does not list them.
func (e *sourceEntry) allowsMeasure(key string) bool {
	unlisted := e.Measures == nil && e.Columns == nil
	return unlisted || slices.ContainsFunc(e.Measures, func(m measureEntry) bool { return m.Key == key })
}

// allowsDimension is the same for a dimension.
func (e *sourceEntry) allowsDimension(dimension string) bool {
	unlisted := e.Dimensions == nil && e.Columns == nil
	return unlisted || slices.Contains(e.dimensionKeys(), dimension)
}

func (e *sourceEntry) dimensionKeys() []string {
	var keys []string
	for _, dimension := range e.Dimensions {
		keys = append(keys, dimension.Key)
	}
	return keys
}

// cohortsEntry is a table that says who is in which cohort, as a file spells it.
type cohortsEntry struct {
	Key     string `yaml:"key"`
	Table   string `yaml:"source_ref"`
	Columns struct {
		Entity string `yaml:"entity"`
		Cohort string `yaml:"cohort"`
		Tenant string `yaml:"tenant"`
	} `yaml:"columns"`

	at position
}

func (e *cohortsEntry) build(earlier map[string]*Source) (*Source, error) {
	trim := strings.TrimSpace
	m := &Mapping{Entity: trim(e.Columns.Entity), Cohort: trim(e.Columns.Cohort), Tenant: trim(e.Columns.Tenant)}
	built := &Source{Key: e.Key, Mapping: m}
	if !keyForm.MatchString(e.Key) || earlier[e.Key] != nil {
		return nil, e.at.errorf("key", "cohorts %q must be defined once, with a key made of %s", e.Key, keyRule)
	}
	if err := built.setTable(e.Table); err != nil {
		return nil, e.at.errorf("source_ref", "%v", err)
	}
	if m.Entity == "" || m.Cohort == "" {
		return nil, e.at.errorf("columns", "cohorts %q need columns: {entity: ..., cohort: ...}", e.Key)
	}
	return built, nil
}
