package query

import (
	"fmt"

	"github.com/metricache/metricache/internal/metric"
)

const sampleSQL = `SELECT toString(entity_id), toDate32(max(metric_date)) AS _last FROM %s WHERE %s ` +
	`GROUP BY entity_id ORDER BY _last DESC, entity_id LIMIT %d`

// Sample returns a statement for the entities with the latest rows of a metric: each id and its last date.
// The metric must not be mapped.
func (c Compiler) Sample(tenant string, m *metric.Metric, count int) *Statement {
	var b builder
	where := c.scope(&b, Relation{}, tenant, m.EntityType)
	where = append(where, equals("source_key", m.Source.Key), oneOf("measure_key", m.Measures))
	return &Statement{
		SQL:    fmt.Sprintf(sampleSQL, c.sourceSQL(m.Source), and(where), count),
		Params: b.params,
	}
}
