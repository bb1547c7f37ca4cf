package query

import (
	"fmt"

	"github.com/metricache/metricache/internal/metric"
)

// rows returns the FROM and WHERE clauses for the metrics of views that can share a scan.
func (s *scan) rows(views []*metric.View, metrics []*metric.Metric, entityConditions []string) string {
	// The metrics agree on their relation and their times, so the first stands for all.
	view, m := views[0], metrics[0]
	var rows string
	if m.Mapped() {
		rows = s.mappedRows(views, metrics, entityConditions)
	} else {
		rows = s.observationRows(view, metrics, entityConditions)
	}
	if isTimed(view, m) {
		rows += " AND " + s.observedSince(firstInstant(view, m), view.Period)
	}
	if isIncrease(m) {
		return withIncreases(m, rows) + "\nWHERE " + s.observedSince(view.Period.Start, view.Period)
	}
	return rows
}

func (s *scan) observationRows(view *metric.View, metrics []*metric.Metric, entityConditions []string) string {
	var sources, measures []string
	for _, m := range metrics {
		addOnce(&sources, m.Source.Key)
		for _, measure := range m.Measures {
			addOnce(&measures, measure)
		}
	}
	m := metrics[0]
	where := s.scope(&s.builder, s.Relation(m.Source), view.Tenant, view.Metric.EntityType)
	where = append(where, oneOf("source_key", sources), oneOf("measure_key", measures))
	where = append(where, entityConditions...)
	first, last := dates(view, m)
	where = append(where, datedCheck(dateColumn), s.datedBetween(dateColumn, first, last))
	return "FROM " + s.sourceSQL(m.Source) + "\nWHERE " + and(where)
}

// amongEntities returns the conditions that pass m's rows of ids. Nil ids mean everyone.
func (s *scan) amongEntities(m *metric.Metric, ids []string) []string {
	switch {
	case m.Mapped():
		return s.amongMappedEntities(m, ids)
	case s.anyTenantCounts(m):
		return []string{"toString(entity_id) = toString(tenant_id)"}
	case ids == nil:
		return nil
	default:
		return []string{"entity_id IN " + s.list(ids)}
	}
}

// anyTenantCounts reports whether m is a tenant metric without a tenant scope. As in Insight,
// its rows may then name the tenant in another way than the caller does.
func (s *scan) anyTenantCounts(m *metric.Metric) bool {
	return !s.TenantScope && m.EntityType == metric.Tenant
}

func isIncrease(m *metric.Metric) bool { return m.Computation.Aggregate == metric.Increase }

// increasesSQL gives each row of a counter its rise since the sample before it in its series. A fall means that the
// counter started again from zero. Samples of one instant count in rising order. It takes the columns
// to keep, those that name a series, the value as it is and as a float, and the rows.
const increasesSQL = `FROM (SELECT %[1]s, lagInFrame(%[4]s) OVER (` +
	`PARTITION BY %[2]s, isNull(%[3]s) ORDER BY observed_at, %[3]s ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) AS _previous,
  multiIf(isNull(%[3]s), NULL, isNull(_previous), 0, %[4]s < _previous, %[4]s, %[4]s - _previous) AS _increase
%[5]s)`

// withIncreases returns a FROM clause. It still has the rows of the lookback.
func withIncreases(m *metric.Metric, rows string) string {
	c := columnsOf(m)
	kept := "source_key, entity_id, measure_key, metric_date, observed_at, dimensions"
	series := "source_key, entity_id, measure_key, arraySort(arrayZip(dimensions.1, dimensions.2))"
	if c.mapped() {
		values, _ := c.dimensions(dimensionsRead(nil, m))
		kept = "*"
		series = commas(append([]string{"entity_id"}, values...))
	}
	return fmt.Sprintf(increasesSQL, kept, series, c.value(m.Measures[0]), c.float(m.Measures[0]), rows)
}
