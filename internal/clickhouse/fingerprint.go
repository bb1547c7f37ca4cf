package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse/quote"
)

// A table's UUID misses every write in place. Row totals, modification times
// and part names each miss some, so the parts' checksums are read. The relations'
// names are literals because those cost less than parameters.
const fingerprintSQL = `SELECT database, name, engine, toString(uuid), create_table_query, currentUser(),
  toUInt64(ifNull(total_rows, 0)), toUInt16(getSetting('apply_mutations_on_fly')), toUInt16(0)
FROM system.tables WHERE database IN (%[1]s) AND name IN (%[2]s)
UNION ALL
SELECT database, table, '', name, hash_of_all_files, '', rows, toUInt16(min_date), toUInt16(max_date)
FROM system.parts WHERE active AND database IN (%[1]s) AND table IN (%[2]s)`

// NoPartsGrant is the reason that no relation has an epoch until an operator grants that.
const NoPartsGrant = "the ClickHouse user lacks SELECT on system.parts or system.tables"

const (
	zeroUUID    = "00000000-0000-0000-0000-000000000000"
	deepestView = 8
)

// Fingerprinter is an epoch.Source. It is not safe for concurrent use.
type Fingerprinter struct {
	client      *Client
	definitions map[epoch.Relation]definition
}

// NewFingerprinter returns a Fingerprinter that has analysed no relation yet.
func NewFingerprinter(client *Client) *Fingerprinter {
	return &Fingerprinter{client: client.OneThread().Unlogged(), definitions: map[epoch.Relation]definition{}}
}

// table is what the system tables say of one relation. One that they do not show has no engine.
type table struct {
	engine, uuid, ddl, user string
	rows                    uint64
	mutationsOnTheFly       bool
	parts                   []epoch.Part
	files                   epoch.Sum // of the parts' checksums
}

// tables is one reading of the system tables, with an item for each relation that was asked for.
type tables map[epoch.Relation]*table

func (t tables) hasAll(relations []epoch.Relation) bool {
	return !slices.ContainsFunc(relations, func(relation epoch.Relation) bool { return t[relation] == nil })
}

// Fingerprint reads the epochs of relations. It reads what was under their
// views last time along with them, and reads again if that has changed.
func (f *Fingerprinter) Fingerprint(ctx context.Context, relations []epoch.Relation) (epoch.Snapshot, error) {
	read, err := f.readWithUnderlying(ctx, relations)
	if err != nil && !IsDenied(err) {
		return nil, err
	}
	snapshot := epoch.Snapshot{}
	for _, relation := range relations {
		if err != nil {
			snapshot[relation] = &epoch.Epoch{Uncacheable: NoPartsGrant}
		} else {
			snapshot[relation] = f.epoch(relation, read, deepestView).Sealed()
		}
	}
	return snapshot, nil
}

func (f *Fingerprinter) readWithUnderlying(ctx context.Context, relations []epoch.Relation) (tables, error) {
	read := tables{}
	for range deepestView {
		wanted := f.withUnderlying(relations)
		if read.hasAll(wanted) {
			break
		}
		var err error
		read, err = f.readTables(ctx, wanted)
		if err != nil {
			return nil, err
		}
		for _, relation := range wanted {
			f.updateDefinition(ctx, relation, read[relation])
		}
	}
	return read, nil
}

// withUnderlying adds to relations all that their views are known to read.
func (f *Fingerprinter) withUnderlying(relations []epoch.Relation) []epoch.Relation {
	all := slices.Clone(relations)
	for i := 0; i < len(all); i++ {
		for _, under := range f.definitions[all[i]].reads {
			if !slices.Contains(all, under) {
				all = append(all, under)
			}
		}
	}
	return all
}

func (f *Fingerprinter) readTables(ctx context.Context, relations []epoch.Relation) (tables, error) {
	var databases, names []string
	read := tables{}
	for _, relation := range relations {
		databases = append(databases, relation.Database)
		names = append(names, relation.Name)
		read[relation] = &table{}
	}
	slices.Sort(databases)
	sql := fmt.Sprintf(fingerprintSQL, quote.Texts(slices.Compact(databases)), quote.Texts(names))

	// A row is a table's or, with no engine, a part's. The two share the other columns.
	var relation epoch.Relation
	var engine, id, content, user string
	var rows uint64
	var first, last uint16
	err := f.client.Query(ctx, "epochs", sql, nil, func(row Row) error {
		err := row.Scan(&relation.Database, &relation.Name, &engine, &id, &content, &user, &rows, &first, &last)
		t := read[relation]
		switch {
		case err != nil || t == nil:
		case engine == "":
			t.parts = append(t.parts, epoch.Part{Hash: epoch.DigestOf(id, content), Rows: rows, First: first, Last: last})
			t.files.Add(epoch.DigestOf(content))
		default:
			*t = table{
				engine: engine, uuid: id, ddl: content, user: user, rows: rows, mutationsOnTheFly: first != 0,
				parts: t.parts, files: t.files,
			}
		}
		return err
	})
	return read, err
}

func (f *Fingerprinter) epoch(relation epoch.Relation, read tables, depth int) *epoch.Epoch {
	t := read[relation]
	d := f.definitions[relation]
	if reason := whyUncacheable(t, d, depth); reason != "" {
		return &epoch.Epoch{Uncacheable: reason}
	}
	e := &epoch.Epoch{
		Tables: map[epoch.Relation]string{relation: t.uuid},
		Base:   epoch.DigestOf(t.uuid, t.ddl, t.user), // row policies can show each user other rows
		Parts:  t.parts,
		Dated:  d.dated,
		Stored: t.files.With(epoch.DigestOf(columnsOf(t.ddl))),
	}
	for _, under := range d.reads {
		inner := f.epoch(under, read, depth-1).Sealed()
		if inner.Uncacheable != "" {
			return &epoch.Epoch{Uncacheable: "it is a view of " + under.String() + ", and " + inner.Uncacheable}
		}
		maps.Copy(e.Tables, inner.Tables)
		e.Base = epoch.DigestOf(string(e.Base[:]), string(inner.Whole[:]))
		e.Parts = append(e.Parts, inner.Parts...)
	}
	return e
}

// whyUncacheable returns an empty string if the relation itself has a fingerprint.
func whyUncacheable(t *table, d definition, depth int) string {
	switch {
	case t == nil || t.engine == "":
		return "it does not exist, or the ClickHouse user has no grant on it"
	case t.uuid == zeroUUID:
		return "it has a zero UUID; move it to an Atomic database"
	case t.mutationsOnTheFly:
		return "apply_mutations_on_fly is on, so its rows can change before its parts do"
	case d.ddl != t.ddl || depth == 0:
		return "it is a view that is nested too deeply, or is being changed"
	case d.problem != "":
		return d.problem
	case !d.view && t.rows > 0 && len(t.parts) == 0:
		// The two halves of the reading are no snapshot. This one would pass for the table when it was empty.
		return "it has rows, but system.parts shows none of them"
	}
	return ""
}
