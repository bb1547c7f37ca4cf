package hold

import (
	"context"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"github.com/go-json-experiment/json"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse/quote"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
	"github.com/metricache/metricache/internal/warehouse"
)

// The registry lives beside the clones, so that it is as durable as they are
// and every replica sees it. Rows are only added: a hold is its released row if
// it has one, and otherwise its latest. Another form of row needs another name.
const (
	registryTable  = "metricache_holds_v1"
	registryLayout = ` (id String, tenant String, subject String, released Bool, taken DateTime64(6, 'UTC'), expires DateTime64(6, 'UTC'),
  max_lag_ns Int64, clones Array(String), tables String)
ENGINE = ReplacingMergeTree(expires) ORDER BY (id, released, taken) TTL toDateTime(expires) + INTERVAL 10 MINUTE`
)

// record is a hold as the registry has it.
type record struct {
	id, tenant, subject string
	released            bool
	taken, expires      time.Time
	maxLag              time.Duration
	clones              []string
	tables              []table
}

// table is one relation within a hold: its clone and the epoch of that, or why it has none.
type table struct {
	Relation epoch.Relation `json:"relation"`
	Clone    string         `json:"clone,omitzero"`
	Epoch    *epoch.Epoch   `json:"epoch,omitzero"`
	Problem  string         `json:"problem,omitzero"`
}

func (k *Keeper) qualified(name string) string {
	return query.Relation{Database: k.Database, Name: name}.SQL()
}

func (k *Keeper) write(ctx context.Context, r record) error {
	insert := func() error {
		return k.Client.Insert(ctx, "holds", k.qualified(registryTable),
			r.id, r.tenant, r.subject, r.released, r.taken, r.expires, int64(r.maxLag), r.clones, string(metric.Marshal(r.tables)))
	}
	if err := insert(); !warehouse.IsMissing(err) {
		return err
	}
	// The user may well lack the grant for this one, and need none.
	_ = k.Client.Exec(ctx, "holds", "CREATE DATABASE IF NOT EXISTS "+quote.Name(k.Database)+" ENGINE = Atomic")
	if err := k.Client.Exec(ctx, "holds", "CREATE TABLE IF NOT EXISTS "+k.qualified(registryTable)+registryLayout); err != nil {
		return err
	}
	return insert()
}

// live returns the holds that are not released and expire after a moment: the one with an id, or all.
func (k *Keeper) live(ctx context.Context, id string, after time.Time) (records []record, err error) {
	sql := "SELECT * FROM " + k.qualified(registryTable) + " WHERE (id, released, taken, expires) IN (SELECT id, released, taken, expires FROM " +
		k.qualified(registryTable) + " WHERE {id:String} = '' OR id = {id:String} ORDER BY released DESC, taken DESC, expires DESC LIMIT 1 BY id) " +
		"AND NOT released AND toUnixTimestamp64Micro(expires) > {after:Int64} LIMIT 1 BY id"
	params := []driver.NamedValue{{Name: "id", Value: id}, {Name: "after", Value: after.UnixMicro()}}
	err = k.Client.Query(ctx, "holds", sql, params, func(row driver.Rows) error {
		var r record
		var maxLag int64
		var tables string
		if err := row.Scan(&r.id, &r.tenant, &r.subject, &r.released, &r.taken, &r.expires, &maxLag, &r.clones, &tables); err != nil {
			return err
		}
		err := json.Unmarshal([]byte(tables), &r.tables)
		for _, t := range r.tables {
			if t.Epoch != nil {
				t.Epoch.Sealed()
			}
		}
		r.maxLag = time.Duration(maxLag)
		records = append(records, r)
		return err
	})
	if warehouse.IsMissing(err) {
		return nil, nil
	}
	return records, err
}
