package clickhouse

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse/quote"
)

const engineSQL = `SELECT engine, toString(uuid), create_table_query FROM system.tables WHERE database = %s AND name = %s`

// mergingEngine matches the engines whose parts can hold rows that a merge would replace, cancel or combine.
var mergingEngine = regexp.MustCompile(`(Replacing|Collapsing|Summing|Aggregating|Coalescing)MergeTree$`)

// NeedFinal reports whether a statement of a Final client must say FINAL after a relation's name.
// That is so only for a user who may not change the setting that does it.
func (c *Client) NeedFinal(ctx context.Context, relation epoch.Relation) (bool, error) {
	p, err := c.profileSince(ctx, time.Time{})
	if err != nil || p.settings["final"].allows("1") {
		return false, err
	}
	for range deepestView {
		q := Query{Purpose: "views", SQL: fmt.Sprintf(engineSQL, quote.Text(relation.Database), quote.Text(relation.Name))}
		found, err := collect(ctx, c, q, func(t *table) Row { return Row{&t.engine, &t.uuid, &t.ddl} })
		if err != nil || len(found) == 0 {
			return false, err
		}
		switch t := found[0]; t.engine {
		case "MaterializedView":
			relation = filledTable(relation, &t)
		case "Distributed":
			relation = shardedOf(t.ddl).table
		default:
			return mergingEngine.MatchString(t.engine), nil
		}
	}
	return false, nil
}
