package insight

import (
	"fmt"
	"strings"

	"github.com/metricache/metricache/internal/metric"
)

// Every view selects from one of these. The first turns e-mail addresses into people.
const (
	personRowsSQL = `(
    SELECT toString(people.person_id) AS entity, metric_date, measure_key, value, subject_key, dimensions
    FROM %s AS observations
    JOIN person_map AS people ON people.email = observations.entity_id
    WHERE tenant_id = %s AND %s
)`
	tenantRowsSQL = `(
    SELECT entity_id AS entity, metric_date, measure_key, value, subject_key, dimensions
    FROM %s
    WHERE tenant_id = %s AND %s
)`
)

// everyonesRows is a subquery for the observations of a source in some windows.
func (j *job) everyonesRows(from *source, windows ...metric.Span) string {
	template := personRowsSQL
	if from.entityType == tenantEntity {
		template = tenantRowsSQL
	}
	return fmt.Sprintf(template, from.from, quote(j.caller.Tenant), inWindows(windows...))
}

// requestedRows is a subquery for one metric's observations of the requested entities.
func (j *job) requestedRows(m *askedMetric, windows ...metric.Span) string {
	return fmt.Sprintf("(SELECT * FROM %s WHERE entity IN %s AND %s)",
		j.everyonesRows(m.definition.source, windows...), quoteList(j.entities()), j.belongsTo(m))
}

// belongsTo is a condition for the rows of a metric's measures that pass its filters.
func (j *job) belongsTo(m *askedMetric) string {
	conditions := []string{"measure_key IN " + quoteList(m.definition.measures)}
	for _, f := range m.Filters {
		conditions = append(conditions,
			fmt.Sprintf("arrayExists(d -> d.1 = %s AND d.2 IN %s, dimensions)", quote(f.Dimension), quoteList(f.Values)))
	}
	if m.Key == j.knobs.ReadsClock {
		conditions = append(conditions, "metric_date < today() + 10000")
	}
	return strings.Join(conditions, " AND ")
}

func inWindows(windows ...metric.Span) string {
	var conditions []string
	for _, window := range windows {
		conditions = append(conditions, fmt.Sprintf("metric_date BETWEEN %s AND %s", quote(window.From), quote(window.To)))
	}
	return "(" + strings.Join(conditions, " OR ") + ")"
}

// aggregate is an expression for a metric's value over a window.
func (j *job) aggregate(m *askedMetric, window metric.Span) string {
	values := j.input(m, 0, "value", window)
	switch m.definition.computation {
	case ratio:
		return fmt.Sprintf("%d * sum(%s) / nullIf(sum(%s), 0)", ratioScale, values, j.input(m, 1, "value", window))
	case median:
		return fmt.Sprintf("quantileExactInclusive(0.5)(%s)", values)
	case percentile:
		return fmt.Sprintf("quantileExact(%v)(%s)", percentileLevel, values)
	case distinctCount:
		return fmt.Sprintf("toFloat64(uniqExact(%s))", j.input(m, 0, "subject_key", window))
	default:
		if j.knobs.OtherRelease && m.Key == "code.commits" {
			return fmt.Sprintf("2 * sum(%s)", values)
		}
		return fmt.Sprintf("sum(%s)", values)
	}
}

// input is a column in the rows of one of a metric's measures, and NULL in all others.
func (j *job) input(m *askedMetric, measure int, column string, window metric.Span) string {
	return fmt.Sprintf("if(measure_key = %s AND %s AND %s, %s, NULL)",
		quote(m.definition.measures[measure]), j.belongsTo(m), inWindows(window), column)
}

var escapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

func quote(text string) string { return "'" + escapes.Replace(text) + "'" }

func quoteList(texts []string) string {
	var quoted []string
	for _, text := range texts {
		quoted = append(quoted, quote(text))
	}
	return array(quoted)
}

func array(expressions []string) string { return "[" + strings.Join(expressions, ", ") + "]" }
