package epoch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// Database runs a query and calls row for each of its rows.
type Database interface {
	Query(ctx context.Context, purpose, sql string, params []driver.NamedValue, row func(driver.Rows) error) error
}

// A table's UUID misses every write in place. Row totals, modification times
// and part names each miss some, so the parts' checksums are read. The names
// come from the catalog, and as literals they cost less than as parameters.
const fingerprintSQL = `SELECT database, name, engine, toString(uuid), create_table_query, currentUser(),
  toUInt64(ifNull(total_rows, 0)), toUInt8(getSetting('apply_mutations_on_fly'))
FROM system.tables WHERE database IN (%[1]s) AND name IN (%[2]s)
UNION ALL
SELECT database, table, '', name, hash_of_all_files, '', rows, toUInt8(0)
FROM system.parts WHERE active AND database IN (%[1]s) AND table IN (%[2]s)`

// Reasons for having no epoch that an operator can mend.
const (
	NoPartsGrant = "the ClickHouse user lacks SELECT on system.parts or system.tables"
	Missing      = "it does not exist, or the ClickHouse user has no grant on it"
)

const (
	zeroUUID     = "00000000-0000-0000-0000-000000000000"
	accessDenied = 497
)

// table is what the system tables say of one relation.
type table struct {
	engine, uuid, ddl, user string
	rows                    uint64
	mutationsOnTheFly       bool
	parts                   []Part
}

// fingerprint reads the epochs of relations.
func (r *Reader) fingerprint(ctx context.Context, relations []Relation) (Snapshot, error) {
	tables, err := r.readTables(ctx, relations)
	exception, denied := errors.AsType[*clickhouse.Exception](err)
	if denied = denied && exception.Code == accessDenied; err != nil && !denied {
		return nil, err
	}
	snapshot := Snapshot{}
	for _, relation := range relations {
		e := &Epoch{Uncacheable: NoPartsGrant}
		if !denied {
			e = tables[relation].epoch(relation)
		}
		e.Whole, _ = e.Digest(time.Time{}, time.Time{})
		snapshot[relation] = e
	}
	return snapshot, nil
}

func (r *Reader) readTables(ctx context.Context, relations []Relation) (map[Relation]*table, error) {
	var databases, names []string
	for _, relation := range relations {
		databases, names = append(databases, literal(relation.Database)), append(names, literal(relation.Name))
	}
	slices.Sort(databases)
	sql := fmt.Sprintf(fingerprintSQL, strings.Join(slices.Compact(databases), ", "), strings.Join(names, ", "))
	tables := map[Relation]*table{}
	var relation Relation
	var engine, name, content, user string
	var rows uint64
	var onTheFly uint8
	return tables, r.db.Query(ctx, "epochs", sql, nil, func(row driver.Rows) error {
		if err := row.Scan(&relation.Database, &relation.Name, &engine, &name, &content, &user, &rows, &onTheFly); err != nil {
			return err
		}
		t := tables[relation]
		if t == nil {
			t = &table{}
			tables[relation] = t
		}
		if engine == "" {
			t.parts = append(t.parts, Part{Hash: digest(name, content), Rows: rows})
		} else {
			*t = table{engine, name, content, user, rows, onTheFly != 0, t.parts}
		}
		return nil
	})
}

func (t *table) epoch(relation Relation) *Epoch {
	switch {
	case t == nil || t.engine == "":
		return &Epoch{Uncacheable: Missing}
	case t.uuid == zeroUUID:
		return &Epoch{Uncacheable: "it has a zero UUID; move it to an Atomic database"}
	case !strings.HasSuffix(t.engine, "MergeTree"):
		return &Epoch{Uncacheable: "its engine, " + t.engine + ", has no parts to fingerprint"}
	case t.mutationsOnTheFly:
		return &Epoch{Uncacheable: "apply_mutations_on_fly is on, so its rows can change before its parts do"}
	case t.rows > 0 && len(t.parts) == 0:
		// The two halves of the reading are no snapshot. This one would pass for the table when it was empty.
		return &Epoch{Uncacheable: "it has rows, but system.parts shows none of them"}
	}
	// Row policies can show each user other rows.
	return &Epoch{Tables: map[Relation]string{relation: t.uuid}, Base: digest(t.uuid, t.ddl, t.user), Parts: t.parts}
}

var escaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

func literal(text string) string { return "'" + escaper.Replace(text) + "'" }
