package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse/quote"
)

// A rebuilt or altered table shows in its metadata, and an insert or a merge in its parts.
const lastChangesSQL = `SELECT database, name, toInt64(max(changed)) FROM (
SELECT database, name, metadata_modification_time AS changed ` + fromTables + `
UNION ALL
SELECT database, table AS name, modification_time AS changed ` + fromParts + `
) GROUP BY database, name`

// LastChanges returns when each of some relations, or any table under it, last changed on the server at our address.
func (c *Client) LastChanges(ctx context.Context, epochs epoch.Snapshot) (map[epoch.Relation]time.Time, error) {
	var databases, names []string
	for relation, e := range epochs {
		for _, table := range append(slices.Collect(maps.Keys(e.Tables)), relation) {
			databases = append(databases, table.Database)
			names = append(names, table.Name)
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	changes := map[epoch.Relation]time.Time{}
	var table epoch.Relation
	var unix int64
	q := Query{Purpose: "status", SQL: fmt.Sprintf(lastChangesSQL, quote.Texts(databases), quote.Texts(names))}
	err := c.Read(ctx, q, Row{&table.Database, &table.Name, &unix}, func() error {
		changed := time.Unix(unix, 0)
		for relation, e := range epochs {
			if (relation == table || e.ComesFrom(table)) && changed.After(changes[relation]) {
				changes[relation] = changed
			}
		}
		return nil
	})
	return changes, err
}
