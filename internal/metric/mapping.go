package metric

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Mapping says where a table of any shape has what an observation needs. All of its texts are SQL expressions on a row.
type Mapping struct {
	// Entity is empty in a source of tenant metrics alone, and Tenant in a table that has only one.
	Entity, Tenant string
	// Time is set for a source, and Cohort for a table of cohorts.
	Time, Cohort string
	Measures     map[string]MappedMeasure
	Dimensions   map[string]MappedDimension
}

// MappedMeasure is what each row adds to a measure. Subject is empty if it has none.
type MappedMeasure struct{ Value, Subject string }

// MappedDimension is a row's value of a dimension. Label is empty if that is the value.
type MappedDimension struct{ Value, Label string }

var columnName = regexp.MustCompile("^(?:([A-Za-z_]\\w*)|`([^`\\\\]+)`)$")

// ColumnOf returns the name of the column that an expression is, or an empty string if it is more than that.
func ColumnOf(expression string) string {
	if match := columnName.FindStringSubmatch(expression); match != nil {
		return match[1] + match[2]
	}
	return ""
}

// Computed returns the expressions that may be more than a column's name, in order. A bare word can be a call, as current_date is.
func (m *Mapping) Computed() []string {
	all := []string{m.Entity, m.Tenant, m.Time, m.Cohort}
	for _, measure := range m.Measures {
		all = append(all, measure.Value, measure.Subject)
	}
	for _, dimension := range m.Dimensions {
		all = append(all, dimension.Value, dimension.Label)
	}
	all = slices.DeleteFunc(all, func(expression string) bool {
		isQuotedName := strings.HasPrefix(expression, "`") && ColumnOf(expression) != ""
		return expression == "" || isQuotedName
	})
	slices.Sort(all)
	return slices.Compact(all)
}

var multiplyingCall = regexp.MustCompile(`(?i)\b(arrayJoin|unnest)\W*\(`)

// checkOneRowEach refuses an expression that makes several rows of one. Every metric that is read with it would count them all.
func (m *Mapping) checkOneRowEach() error {
	for _, expression := range m.Computed() {
		if call := multiplyingCall.FindStringSubmatch(expression); call != nil {
			return fmt.Errorf("calls %s, which would count a row once for each element; make a view with ARRAY JOIN, and map that as a source of its own", call[1])
		}
	}
	return nil
}

// Mapped reports whether the metric is read from a table through a Mapping. Its ids are then any text.
func (m *Metric) Mapped() bool { return m.Source != nil && m.Source.Mapping != nil }

// HasLabels reports whether a dimension's labels can be other than its values.
func (m *Metric) HasLabels(dimension string) bool {
	return !m.Mapped() || m.Source.Mapping.Dimensions[dimension].Label != ""
}
