package query

import (
	"fmt"

	"github.com/metricache/metricache/internal/clickhouse/quote"
)

// By default Insight does not filter by tenant, so a tenant's people may be listed under another's id.
const peopleSQL = `SELECT toString(entity_id) FROM %s WHERE entity_type = 'person' ` +
	`GROUP BY entity_id ORDER BY max(toString(tenant_id) = %s) DESC, entity_id LIMIT %d`

// People returns SQL for so many of the people in the cohort table, those of a tenant first.
func (c Compiler) People(tenant string, count int) string {
	return fmt.Sprintf(peopleSQL, c.Cohorts().SQL(), quote.Text(tenant), count)
}
