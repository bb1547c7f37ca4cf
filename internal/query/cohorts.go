package query

import (
	"fmt"

	"github.com/metricache/metricache/internal/metric"
)

// CohortTable says who is in which cohort.
const CohortTable = "metric_entity_cohorts_current"

// Cohorts returns the cohort table.
func (c Compiler) Cohorts() Relation { return Relation{Database: c.Database, Name: CohortTable} }

// cohortsSQL has the columns of a Grouped statement. An entity's group is its cohort, or empty if that is NULL.
const cohortsSQL = `SELECT toString(entity_id), toUInt64(0), toInt64(0), toInt64(0), ` +
	`if(count(cohort_id) = 0, [], [ifNull(toString(min(cohort_id)), '')])
FROM %s
WHERE %s
GROUP BY entity_id`

func (c Compiler) cohortsStatement(wantIndex int, view *metric.View) *Statement {
	var b builder
	where := c.scope(&b, c.Cohorts(), view.Tenant, view.Metric.EntityType)
	where = append(where, equals("cohort_key", view.CohortKey))
	return &Statement{
		SQL:      fmt.Sprintf(cohortsSQL, c.tableSQL(c.Cohorts()), and(where)),
		Params:   b.params,
		Relation: CohortTable,
		Grouped:  true,
		Outputs:  []Output{{Want: wantIndex, Rows: noColumn}},
	}
}
