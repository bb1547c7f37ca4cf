package query

import (
	"fmt"

	"github.com/metricache/metricache/internal/metric"
)

// CohortTable says who is in which cohort, unless the catalog maps another table.
const CohortTable = "metric_entity_cohorts_current"

// Cohorts returns that table.
func (c Compiler) Cohorts() Relation { return Relation{Database: c.Database, Name: CohortTable} }

// CohortsOf returns the table of a metric's cohorts.
func (c Compiler) CohortsOf(m *metric.Metric) Relation {
	if m.Cohorts != nil {
		return c.Relation(m.Cohorts)
	}
	return c.Cohorts()
}

// cohortsSQL has the columns of a Grouped statement. An entity's group is its cohort, or empty if that is NULL.
const cohortsSQL = `SELECT %[1]s, toUInt64(0), toInt64(0), toInt64(0), ` +
	`if(count(%[3]s) = 0, [], [ifNull(toString(min(%[3]s)), '')])
FROM %[4]s
WHERE %[5]s
GROUP BY %[2]s`

func (c Compiler) cohortsStatement(wantIndex int, view *metric.View) *Statement {
	var b builder
	relation := c.CohortsOf(view.Metric)
	var sql string
	if source := view.Metric.Cohorts; source != nil {
		entity := expression(source.Mapping.Entity)
		where := append(c.mappedScope(&b, source, view.Tenant), "isNotNull("+entity+")")
		id := "assumeNotNull(toString(" + entity + "))"
		sql = fmt.Sprintf(cohortsSQL, id, id, expression(source.Mapping.Cohort), c.tableSQL(relation), and(where))
	} else {
		where := append(c.scope(&b, relation, view.Tenant, view.Metric.EntityType), equals("cohort_key", view.CohortKey))
		sql = fmt.Sprintf(cohortsSQL, "toString(entity_id)", "entity_id", "cohort_id", c.tableSQL(relation), and(where))
	}
	return &Statement{SQL: sql, Params: b.params, Relation: relation.Name, Grouped: true, Outputs: []Output{{Want: wantIndex, Rows: noColumn}}}
}
