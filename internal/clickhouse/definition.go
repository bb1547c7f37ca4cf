package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse/quote"
)

// definition is what a relation's DDL and row policies say about where its content comes from.
type definition struct {
	of       epoch.Digest // the identity that was analysed
	hasParts bool
	// dated says that a table's parts bound their rows' dates, or that each row of a view has the date of its one table's row.
	dated   bool
	dating  epoch.Dating
	reads   []epoch.Relation // if it is a view
	problem string           // why it has no epoch
	// passing says that the problem may end without a change to the DDL. It is then analysed again after rest.
	passing bool
	rest    time.Duration
	expires time.Time
}

const (
	// Analysing a view runs its scalar subqueries, which must not hold up other relations' epochs.
	analysisTime = epoch.ReadTimeout / 2
	// A passing problem is looked at again after this long at first, and twice as long each time up to analysisRetry.
	firstAnalysisRetry = time.Second
	analysisRetry      = 30 * time.Second
)

// updateDefinition analyses a relation on some servers if it is new.
func (f *Fingerprinter) updateDefinition(ctx context.Context, on *servers, relation epoch.Relation, t *table) {
	at := place{on.cluster, relation}
	old := f.definitions[at]
	expired := old.passing && time.Now().After(old.expires)
	if t.engine == "" || old.of == t.identity() && !expired {
		return
	}
	ctx, cancel := context.WithTimeoutCause(ctx, analysisTime, ownError("it took too long"))
	defer cancel()
	var d definition
	switch {
	case t.engine == "View":
		d = f.defineView(ctx, relation, t.ddl)
	case t.engine == "MaterializedView":
		d.reads = []epoch.Relation{filledTable(relation, t)}
		d.dated = dateColumn.MatchString(t.ddl)
	case t.engine == "Distributed":
		d = f.defineDistributed(ctx, t.ddl)
	case hasParts(t.engine):
		d = f.defineTable(ctx, on, relation, t.ddl)
	default:
		d.problem = "its engine, " + t.engine + ", has no parts to fingerprint"
	}
	f.judgeFilters(ctx, &d, t.filters)
	d.of = t.identity()
	if d.passing {
		d.rest = min(max(firstAnalysisRetry, 2*old.rest), analysisRetry)
		d.expires = time.Now().Add(d.rest)
	}
	f.definitions[at] = d
}

// judge notes a function whose result can change, or the failure to look for one. subject starts the sentence.
func (d *definition) judge(subject, changingFunction string, err error) {
	if err != nil {
		d.problem = subject + " cannot be analysed: " + describe(err)
		d.passing = true
	} else if changingFunction != "" {
		d.problem = fmt.Sprintf("%s calls %s, whose result can change while no table does", subject, changingFunction)
	}
}

const partLackingColumnSQL = `SELECT name FROM system.parts_columns
WHERE active AND NOT startsWith(name, 'patch-') AND database = %s AND table = %s
GROUP BY name HAVING countIf(column = %s) = 0 LIMIT 1`

const computedSubject = "it has a column, computed on reading, that"

// defineTable looks for a function that reading the table's columns can call: that of
// an ALIAS, or that of a default for a column that was added after some part was written.
func (f *Fingerprinter) defineTable(ctx context.Context, on *servers, table epoch.Relation, ddl string) definition {
	d := definition{hasParts: true, dated: isDated(ddl), dating: f.client.dating(ctx, ddl)}
	for _, column := range computedColumns(ddl) {
		changing, err := f.client.ChangingFunction(ctx, column.functions)
		if changing == "" && err == nil {
			continue
		}
		if column.alias {
			d.judge(computedSubject, changing, err)
			return d
		}
		sql := fmt.Sprintf(partLackingColumnSQL, quote.Text(table.Database), quote.Text(table.Name), quote.Text(column.name))
		lacking, partsErr := collectEach(ctx, f.client, on, Query{Purpose: "views", SQL: sql}, func(part *string) Row { return Row{part} })
		if len(slices.Concat(lacking...)) > 0 || partsErr != nil {
			d.judge(computedSubject, changing, errors.Join(err, partsErr))
			d.passing = true // a merge writes the column out
			return d
		}
	}
	return d
}

// defineDistributed judges the table itself. Those of its shards have definitions of their own.
func (f *Fingerprinter) defineDistributed(ctx context.Context, ddl string) definition {
	var d definition
	if shardedOf(ddl).table.Database == "" {
		d.problem = "it is a Distributed table that does not name its shards' database"
	}
	for _, column := range computedColumns(ddl) {
		if column.alias {
			changing, err := f.client.ChangingFunction(ctx, column.functions)
			d.judge(computedSubject, changing, err)
		}
	}
	return d
}

var (
	tableNodes         = regexp.MustCompile(`(?m)^ *TABLE id: .*?table_name: ([^,\n]+)`)
	tableFunctionNodes = regexp.MustCompile(`(?m)^ *TABLE_FUNCTION id: .*?table_function_name: (\w+)`)
	functionNodes      = regexp.MustCompile(`(?m)^ *FUNCTION id: .*?function_name: (\w+)`)
)

// defineView finds the relations that a view reads and the functions that it calls.
func (f *Fingerprinter) defineView(ctx context.Context, view epoch.Relation, ddl string) definition {
	const subject = "it is a view that"
	var d definition
	tree, err := f.client.queryTree(ctx, view, ddl)
	if names := captures(tableFunctionNodes, tree); len(names) > 0 {
		err = ownError("it reads the table function " + names[0])
	}
	if err != nil {
		d.judge(subject, "", err)
		return d
	}
	names := captures(tableNodes, tree)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		d.reads = append(d.reads, relationInTree(name))
	}
	d.dated = len(d.reads) == 1 && keepsDates(ddl, tree)
	changing, err := f.client.ChangingFunction(ctx, captures(functionNodes, tree))
	d.judge(subject, changing, err)
	return d
}

func relationInTree(name string) epoch.Relation {
	database, table, _ := strings.Cut(name, ".")
	return epoch.Relation{Database: database, Name: table}
}

const viewTextSQL = `SELECT create_table_query, as_select FROM system.tables WHERE database = %s AND name = %s`

type viewText struct{ ddl, selection string }

// ownSettings matches those that let a view show other rows than its tables' parts hold.
var ownSettings = regexp.MustCompile(`\b(apply_mutations_on_fly|use_query_cache|skip_unavailable_shards)\b`)

// queryTree returns ClickHouse's analysis of the view that has this DDL.
func (c *Client) queryTree(ctx context.Context, view epoch.Relation, ddl string) (string, error) {
	if name := ownSettings.FindString(ddl); name != "" {
		return "", ownError("it sets " + name)
	}
	q := Query{Purpose: "views", SQL: fmt.Sprintf(viewTextSQL, quote.Text(view.Database), quote.Text(view.Name))}
	texts, err := collect(ctx, c, q, func(v *viewText) Row { return Row{&v.ddl, &v.selection} })
	if err != nil {
		return "", err
	}
	if len(texts) != 1 || texts[0].ddl != ddl {
		return "", ownError("it is being changed")
	}
	return c.analyse(ctx, texts[0].selection)
}

// WhyUnsteady says how a SELECT of one table can change while that table's row does not, or returns an empty string.
func (c *Client) WhyUnsteady(ctx context.Context, selection string) (string, error) {
	tree, err := c.analyse(ctx, selection)
	if err != nil {
		return "", err
	}
	if len(tableUses.FindAllString(tree, -1)) > 1 || tableFunctionNodes.MatchString(tree) {
		return "reads a table by itself; put that into a view", nil
	}
	changing, err := c.ChangingFunction(ctx, captures(functionNodes, tree))
	if changing != "" {
		return "calls " + changing + ", whose result can change while no table does", nil
	}
	return "", err
}

func (c *Client) analyse(ctx context.Context, selection string) (string, error) {
	// The tree as written has every call; the resolved one has the tables. Later passes would drop some of both.
	written, err := c.Explain(ctx, "views", "EXPLAIN QUERY TREE run_passes = 0 "+selection)
	if err != nil {
		return "", err
	}
	resolved, err := c.Explain(ctx, "views", "EXPLAIN QUERY TREE passes = 1 "+selection)
	return written + resolved, err
}
