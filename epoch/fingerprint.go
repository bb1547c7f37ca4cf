package epoch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// Database runs queries. Query calls row for each row, and Texts returns the values of one String column.
type Database interface {
	Query(ctx context.Context, purpose, sql string, params []driver.NamedValue, row func(driver.Rows) error) error
	Texts(ctx context.Context, purpose, sql string, params ...driver.NamedValue) ([]string, error)
}

// A table's UUID misses every write in place. Row totals, modification times
// and part names each miss some, so the parts' checksums are read. The names
// come from the catalog, and as literals they cost less than as parameters.
const fingerprintSQL = `SELECT database, name, engine, toString(uuid), create_table_query, currentUser(),
  toUInt64(ifNull(total_rows, 0)), toUInt16(getSetting('apply_mutations_on_fly')), toUInt16(0)
FROM system.tables WHERE database IN (%[1]s) AND name IN (%[2]s)
UNION ALL
SELECT database, table, '', name, hash_of_all_files, '', rows, toUInt16(min_date), toUInt16(max_date)
FROM system.parts WHERE active AND database IN (%[1]s) AND table IN (%[2]s)`

// Reasons for having no epoch that an operator can mend.
const (
	NoPartsGrant = "the ClickHouse user lacks SELECT on system.parts or system.tables"
	Missing      = "it does not exist, or the ClickHouse user has no grant on it"
)

const (
	zeroUUID     = "00000000-0000-0000-0000-000000000000"
	accessDenied = 497
	deepestView  = 8
)

// table is what the system tables say of one relation.
type table struct {
	engine, uuid, ddl, user string
	rows                    uint64
	mutationsOnTheFly       bool
	parts                   []Part
}

// tables is one reading of the system tables. A relation that was asked for and is absent is nil.
type tables map[Relation]*table

// fingerprint reads the epochs of relations. It reads what was under their
// views last time along with them, and reads again if that has changed.
func (r *Reader) fingerprint(ctx context.Context, relations []Relation) (Snapshot, error) {
	read, snapshot := tables{}, Snapshot{}
	for range deepestView {
		wanted := r.withUnderlying(relations)
		if !slices.ContainsFunc(wanted, func(relation Relation) bool { _, asked := read[relation]; return !asked }) {
			break
		}
		var err error
		if read, err = r.readTables(ctx, wanted); err != nil {
			if exception, ok := errors.AsType[*clickhouse.Exception](err); !ok || exception.Code != accessDenied {
				return nil, err
			}
			for _, relation := range relations {
				snapshot[relation] = &Epoch{Uncacheable: NoPartsGrant}
			}
			return snapshot, nil
		}
		for _, relation := range wanted {
			r.define(ctx, relation, read[relation])
		}
	}
	for _, relation := range relations {
		snapshot[relation] = r.epoch(relation, read, deepestView).Sealed()
	}
	return snapshot, nil
}

func (r *Reader) readTables(ctx context.Context, relations []Relation) (tables, error) {
	var databases, names []string
	read := tables{}
	for _, relation := range relations {
		databases, names, read[relation] = append(databases, literal(relation.Database)), append(names, literal(relation.Name)), nil
	}
	slices.Sort(databases)
	sql := fmt.Sprintf(fingerprintSQL, strings.Join(slices.Compact(databases), ", "), strings.Join(names, ", "))
	var relation Relation
	var engine, name, content, user string
	var rows uint64
	var first, last uint16
	return read, r.db.Query(ctx, "epochs", sql, nil, func(row driver.Rows) error {
		if err := row.Scan(&relation.Database, &relation.Name, &engine, &name, &content, &user, &rows, &first, &last); err != nil {
			return err
		}
		t := read[relation]
		if t == nil {
			t = &table{}
			read[relation] = t
		}
		if engine == "" {
			t.parts = append(t.parts, Part{Hash: digest(name, content), Rows: rows, First: first, Last: last})
		} else {
			*t = table{engine, name, content, user, rows, first != 0, t.parts}
		}
		return nil
	})
}

func (r *Reader) epoch(relation Relation, read tables, depth int) *Epoch {
	t, d := read[relation], r.definitions[relation]
	switch {
	case t == nil || t.engine == "":
		return &Epoch{Uncacheable: Missing}
	case t.uuid == zeroUUID:
		return &Epoch{Uncacheable: "it has a zero UUID; move it to an Atomic database"}
	case t.mutationsOnTheFly:
		return &Epoch{Uncacheable: "apply_mutations_on_fly is on, so its rows can change before its parts do"}
	case d.ddl != t.ddl || depth == 0:
		return &Epoch{Uncacheable: "it is a view that is nested too deeply, or is being changed"}
	case d.problem != "":
		return &Epoch{Uncacheable: d.problem}
	case !d.view && t.rows > 0 && len(t.parts) == 0:
		// The two halves of the reading are no snapshot. This one would pass for the table when it was empty.
		return &Epoch{Uncacheable: "it has rows, but system.parts shows none of them"}
	}
	// Row policies can show each user other rows.
	e := &Epoch{Tables: map[Relation]string{relation: t.uuid}, Base: digest(t.uuid, t.ddl, t.user), Parts: t.parts, Dated: d.dated}
	for _, under := range d.reads {
		inner := r.epoch(under, read, depth-1).Sealed()
		if inner.Uncacheable != "" {
			return &Epoch{Uncacheable: "it is a view of " + under.String() + ", and " + inner.Uncacheable}
		}
		maps.Copy(e.Tables, inner.Tables)
		e.Base, e.Parts = digest(string(e.Base[:]), string(inner.Whole[:])), append(e.Parts, inner.Parts...)
	}
	return e
}

var (
	partitionedByDate = regexp.MustCompile(`ENGINE = (Replicated|Shared)?MergeTree(\(.*?\))? PARTITION BY ([^']*?) (PRIMARY KEY|ORDER BY) `)
	dateColumn        = regexp.MustCompile("[( ]`metric_date` Date[ ,)]")
	dateName          = regexp.MustCompile(`\bmetric_date\b`)
)

// isDated reports whether a table's parts are known to bound their rows'
// metric_date. system.parts gives the bounds of the partition key's one Date
// column. Other engines let a row in one part replace a row in another.
func isDated(ddl string) bool {
	match := partitionedByDate.FindStringSubmatch(ddl)
	return match != nil && dateName.MatchString(match[3]) && dateColumn.MatchString(ddl)
}

var escaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

func literal(text string) string { return "'" + escaper.Replace(text) + "'" }
