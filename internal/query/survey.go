package query

import (
	"fmt"

	"github.com/metricache/metricache/internal/metric"
)

// These statements list what a table has, for checks of a catalog.
const distinctSQL = "SELECT DISTINCT ifNull(toString(%s), '') FROM %s WHERE %s LIMIT 100000"

// Measures returns SQL for the measures that a metric's source has rows of. It must not be mapped.
func (c Compiler) Measures(m *metric.Metric) string { return c.distinct("measure_key", m) }

// Tenants returns SQL for the tenants that a metric's source has rows of, if it is read by tenant.
func (c Compiler) Tenants(m *metric.Metric) string {
	switch {
	case !c.TenantScope || m.Mapped() && m.Source.Mapping.Tenant == "":
		return "SELECT '' WHERE 0"
	case m.Mapped():
		return fmt.Sprintf(distinctSQL, expression(m.Source.Mapping.Tenant), c.sourceSQL(m.Source), "1")
	}
	return c.distinct("tenant_id", m)
}

func (c Compiler) distinct(column string, m *metric.Metric) string {
	where := []string{equals("source_key", m.Source.Key), equals("entity_type", string(m.EntityType))}
	return fmt.Sprintf(distinctSQL, column, c.sourceSQL(m.Source), and(where))
}

// CohortKeys returns SQL for those of the cohort table.
func (c Compiler) CohortKeys() string {
	return fmt.Sprintf(distinctSQL, "cohort_key", c.Cohorts().SQL(), equals("entity_type", string(metric.Person)))
}
