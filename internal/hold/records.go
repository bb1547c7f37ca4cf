package hold

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse"
	"github.com/metricache/metricache/internal/clickhouse/quote"
	"github.com/metricache/metricache/internal/metric"
)

// The records live beside the clones, so that they are as durable as those and every replica
// sees them. Rows are only added: a hold is its released row if it has one, and otherwise
// its latest. Another form of row needs another table name.
const (
	recordsTable = "metricache_holds_v1"

	createRecordsSQL = `CREATE TABLE IF NOT EXISTS %s (id String, tenant String, subject String, released Bool,
  taken DateTime64(6, 'UTC'), expires DateTime64(6, 'UTC'), max_lag_ns Int64, clones Array(String), tables String)
ENGINE = ReplacingMergeTree(expires) ORDER BY (id, released, taken) TTL toDateTime(expires) + INTERVAL 10 MINUTE`

	liveRecordsSQL = `SELECT * FROM %[1]s
WHERE (id, released, taken, expires) IN (
    SELECT id, released, taken, expires FROM %[1]s WHERE {id:String} = '' OR id = {id:String}
    ORDER BY released DESC, taken DESC, expires DESC LIMIT 1 BY id)
  AND NOT released AND toUnixTimestamp64Micro(expires) > {after:Int64}
LIMIT 1 BY id`
)

// record is a hold as it is stored.
type record struct {
	id             string
	owner          epoch.Owner
	released       bool
	taken, expires time.Time
	maxLag         time.Duration
	clones         []string
	tables         []table
}

// table is one relation within a hold: its clone and the epoch of that, or why it has none.
type table struct {
	Relation epoch.Relation `json:"relation"`
	Clone    string         `json:"clone,omitzero"`
	Epoch    *epoch.Epoch   `json:"epoch,omitzero"`
	Problem  string         `json:"problem,omitzero"`
}

func (k *Keeper) qualified(name string) string { return quote.Table(k.options.Database, name) }

func (k *Keeper) write(ctx context.Context, r record) error {
	insert := func() error {
		return k.client.Insert(ctx, "holds", k.qualified(recordsTable), r.id, r.owner.Tenant, r.owner.Subject,
			r.released, r.taken, r.expires, int64(r.maxLag), r.clones, string(metric.Marshal(r.tables)))
	}
	if err := insert(); !clickhouse.IsMissing(err) {
		return err
	}
	// The user may well lack the grant for this one, and need none.
	_ = k.client.Exec(ctx, "holds", "CREATE DATABASE IF NOT EXISTS "+quote.Name(k.options.Database)+" ENGINE = Atomic")
	if err := k.client.Exec(ctx, "holds", fmt.Sprintf(createRecordsSQL, k.qualified(recordsTable))); err != nil {
		return err
	}
	return insert()
}

// live returns all holds that are not released and expire after a moment.
func (k *Keeper) live(ctx context.Context, after time.Time) ([]record, error) {
	return k.read(ctx, "", after)
}

// read is live for the hold with an id, or for all if that is empty.
func (k *Keeper) read(ctx context.Context, id string, after time.Time) ([]record, error) {
	var records []record
	sql := fmt.Sprintf(liveRecordsSQL, k.qualified(recordsTable))
	params := []clickhouse.Param{{Name: "id", Value: id}, {Name: "after", Value: after.UnixMicro()}}
	var r record
	var maxLag int64
	var tables string
	row := clickhouse.Row{&r.id, &r.owner.Tenant, &r.owner.Subject, &r.released, &r.taken, &r.expires, &maxLag, &r.clones, &tables}
	err := k.client.Read(ctx, clickhouse.Query{Purpose: "holds", SQL: sql, Params: params}, row, func() (err error) {
		r.maxLag = time.Duration(maxLag)
		r.tables, err = decodeTables(tables)
		records = append(records, r)
		return err
	})
	if clickhouse.IsMissing(err) {
		return nil, nil
	}
	return records, err
}

func decodeTables(text string) ([]table, error) {
	var tables []table
	err := json.Unmarshal([]byte(text), &tables)
	for _, t := range tables {
		if t.Epoch != nil {
			t.Epoch.Sealed()
		}
	}
	return tables, err
}
