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
// That is so only for a user who may not change the setting that does it. It fails for a view that lacks a FINAL.
func (c *Client) NeedFinal(ctx context.Context, relation epoch.Relation) (bool, error) {
	p, err := c.profileSince(ctx, time.Time{})
	if err != nil || p.settings["final"].allows("1") {
		return false, err
	}
	return c.merges(ctx, relation, deepestView)
}

// merges reports whether a relation's rows are those of a table with a merging engine.
func (c *Client) merges(ctx context.Context, relation epoch.Relation, depth int) (bool, error) {
	q := Query{Purpose: "views", SQL: fmt.Sprintf(engineSQL, quote.Text(relation.Database), quote.Text(relation.Name))}
	found, err := collect(ctx, c, q, func(t *table) Row { return Row{&t.engine, &t.uuid, &t.ddl} })
	if err != nil || len(found) == 0 || depth == 0 {
		return false, err
	}
	switch t := found[0]; t.engine {
	case "MaterializedView":
		return c.merges(ctx, filledTable(relation, &t), depth-1)
	case "Distributed":
		return c.merges(ctx, shardedOf(t.ddl).table, depth-1)
	case "View":
		return false, c.checkViewIsFinal(ctx, relation, t.ddl, depth)
	default:
		return mergingEngine.MatchString(t.engine), nil
	}
}

var unfinalNodes = regexp.MustCompile(`(?m)^ *TABLE id: .*?table_name: ([^,\n]+)$`)

// checkViewIsFinal exists because a FINAL after a view's name does not reach its tables.
func (c *Client) checkViewIsFinal(ctx context.Context, view epoch.Relation, ddl string, depth int) error {
	tree, err := c.queryTree(ctx, view, ddl)
	if err != nil {
		return nil // the statement itself will say what is wrong with it
	}
	for _, name := range captures(unfinalNodes, tree) {
		merges, err := c.merges(ctx, relationInTree(name), depth-1)
		if err != nil {
			return err
		}
		if merges {
			return &ProfileError{"the ClickHouse user may not set final, so a view that reads a table with a merging engine must say FINAL itself"}
		}
	}
	return nil
}
