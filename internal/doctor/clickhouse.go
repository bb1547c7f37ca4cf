package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/clickhouse"
	"github.com/metricache/metricache/internal/clickhouse/quote"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/route"
)

// checkTables is the quick part of checkClickHouse. It leaves the catalog's tables to an upstream that computes.
func (d *doctor) checkTables(ctx context.Context) {
	epochs, connected := d.readEpochs(ctx)
	if connected && !d.config.UpstreamComputes() {
		for _, relation := range d.stack.Relations() {
			d.checkRelation(ctx, relation, epochs[relation])
		}
	}
}

// readEpochs checks the connection and the grant that all caching needs.
func (d *doctor) readEpochs(ctx context.Context) (epoch.Snapshot, bool) {
	if !d.connects(ctx) {
		return nil, false
	}
	// The cohort table is read even without a catalog, so that there is something to try the grants on.
	cohorts := epoch.Relation(d.stack.Warehouse.Compiler().Cohorts())
	epochs, err := d.stack.Epochs.Read(ctx, append(d.stack.Relations(), cohorts))
	if err != nil {
		d.failWith(slowButRight, "epochs", "ClickHouse's system tables cannot be read in time", err, "look at its load and its number of parts")
		return nil, false
	}
	if epochs[cohorts].Uncacheable == clickhouse.NoPartsGrant {
		d.failWith(slowButRight, "grants", clickhouse.NoPartsGrant+", so nothing is cached", nil,
			fmt.Sprintf("GRANT SELECT ON system.parts TO %[1]s; GRANT SELECT ON system.tables TO %[1]s;", d.user()))
	}
	return epochs, true
}

// checkClickHouse checks the connection, then each relation of the catalog, then each source's SQL and rows.
func (d *doctor) checkClickHouse(ctx context.Context, tenants expectedTenants) {
	epochs, connected := d.readEpochs(ctx)
	if !connected {
		return
	}
	if lacking := d.stack.ClickHouse.LackingSettings(ctx); len(lacking) > 0 {
		d.warn("profile", "our queries may not set "+strings.Join(lacking, " or "),
			"give the user readonly = 2, or set use_query_condition_cache = 0 and a max_memory_usage in its profile")
	}
	d.checkReplicas(ctx)
	if !d.stack.ClickHouse.SeesPolicies(ctx) {
		d.warn("row policies", "the user may not read them, so a new one takes a moment to show, and its table is then not cached",
			d.stack.ClickHouse.PoliciesGrant())
	}
	unreadable := map[epoch.Relation]bool{}
	for _, relation := range d.stack.Relations() {
		unreadable[relation] = !d.checkRelation(ctx, relation, epochs[relation])
	}
	d.checkRows(ctx, d.checkSources(ctx, unreadable), tenants)
	if d.stack.Upstream != nil {
		d.checkQueryLog(ctx)
	}
	if d.config.HoldDatabase != "" {
		d.checkHolds(ctx)
	}
}

func (d *doctor) user() string { return quote.Name(d.stack.ClickHouse.User()) }

func (d *doctor) connects(ctx context.Context) bool {
	client := d.stack.ClickHouse
	version, err := client.Texts(ctx, "doctor", "SELECT version()")
	profile, isProfiles := errors.AsType[*clickhouse.ProfileError](err)
	effect := everyRequestFails
	if d.stack.Upstream != nil {
		effect = "nothing is cached; requests work for as long as the upstream itself reaches ClickHouse"
	}
	switch {
	case isProfiles:
		d.failWith(effect, "ClickHouse", profile.Text+", so nothing is cached and our own SQL is refused", nil,
			"take that out of the profile, or let the user change it: readonly = 2, and no constraint on it")
	case clickhouse.IsBadLogin(err):
		d.failWith(effect, "ClickHouse", "the password is wrong, or there is no user "+client.User(), nil,
			"set --clickhouse-user and --clickhouse-password")
	case clickhouse.IsMissingDatabase(err):
		d.failWith(effect, "ClickHouse", "there is no database "+client.Database(), nil,
			"name it in the path of --clickhouse-url, or in --clickhouse-database")
	case err != nil:
		d.failWith(effect, "ClickHouse", "it is unreachable", err,
			"see that it runs, and check --clickhouse-url: clickhouse:// takes the native port (9000), http:// the HTTP port (8123)")
	case clickhouse.IsTooOld(version[0]):
		d.fail("ClickHouse", fmt.Sprintf("version %s is older than %s, the oldest that works", version[0], clickhouse.OldestRelease),
			"upgrade ClickHouse")
	default:
		d.ok("ClickHouse", fmt.Sprintf("version %s, as user %s; %s is the oldest that works", version[0], client.User(), clickhouse.OldestRelease))
	}
	return err == nil
}

const fixCluster = "docs/clickhouse.md says what replicas and shards need"

func (d *doctor) checkReplicas(ctx context.Context) {
	if _, err := d.stack.ClickHouse.Texts(ctx, "doctor", "SELECT '' FROM system.clusters WHERE 0"); clickhouse.IsDenied(err) {
		d.warn("grants", "the user may not read system.clusters, so tables on replicas or shards are not cached",
			"GRANT SELECT ON system.clusters TO "+d.user()+";")
	}
	cluster, addresses, err := d.stack.ClickHouse.Replicas(ctx)
	if d.passes("replicas", err, fixCluster) && cluster != "" {
		d.ok("replicas", fmt.Sprintf("cluster %s has %s; a table is cached while they agree on it", cluster, strings.Join(addresses, ", ")))
	}
}

// checkSources tries the SQL of each metric, and reports the first failure of each source. It returns the metrics that work.
func (d *doctor) checkSources(ctx context.Context, unreadable map[epoch.Relation]bool) []*metric.Metric {
	var working []*metric.Metric
	failed := map[*metric.Source]bool{}
	for _, m := range d.stack.Catalog.Current().Sorted() {
		if failed[m.Source] || unreadable[epoch.Relation(d.stack.Warehouse.Compiler().Relation(m.Source))] {
			continue
		}
		if err := d.tryViews(ctx, m); err != nil {
			failed[m.Source] = true
			d.failWith(someRequestsFail, "metric "+m.Key, "its SQL fails", err,
				"give source "+m.Source.Key+" the columns and types of docs/catalog.md, or correct its expressions")
			continue
		}
		working = append(working, m)
		if problem, _ := d.stack.Warehouse.JudgeExpressions(ctx, m.Source); problem != "" {
			d.failWith(slowButRight, "source "+m.Source.Key, "it is computed on every request: "+problem, nil,
				"use only the row's own columns, and functions whose result never changes")
		}
	}
	return working
}

// tryViews runs a metric's SQL for an entity and a day that have no rows.
func (d *doctor) tryViews(ctx context.Context, m *metric.Metric) error {
	const nobody = "00000000-0000-0000-0000-000000000000"
	day := time.Date(1971, 1, 1, 0, 0, 0, 0, time.UTC)
	batch := fragment.Batch{Caller: fragment.Caller{Tenant: nobody}, Pin: epoch.Unpinned{}}
	for _, view := range slices.Concat(route.SampleViews(m, nobody, metric.Days(day, day))...) {
		if m.Cohorts != nil && view.Kind == metric.PeerView {
			view.CohortKey = m.CohortKey
		}
		if view.Kind != metric.PeerView || m.Cohorts != nil {
			batch.Wants = append(batch.Wants, &fragment.Want{Route: &fragment.Route{View: view}, IDs: []string{nobody}})
		}
	}
	for _, result := range d.stack.Warehouse.Load(ctx, batch) {
		if result.Err != nil {
			return result.Err
		}
	}
	return nil
}

const holdGrants = "CREATE DATABASE IF NOT EXISTS %[1]s; " +
	"GRANT CREATE TABLE, DROP TABLE, SELECT, INSERT, ALTER DELETE ON %[1]s.* TO %[2]s; " +
	"GRANT TABLE ENGINE ON MergeTree, TABLE ENGINE ON ReplacingMergeTree TO %[2]s; " +
	"and give that user a profile with readonly = 0"

// checkHolds takes a hold and releases it.
func (d *doctor) checkHolds(ctx context.Context) {
	keeper := d.stack.NewKeeper()
	owner := epoch.Owner{Tenant: "doctor"}
	taken, err := keeper.Create(ctx, owner, 0)
	if err == nil {
		err = keeper.Release(ctx, owner, taken.ID)
	}
	if !d.passes("holds", err, fmt.Sprintf(holdGrants, quote.Name(d.config.HoldDatabase), d.user())) {
		return
	}
	for relation, problem := range taken.Problems {
		d.warn("holds", relation.Name+" cannot be held: "+problem, "store its rows in a MergeTree table")
	}
	d.ok("holds", fmt.Sprint(len(taken.Clones), " tables were cloned and released"))
}
