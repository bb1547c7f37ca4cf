// Package starter drafts a first catalog from a table's columns.
package starter

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/internal/clickhouse"
	"github.com/metricache/metricache/internal/clickhouse/quote"
)

// Table is what a draft goes by.
type Table struct {
	Database, Name string
	Columns        []Column
	// Engine is as in its DDL, with its arguments.
	Engine string
}

// Column is one of a table, or one key of a Map.
type Column struct {
	Name, Type        string
	SQL               string // that reads it
	Partitions, Sorts bool   // whether those keys use it
}

const (
	// firstRowsSQL keeps a look at the rows quick on a table of any size.
	firstRowsSQL = "(SELECT %s FROM %s LIMIT 100000)"
	engineSQL    = "SELECT engine_full FROM system.tables WHERE database = %s AND name = %s"
	columnsSQL   = `SELECT toUInt64(position), name, type, is_in_partition_key = 1, is_in_sorting_key = 1 FROM system.columns
WHERE database = %s AND table = %s AND default_kind != 'EPHEMERAL'`
	mapKeysSQL = "SELECT _key FROM %s GROUP BY _key ORDER BY count() DESC, _key LIMIT 20"
)

var (
	wrappers = regexp.MustCompile(`LowCardinality\(|Nullable\(|SimpleAggregateFunction\(sum\w*, `)
	textMap  = regexp.MustCompile(`^Map\(String\)?, (.*)`)
)

// Read looks at a table, given as name or database.name. A Map becomes a column for each of its commonest keys.
func Read(ctx context.Context, client *clickhouse.Client, reference string) (*Table, error) {
	t := &Table{Database: client.Database(), Name: reference}
	if database, name, found := strings.Cut(reference, "."); found {
		t.Database = database
		t.Name = name
	}
	t.Database = strings.Trim(t.Database, "`")
	t.Name = strings.Trim(t.Name, "`")
	engines, err := client.Texts(ctx, "init", fmt.Sprintf(engineSQL, quote.Text(t.Database), quote.Text(t.Name)))
	if err != nil {
		return nil, err
	}
	if len(engines) == 0 {
		return nil, fmt.Errorf("there is no table %s.%s that user %s may see", t.Database, t.Name, client.User())
	}
	t.Engine = engines[0]
	columns, err := t.readColumns(ctx, client)
	if err != nil {
		return nil, err
	}
	for _, column := range columns {
		expanded, err := t.expand(ctx, client, column)
		if err != nil {
			return nil, err
		}
		t.Columns = append(t.Columns, expanded...)
	}
	return t, nil
}

func (t *Table) readColumns(ctx context.Context, client *clickhouse.Client) ([]Column, error) {
	byPosition := map[uint64]Column{}
	var position uint64
	var c Column
	q := clickhouse.Query{Purpose: "init", SQL: fmt.Sprintf(columnsSQL, quote.Text(t.Database), quote.Text(t.Name))}
	err := client.Read(ctx, q, clickhouse.Row{&position, &c.Name, &c.Type, &c.Partitions, &c.Sorts}, func() error {
		c.Type = wrappers.ReplaceAllString(c.Type, "")
		c.SQL = nameSQL(c.Name)
		byPosition[position] = c
		return nil
	})
	var columns []Column
	for _, position := range slices.Sorted(maps.Keys(byPosition)) {
		columns = append(columns, byPosition[position])
	}
	return columns, err
}

var (
	plainName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// keywords mean something else where an expression starts.
	keywords = []string{"all", "case", "current_date", "current_timestamp", "distinct", "false", "from", "inf", "interval", "nan", "not", "null", "select", "top", "true", "with"}
)

func nameSQL(name string) string {
	if plainName.MatchString(name) && !slices.Contains(keywords, strings.ToLower(name)) {
		return name
	}
	return quote.Name(name)
}

func (t *Table) expand(ctx context.Context, client *clickhouse.Client, column Column) ([]Column, error) {
	values := textMap.FindStringSubmatch(column.Type)
	if values == nil {
		return []Column{column}, nil
	}
	keys, err := client.Texts(ctx, "init", fmt.Sprintf(mapKeysSQL, t.firstRows("toString(arrayJoin(mapKeys("+column.SQL+"))) AS _key")))
	slices.Sort(keys)
	var columns []Column
	for _, key := range keys {
		columns = append(columns, Column{Name: key, Type: values[1], SQL: column.SQL + "[" + quote.Text(key) + "]"})
	}
	return columns, err
}

func (t *Table) firstRows(selection string) string {
	return fmt.Sprintf(firstRowsSQL, selection, quote.Table(t.Database, t.Name))
}

// Example is someone who has rows, with their tenant and the day of one.
type Example struct{ Entity, Tenant, Day string }

const exampleSQL = "SELECT * FROM %s WHERE _entity != '' ORDER BY _day DESC, _entity LIMIT 1"

// Example returns a made-up one if the table is empty.
func (d *Draft) Example(ctx context.Context, client *clickhouse.Client) (Example, error) {
	selection := fmt.Sprintf("ifNull(toString(%s), '') AS _entity, ifNull(toString(%s), '') AS _tenant, ifNull(toString(toDate32(%s)), '') AS _day",
		d.entity.SQL, cmp.Or(d.tenant.SQL, "''"), d.time.SQL)
	e := Example{Entity: "someone", Day: time.Now().Format(time.DateOnly)}
	if d.tenant.SQL != "" {
		e.Tenant = "some-tenant"
	}
	q := clickhouse.Query{Purpose: "init", SQL: fmt.Sprintf(exampleSQL, d.table.firstRows(selection))}
	var row Example
	err := client.Final().Read(ctx, q, clickhouse.Row{&row.Entity, &row.Tenant, &row.Day}, func() error {
		e = row
		return nil
	})
	return e, err
}
