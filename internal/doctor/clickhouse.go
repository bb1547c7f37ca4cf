package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/clickhouse/quote"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
	"github.com/metricache/metricache/internal/route"
	"github.com/metricache/metricache/internal/warehouse"
)

func isError(err error, names ...string) bool {
	codes := map[int32]string{60: "table", 81: "database", 192: "login", 193: "login", 194: "login", 497: "grant", 516: "login"}
	exception, ok := errors.AsType[*clickhouse.Exception](err)
	return ok && slices.Contains(names, codes[exception.Code])
}

// ClickHouse checks the connection, then each relation of the catalog, then each source's SQL.
func (r *Report) ClickHouse(ctx context.Context, origin *warehouse.Origin, epochs *epoch.Reader, catalog *metric.Catalog, policy metric.Policy) {
	client := origin.Client
	version, err := client.Texts(ctx, "doctor", "SELECT version()")
	switch {
	case isError(err, "login"):
		r.Fail("ClickHouse", "the password is wrong, or there is no user "+client.User, "set --clickhouse-user and --clickhouse-password")
	case isError(err, "database"):
		r.Fail("ClickHouse", "there is no database "+client.Database, "name it in the path of --clickhouse-url, or in --clickhouse-database")
	case err != nil:
		r.Fail("ClickHouse", "it is unreachable: "+err.Error(), "check --clickhouse-url: clickhouse:// takes the native port (9000), http:// the HTTP port (8123)")
	}
	if err != nil {
		return
	}
	r.OK("ClickHouse", fmt.Sprintf("version %s, as user %s", version[0], client.User))
	relations := fragment.Relations(origin.Compiler, catalog, policy)
	snapshot, err := epochs.Ask(relations, 0).Wait(ctx)
	if err != nil {
		r.Fail("epochs", err.Error(), "use ClickHouse 25.7 or later, and a user whose profile leaves use_query_cache off")
		return
	}
	user := quote.Name(client.User)
	if slices.ContainsFunc(relations, func(relation epoch.Relation) bool { return snapshot[relation].Uncacheable == epoch.NoPartsGrant }) {
		r.Fail("grants", epoch.NoPartsGrant+", so nothing is cached", "GRANT SELECT ON system.parts TO "+user+"; GRANT SELECT ON system.tables TO "+user+";")
	}
	readable := map[query.Relation]bool{{}: true}
	for _, relation := range relations {
		readable[query.Relation(relation)] = r.relation(ctx, origin, query.Relation(relation), snapshot[relation])
	}
	bySource := map[*metric.Source]error{}
	for _, m := range catalog.Sorted() {
		if readable[origin.Compiler.Relation(m.Source)] && bySource[m.Source] == nil {
			if bySource[m.Source] = tryViews(ctx, origin, m); bySource[m.Source] != nil {
				r.Fail("metric "+m.Key, "its SQL fails: "+bySource[m.Source].Error(), "give source "+m.Source.Key+" the columns and types of docs/own-tables.md")
			}
		}
	}
}

var (
	cohortColumns      = []string{"tenant_id", "entity_type", "entity_id", "cohort_key", "cohort_id"}
	observationColumns = []string{"tenant_id", "source_key", "entity_type", "entity_id", "metric_date", "measure_key", "value"}
)

func (r *Report) relation(ctx context.Context, origin *warehouse.Origin, relation query.Relation, e *epoch.Epoch) (readable bool) {
	name, client := epoch.Relation(relation).String(), origin.Client
	_, err := client.Texts(ctx, "doctor", "SELECT '' FROM (SELECT * FROM "+relation.SQL()+") LIMIT 0")
	var columns []string
	if err == nil {
		columns, err = client.Texts(ctx, "doctor", "SELECT name FROM system.columns WHERE database = {database:String} AND table = {table:String}",
			driver.NamedValue{Name: "database", Value: relation.Database}, driver.NamedValue{Name: "table", Value: relation.Name})
	}
	needed := observationColumns
	if relation == origin.Compiler.Cohorts() {
		needed = cohortColumns
	}
	missing := slices.DeleteFunc(slices.Clone(needed), func(c string) bool {
		return slices.Contains(columns, c) || c == "tenant_id" && !origin.Compiler.TenantScope
	})
	var under []string
	for table := range e.Tables {
		if table != epoch.Relation(relation) {
			under = append(under, table.String())
		}
	}
	slices.Sort(under)
	switch {
	case isError(err, "grant"):
		r.Fail(name, "the user has no grant on it: "+err.Error(), "GRANT SELECT ON "+relation.SQL()+" TO "+quote.Name(client.User)+";")
	case isError(err, "table", "database"):
		r.Fail(name, "the table does not exist", "build it, or correct source_ref in the catalog or the database in --clickhouse-url")
	case err != nil:
		r.Fail(name, err.Error(), "make SELECT * FROM "+relation.SQL()+" work for this user")
	case len(missing) > 0:
		r.Fail(name, "it lacks the columns "+strings.Join(missing, ", "), "add them, or put a view over it that does; see docs/own-tables.md")
	case e.Uncacheable == epoch.NoPartsGrant:
		return true
	case e.Uncacheable != "":
		r.Fail(name, "it is computed on every request: "+e.Uncacheable, "store its rows in a MergeTree table of an Atomic database, as dbt's materialized='table' does")
		return true
	case len(under) > 0:
		r.OK(name, "it is a view, cached by the epochs of "+strings.Join(under, ", "))
		return true
	default:
		r.OK(name, fmt.Sprintf("cached; epoch %x of %d parts", e.Whole[:6], len(e.Parts)))
		return true
	}
	return false
}

// tryViews runs a metric's SQL for an entity and a day that have no rows.
func tryViews(ctx context.Context, origin *warehouse.Origin, m *metric.Metric) error {
	const nobody = "00000000-0000-0000-0000-000000000000"
	call := fragment.Call{Request: &metric.Request{Tenant: nobody}}
	for _, view := range slices.Concat(route.Views(m)...) {
		if view.Kind != metric.PeerView {
			view.Tenant, view.Period = nobody, metric.Days(time.Unix(0, 0).UTC().AddDate(1, 0, 0), time.Unix(0, 0).UTC().AddDate(1, 0, 0))
			call.Wants = append(call.Wants, query.Want{View: view, IDs: []string{nobody}})
		}
	}
	_, err := origin.Compute(ctx, call)
	return err
}
