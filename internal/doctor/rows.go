package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/metricache/metricache/api/admin"
	"github.com/metricache/metricache/internal/clickhouse"
	"github.com/metricache/metricache/internal/clickhouse/quote"
	"github.com/metricache/metricache/internal/metric"
)

// expectedTenants are those that should have rows.
type expectedTenants struct {
	named []string
	// asking has an admin.TenantDigest for each whose requests reach the running server.
	asking []string
}

// checkRows finds what the catalog names and no row has. Such a metric is null for everyone, and no request fails.
func (d *doctor) checkRows(ctx context.Context, readable []*metric.Metric, expected expectedTenants) {
	compiler := d.stack.Warehouse.Compiler()
	measures := map[string][]string{} // by the SQL that lists them
	var tenants []string
	var cohortKeys []string
	mapped := map[*metric.Source]bool{}
	for _, m := range readable {
		if m.CohortKey != "" && m.Cohorts == nil && m.EntityType == metric.Person && !slices.Contains(cohortKeys, m.CohortKey) {
			cohortKeys = append(cohortKeys, m.CohortKey)
		}
		if m.Mapped() { // every row has every measure
			if !mapped[m.Source] {
				mapped[m.Source] = true
				tenants = append(tenants, d.list(ctx, compiler.Tenants(m))...)
			}
			continue
		}
		sql := compiler.Measures(m)
		if _, listed := measures[sql]; !listed {
			measures[sql] = d.list(ctx, sql)
			tenants = append(tenants, d.list(ctx, compiler.Tenants(m))...)
			if len(measures[sql]) == 0 {
				d.warn("source "+m.Source.Key, "no row has this source_key and the entity_type "+string(m.EntityType)+", so its metrics are null",
					"load its rows, or correct the source's key")
			}
		}
		for _, measure := range m.Measures {
			if len(measures[sql]) > 0 && !slices.Contains(measures[sql], measure) {
				d.noRows("metric "+m.Key, "measure_key", measure, measures[sql])
			}
		}
	}
	if len(cohortKeys) > 0 && d.config.Peers == "cohort" {
		present := d.list(ctx, compiler.CohortKeys())
		for _, key := range slices.DeleteFunc(cohortKeys, func(key string) bool { return slices.Contains(present, key) }) {
			d.noRows("peers", "cohort_key", key, present)
		}
	}
	if d.config.TenantScope && len(tenants) > 0 && !d.config.UpstreamComputes() {
		slices.Sort(tenants)
		d.checkTenants(slices.Compact(tenants), expected)
	}
}

func (d *doctor) list(ctx context.Context, sql string) []string {
	texts, err := d.stack.ClickHouse.Texts(ctx, "doctor", sql)
	if err != nil && !clickhouse.IsMissing(err) && !clickhouse.IsDenied(err) { // those two are reported with the table
		d.failWith("", "rows", "they could not be looked at", err, "")
	}
	return texts
}

// noRows is only a warning beside an upstream, whose registry has the metrics of connectors that are not set up.
func (d *doctor) noRows(subject, column, value string, present []string) {
	problem := fmt.Sprintf("no row has the %s %q", column, value)
	fix := "load such rows"
	if nearest := metric.Nearest(value, present); nearest != "" {
		fix += fmt.Sprintf(", or correct it; the nearest that rows have is %q", nearest)
	}
	if d.stack.Upstream != nil {
		d.warn(subject, problem, fix)
	} else {
		d.failWith("its values are empty for everyone", subject, problem, nil, fix)
	}
}

func (d *doctor) checkTenants(present []string, expected expectedTenants) {
	const effect = "every value is empty"
	fix := fmt.Sprintf("rows have %s; tenant_id must be the caller's, as a lower-case UUID, or else set --tenant-scope=false",
		quote.Texts(present[:min(3, len(present))]))
	var digests []string
	anyUsable := false
	for _, tenant := range present {
		id, ok := d.stack.ParseTenant(tenant)
		anyUsable = anyUsable || ok && id == tenant
		digests = append(digests, admin.TenantDigest(tenant))
	}
	if !anyUsable {
		d.failWith(effect, "tenant", "no row has a tenant_id that a caller could have", nil, fix)
	}
	for _, tenant := range expected.named {
		if id, _ := d.stack.ParseTenant(tenant); !slices.Contains(present, id) {
			d.failWith(effect, "tenant", "no row has the tenant_id "+tenant, nil, fix)
		}
	}
	if slices.ContainsFunc(expected.asking, func(digest string) bool { return !slices.Contains(digests, digest) }) {
		d.failWith(effect, "tenant", "requests arrive for a tenant that no row has", nil, fix)
	}
}
