package query

import (
	"fmt"

	"github.com/metricache/metricache/internal/metric"
)

// rows returns the FROM and WHERE clauses for metrics that can share a scan.
func (s *scan) rows(view *metric.View, metrics []*metric.Metric, entityConditions []string) string {
	var sources, measures []string
	for _, m := range metrics {
		addOnce(&sources, m.Source.Key)
		for _, measure := range m.Measures {
			addOnce(&measures, measure)
		}
	}

	// The metrics agree on their relation and their times, so the first stands for all.
	m := metrics[0]
	where := s.scope(&s.builder, s.Relation(m.Source), view.Tenant, view.Metric.EntityType)
	where = append(where, oneOf("source_key", sources), oneOf("measure_key", measures))
	where = append(where, entityConditions...)
	where = append(where, datedCheckSQL, s.datedBetween(dates(view, m)))
	if isTimed(view, m) {
		where = append(where, s.observedSince(firstInstant(view, m), view.Period))
	}
	rows := "FROM " + s.sourceSQL(m.Source) + "\nWHERE " + and(where)

	if isIncrease(m) {
		inPeriod := s.observedSince(view.Period.Start, view.Period)
		return fmt.Sprintf(increasesSQL, rows, inPeriod)
	}
	return rows
}

// amongEntities returns the conditions that pass the rows of ids. Everyone needs none.
func (s *scan) amongEntities(ids []string) []string {
	switch {
	case s.anyTenantCounts():
		return []string{"toString(entity_id) = toString(tenant_id)"}
	case ids == nil:
		return nil
	default:
		return []string{"entity_id IN " + s.list(ids)}
	}
}

// anyTenantCounts reports whether the scan is of tenant metrics without a tenant scope. As in Insight,
// their rows may then name the tenant in another way than the caller does.
func (s *scan) anyTenantCounts() bool {
	return !s.TenantScope && s.wants[0].View.Metric.EntityType == metric.Tenant
}

func isIncrease(m *metric.Metric) bool { return m.Computation.Aggregate == metric.Increase }

// increasesSQL gives each row of a counter its rise since the sample before it
// in its series. A fall means that the counter started again from zero. Samples
// of one instant count in rising order. The outer WHERE then drops the rows of
// the lookback.
const increasesSQL = `FROM (SELECT source_key, entity_id, measure_key, metric_date, observed_at, dimensions, ` +
	previousSampleSQL + ` AS _previous,
  ` + riseSQL + ` AS _increase
%s)
WHERE %s`

const previousSampleSQL = `lagInFrame(` + valueSQL + `) OVER (` +
	`PARTITION BY source_key, entity_id, measure_key, arraySort(arrayZip(dimensions.1, dimensions.2)), isNull(value) ` +
	`ORDER BY observed_at, value ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)`

const riseSQL = `multiIf(` +
	`isNull(value), NULL, ` +
	`isNull(_previous), 0, ` +
	valueSQL + ` < _previous, ` + valueSQL + `, ` +
	valueSQL + ` - _previous)`
