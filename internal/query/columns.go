package query

import (
	"github.com/metricache/metricache/internal/clickhouse/quote"
	"github.com/metricache/metricache/internal/metric"
)

// columns spells where the rows that a scan reads have their values. Whatever their source, they have entity_id,
// metric_date and observed_at. A row of observations has one measure, and its dimensions in an array. A mapped row
// has a column for each measure and dimension.
type columns struct{ mapping *metric.Mapping }

func columnsOf(m *metric.Metric) columns { return columns{m.Source.Mapping} }

func (c columns) mapped() bool { return c.mapping != nil }

// mappedName is the name of a mapped column. No table has one like it, so it hides none from the catalog's expressions.
func mappedName(role, key string) string { return quote.Name(role + ":" + key) }

func (c columns) value(measure string) string {
	if c.mapped() {
		return mappedName("value", measure)
	}
	return "value"
}

// float is a row's value. It is nullable so that an aggregate of no rows is NULL and not zero.
func (c columns) float(measure string) string {
	return "toNullable(toFloat64(" + c.value(measure) + "))"
}

func (c columns) subject(measure string) string {
	if c.mapped() {
		return mappedName("subject", measure)
	}
	return "subject_key"
}

// A row of observations has its dimensions as an array of (key, value, label). So dimensions.1 is
// the array of keys, dimensions.2 that of values, and dimensions.3 that of labels.

// dimensionIndex is where such a row has a dimension, or 0 if it lacks it.
func dimensionIndex(dimension string) string {
	return "indexOf(dimensions.1, " + quote.Text(dimension) + ")"
}

// unknownValue stands for a dimension that a row lacks.
const unknownValue = "__unknown__"

func orUnknown(value string) string { return "ifNull(" + value + ", '" + unknownValue + "')" }

// dimensions returns the expressions for some dimensions' values and labels.
func (c columns) dimensions(keys []string) (values, labels []string) {
	for _, key := range keys {
		value, label := mappedName("dimension", key), mappedName("label", key)
		if !c.mapped() {
			index := dimensionIndex(key)
			value = "if(" + index + " = 0, NULL, dimensions.2[" + index + "])"
			label = "if(" + index + " = 0, NULL, dimensions.3[" + index + "])"
		}
		values = append(values, orUnknown(value))
		labels = append(labels, "ifNull("+label+", 'Unknown')")
	}
	return values, labels
}

// hasOneOf is the condition that a row has a dimension with a value of a set.
func (c columns) hasOneOf(dimension, set string) string {
	if c.mapped() {
		return "(" + orUnknown(mappedName("dimension", dimension)) + " IN " + set + ")"
	}
	index := dimensionIndex(dimension)
	return "ifNull(" + index + " > 0 AND dimensions.2[" + index + "] IN " + set + ", 0)"
}
