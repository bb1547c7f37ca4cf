package query

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/metricache/metricache/internal/clickhouse/quote"
	"github.com/metricache/metricache/internal/metric"
)

// Swapped is the message of a statement that fails because of Compiler.Expect.
const Swapped = "metricache: a table was swapped"

const swapCheckSQL = `NOT throwIf(` +
	`(SELECT count() FROM system.tables WHERE database = %s AND name = %s AND uuid = %s) = 0, %s)`

// usualConditions is room for the conditions of a WHERE clause, so that their list seldom has to grow.
const usualConditions = 8

// scope returns the conditions that every read of a relation starts with.
func (c Compiler) scope(b *builder, relation Relation, tenant string, entityType metric.EntityType) []string {
	where := make([]string, 0, usualConditions)
	if c.TenantScope {
		where = append(where, "tenant_id = "+b.scalar("String", tenant))
	}
	where = append(where, equals("entity_type", string(entityType)))

	// One check of a relation in a statement is enough.
	expected := c.Expect[relation]
	if len(expected) > 0 && !slices.Contains(b.checked, relation) {
		b.checked = append(b.checked, relation)
		where = append(where, swapChecks(expected)...)
	}
	return where
}

// swapChecks returns conditions that fail the statement unless each table still has its UUID.
func swapChecks(uuids map[Relation]string) []string {
	byName := func(a, b Relation) int { return strings.Compare(a.SQL(), b.SQL()) }
	var checks []string
	for _, table := range slices.SortedFunc(maps.Keys(uuids), byName) {
		checks = append(checks, fmt.Sprintf(swapCheckSQL,
			quote.Text(table.Database), quote.Text(table.Name), quote.Text(uuids[table]), quote.Text(Swapped)))
	}
	return checks
}
