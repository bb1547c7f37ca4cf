package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse"
	"github.com/metricache/metricache/internal/clickhouse/quote"
	"github.com/metricache/metricache/internal/metric"
)

var (
	cohortColumns      = []string{"entity_type", "entity_id", "cohort_key", "cohort_id"}
	observationColumns = []string{"source_key", "entity_type", "entity_id", "metric_date", "measure_key", "value"}
)

// checkRelation reports whether our SQL can read a relation.
func (d *doctor) checkRelation(ctx context.Context, relation epoch.Relation, e *epoch.Epoch) bool {
	name := relation.String()
	quoted := quote.Table(relation.Database, relation.Name)
	missing, err := d.missingColumns(ctx, relation)
	switch {
	case clickhouse.IsDenied(err):
		d.failWith(someRequestsFail, name, "the user has no grant on it", err, "GRANT SELECT ON "+quoted+" TO "+d.user()+";")
	case clickhouse.IsMissing(err):
		d.failWith(someRequestsFail, name, "the table does not exist", nil,
			"build it, or correct source_ref in the catalog or the database in --clickhouse-url")
	case err != nil:
		d.failWith(someRequestsFail, name, "it cannot be read", err, "make SELECT * FROM "+quoted+" work for this user")
	case len(missing) > 0:
		d.failWith(someRequestsFail, name, "it lacks the columns "+strings.Join(missing, ", "), nil,
			"give them their names back, or add them; docs/catalog.md lists what a table needs")
	default:
		d.checkEpoch(relation, e)
		return true
	}
	return false
}

func (d *doctor) missingColumns(ctx context.Context, relation epoch.Relation) ([]string, error) {
	client := d.stack.ClickHouse
	readNothing := "SELECT '' FROM (SELECT * FROM " + quote.Table(relation.Database, relation.Name) + ") LIMIT 0"
	if _, err := client.Texts(ctx, "doctor", readNothing); err != nil {
		return nil, err
	}
	columns, err := client.Texts(ctx, "doctor", fmt.Sprintf("SELECT name FROM system.columns WHERE database = %s AND table = %s",
		quote.Text(relation.Database), quote.Text(relation.Name)))
	if !d.hasUsualColumns(relation) { // a mapping's columns are tried with its SQL
		return nil, err
	}
	var needed []string
	if d.config.TenantScope {
		needed = append(needed, "tenant_id")
	}
	if relation == epoch.Relation(d.stack.Warehouse.Compiler().Cohorts()) {
		needed = append(needed, cohortColumns...)
	} else {
		needed = append(needed, observationColumns...)
	}
	return slices.DeleteFunc(needed, func(column string) bool { return slices.Contains(columns, column) }), err
}

// hasUsualColumns reports whether some metric reads a relation without a mapping.
func (d *doctor) hasUsualColumns(relation epoch.Relation) bool {
	compiler := d.stack.Warehouse.Compiler()
	return slices.ContainsFunc(d.stack.Catalog.Current().Sorted(), func(m *metric.Metric) bool {
		asSource := !m.Mapped() && epoch.Relation(compiler.Relation(m.Source)) == relation
		asCohorts := m.CohortKey != "" && m.Cohorts == nil && epoch.Relation(compiler.Cohorts()) == relation
		return asSource || asCohorts
	})
}

func (d *doctor) checkEpoch(relation epoch.Relation, e *epoch.Epoch) {
	var under []string
	for table := range e.Tables {
		if table != relation {
			under = append(under, table.String())
		}
	}
	slices.Sort(under)
	name := relation.String()
	switch {
	case e.Uncacheable == clickhouse.NoPartsGrant: // that is reported once for all
	case e.Uncacheable != "" && e.Spread:
		d.failWith(slowButRight, name, "it is computed on every request: "+e.Uncacheable, nil, fixCluster)
	case e.Uncacheable != "":
		d.failWith(slowButRight, name, "it is computed on every request: "+e.Uncacheable, nil,
			"store its rows in a MergeTree table of an Atomic database, as dbt's materialized='table' does; docs/guarantees.md says what is cached")
	case e.Disputed():
		d.warn(name, "its replicas hold different parts right now, and it is computed until they agree",
			"if that lasts, look at system.replication_queue")
	case len(under) > 0:
		d.ok(name, "it is a view, cached by the epochs of "+strings.Join(under, ", "))
	default:
		d.ok(name, fmt.Sprintf("cached; epoch %x of %d parts", e.Whole[:6], len(e.Parts)))
	}
}
