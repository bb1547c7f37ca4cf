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
	tablesSQL = `SELECT database, name, engine, toString(uuid), create_table_query,
  toUInt64(ifNull(total_rows, 0)), toUInt16(0) AS first, toUInt16(0) AS last, toUInt32(0) AS since, toUInt32(0) AS until,
  toUInt64(0) AS mark, toBool(getSetting('apply_mutations_on_fly'))
FROM system.tables WHERE database IN (%[1]s) AND name IN (%[2]s)
UNION ALL
SELECT database, table, 'part', name, hash_of_all_files, rows, toUInt16(min_date), toUInt16(max_date), toUInt32(min_time), toUInt32(max_time),
  ` + quote.PartMark + `, false
FROM system.parts WHERE active AND database IN (%[1]s) AND table IN (%[2]s)`

	// A policy without a table is for all of its database.
	policiesSQL = `
UNION ALL
SELECT database, table, 'policy', ifNull(select_filter, ''),
  toString((is_restrictive, apply_to_all, apply_to_list, apply_to_except, enabledRoles())), 0, 0, 0, 0, 0, 0, false
FROM system.row_policies WHERE database IN (%[1]s)`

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
}

func (r *systemRow) fields() Row {
	return Row{&r.relation.Database, &r.relation.Name, &r.kind, &r.id, &r.content, &r.rows, &r.first, &r.last, &r.since, &r.until, &r.mark, &r.mutationsOnTheFly}
}

// readTables returns a reading for each server.
func (f *Fingerprinter) readTables(ctx context.Context, s *servers, relations []epoch.Relation) ([]tables, error) {
	var databases, names []string
	for _, relation := range relations {
		databases = append(databases, relation.Database)
		names = append(names, relation.Name)
	}
	slices.Sort(databases)
	read := func(template string) ([][]systemRow, error) {
		sql := fmt.Sprintf(template, quote.Texts(slices.Compact(slices.Clone(databases))), quote.Texts(names))
		return collectEach(ctx, f.client, s, Query{Purpose: "epochs", SQL: sql}, (*systemRow).fields)
	}
	template := tablesSQL
	if f.seesPolicies {
		template += policiesSQL
	}
	rows, err := read(template)
	if f.seesPolicies && IsDenied(err) && s == ownAddress {
		f.seesPolicies = false
		f.policiesDeniedAt = time.Now()
		rows, err = read(tablesSQL)
	}
	readings := make([]tables, len(rows))
	for i := range rows {
		readings[i] = tablesOf(relations, rows[i])
	}
	return readings, err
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
