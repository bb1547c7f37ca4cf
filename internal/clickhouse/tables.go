package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse/quote"
)

// A table's UUID misses every write in place. Row totals, modification times
// and part names each miss some, so the parts' checksums are read. The relations'
// names are literals because those cost less than parameters.
const (
	fromTables = `FROM system.tables WHERE database IN (%[1]s) AND name IN (%[2]s)`
	fromParts  = `FROM system.parts WHERE active AND database IN (%[1]s) AND table IN (%[2]s)`
	tablesSQL  = `SELECT database, name, engine, toString(uuid), create_table_query,
  toUInt64(ifNull(total_rows, 0)), toUInt16(0) AS first, toUInt16(0) AS last, toUInt32(0) AS since, toUInt32(0) AS until,
  toUInt64(0) AS mark, toBool(getSetting('apply_mutations_on_fly')), ` + tableChecksum + `
` + fromTables + `
UNION ALL
SELECT database, table, 'part', name, hash_of_all_files, rows, toUInt16(min_date), toUInt16(max_date), toUInt32(min_time), toUInt32(max_time),
  ` + quote.PartMark + `, false, ` + partChecksum + `
` + fromParts

	// A policy without a table is for all of its database.
	fromPolicies = `FROM system.row_policies WHERE database IN (%[1]s)`
	policyTerms  = `toString((is_restrictive, apply_to_all, apply_to_list, apply_to_except, enabledRoles()))`
	policiesSQL  = `
UNION ALL
SELECT database, table, 'policy', ifNull(select_filter, ''), ` + policyTerms + `, 0, 0, 0, 0, 0, 0, false, ` + policyChecksum + `
` + fromPolicies

	// policiesRetry is how long a user who may not read the row policies is not asked to.
	policiesRetry = time.Minute
)

// table is what one server's system tables say of a relation. One that they do not show has no engine.
type table struct {
	engine, uuid, ddl string
	rows              uint64
	mutationsOnTheFly bool
	parts             []epoch.Part
	files             epoch.Sum // of the parts' checksums
	// filters has the conditions of its row policies, and policies all that those say.
	filters  []string
	policies epoch.Sum
}

// identity fingerprints all that holds for every part.
func (t *table) identity() epoch.Digest { return t.policies.With(epoch.DigestOf(t.uuid, t.ddl)) }

// tables is one reading of a server's system tables, with an item for each relation that was asked for.
type tables map[epoch.Relation]*table

func (t tables) hasAll(relations []epoch.Relation) bool {
	return !slices.ContainsFunc(relations, func(relation epoch.Relation) bool { return t[relation] == nil })
}

// systemRow is a row of tablesSQL: of a part, of a policy, or else of a table with that engine.
type systemRow struct {
	relation          epoch.Relation
	kind, id, content string
	rows              uint64
	first, last       uint16 // days, in a table that is partitioned by a date
	since, until      uint32 // seconds, in one that is partitioned by a time
	mark              uint64
	mutationsOnTheFly bool
	checksum          uint64
}

func (r *systemRow) fields() Row {
	return Row{
		&r.relation.Database, &r.relation.Name, &r.kind, &r.id, &r.content, &r.rows,
		&r.first, &r.last, &r.since, &r.until, &r.mark, &r.mutationsOnTheFly, &r.checksum,
	}
}

// readTables returns what each server says now. The caller must not change it.
func (f *Fingerprinter) readTables(ctx context.Context, on *servers, relations []epoch.Relation) ([]tables, error) {
	read, err := f.readOrConfirm(ctx, on, relations)
	if f.seesPolicies && IsDenied(err) && on == ownAddress {
		f.seesPolicies = false
		f.policiesDeniedAt = time.Now()
		read, err = f.readOrConfirm(ctx, on, relations)
	}
	return read.tables, err
}

// readOrConfirm returns the last finding for some relations if that still holds, and otherwise a new one.
func (f *Fingerprinter) readOrConfirm(ctx context.Context, on *servers, relations []epoch.Relation) (finding, error) {
	s := scopeOf(on, relations, f.seesPolicies)
	last, _ := f.recent.GetIfPresent(s)
	if last.steady {
		if holds, err := f.stillHolds(ctx, s, last); holds || err != nil {
			return last, err
		}
	}
	fresh, err := f.readRows(ctx, s, relations)
	if err != nil {
		return finding{}, err
	}
	fresh.steady = slices.Equal(fresh.checksums, last.checksums)
	f.recent.Set(s, fresh)
	return fresh, nil
}

func (f *Fingerprinter) readRows(ctx context.Context, s scope, relations []epoch.Relation) (finding, error) {
	template := tablesSQL
	if s.withPolicies {
		template += policiesSQL
	}
	q := Query{Purpose: "epochs", SQL: fmt.Sprintf(template, s.databases, s.names)}
	byServer, err := collectEach(ctx, f.client, s.servers, q, (*systemRow).fields)
	var read finding
	for _, rows := range byServer {
		var checksum uint64
		for _, row := range rows {
			checksum += row.checksum
		}
		read.tables = append(read.tables, tablesOf(relations, rows))
		read.checksums = append(read.checksums, checksum)
	}
	return read, err
}

func tablesOf(relations []epoch.Relation, rows []systemRow) tables {
	read := tables{}
	for _, relation := range relations {
		read[relation] = &table{}
	}
	for _, row := range rows {
		if t := read[row.relation]; t != nil {
			t.add(row)
		}
		if row.relation.Name != "" {
			continue
		}
		for relation, t := range read {
			if relation.Database == row.relation.Database {
				t.add(row)
			}
		}
	}
	return read
}

func (t *table) add(row systemRow) {
	switch row.kind {
	case "part":
		const secondsPerDay = 24 * 60 * 60
		if row.last == 0 && row.since <= row.until { // times before 1970 wrap around
			row.first = uint16(row.since / secondsPerDay)
			row.last = uint16(row.until / secondsPerDay)
		}
		hash := epoch.DigestOf(row.id, row.content)
		t.parts = append(t.parts, epoch.Part{Hash: hash, Rows: row.rows, First: row.first, Last: row.last, Mark: row.mark})
		t.files.Add(epoch.DigestOf(row.content))
	case "policy":
		t.filters = append(t.filters, row.id)
		t.policies.Add(epoch.DigestOf(row.id, row.content))
	default:
		t.engine = row.kind
		t.uuid = row.id
		t.ddl = row.content
		t.rows = row.rows
		t.mutationsOnTheFly = row.mutationsOnTheFly
	}
}
