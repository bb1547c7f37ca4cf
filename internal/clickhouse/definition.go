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

// definition is what a relation's DDL says about where its content comes from.
type definition struct {
	ddl         string
	view, dated bool
	reads       []epoch.Relation // if it is a view
	problem     string           // why it has no epoch
	expires     time.Time        // set if the problem may pass without a change to the DDL
}

const (
	// Analysing a view runs its scalar subqueries, which must not hold up other relations' epochs.
	analysisTime  = epoch.ReadTimeout / 2
	analysisRetry = 30 * time.Second
)

// updateDefinition analyses a relation if its DDL is new.
func (f *Fingerprinter) updateDefinition(ctx context.Context, relation epoch.Relation, t *table) {
	old := f.definitions[relation]
	expired := !old.expires.IsZero() && time.Now().After(old.expires)
	if t.engine == "" || old.ddl == t.ddl && !expired {
		return
	}
	ctx, cancel := context.WithTimeoutCause(ctx, analysisTime, errors.New("it took too long"))
	defer cancel()
	d := definition{ddl: t.ddl}
	switch {
	case t.engine == "View":
		d = f.defineView(ctx, relation, t.ddl)
	case t.engine == "MaterializedView":
		d.view = true
		d.reads = []epoch.Relation{filledTable(relation, t)}
	case strings.HasSuffix(t.engine, "MergeTree"):
		d = f.defineTable(ctx, relation, t.ddl)
	default:
		d.problem = "its engine, " + t.engine + ", has no parts to fingerprint"
	}
	f.definitions[relation] = d
}

// judge notes a function whose result can change, or the failure to look for one. subject starts the sentence.
func (d *definition) judge(subject, changingFunction string, err error) {
	if err != nil {
		d.problem = fmt.Sprintf("%s cannot be analysed: %.200s", subject, err)
		d.expires = time.Now().Add(analysisRetry)
	} else if changingFunction != "" {
		d.problem = fmt.Sprintf("%s calls %s, whose result can change while no table does", subject, changingFunction)
	}
}

const partLackingColumnSQL = `SELECT name FROM system.parts_columns
WHERE active AND NOT startsWith(name, 'patch-') AND database = %s AND table = %s
GROUP BY name HAVING countIf(column = %s) = 0 LIMIT 1`

// defineTable looks for a function that reading the table's columns can call: that of
// an ALIAS, or that of a default for a column that was added after some part was written.
func (f *Fingerprinter) defineTable(ctx context.Context, table epoch.Relation, ddl string) definition {
	const subject = "it has a column, computed on reading, that"
	d := definition{ddl: ddl, dated: isDated(ddl)}
	for _, column := range computedColumns(ddl) {
		changing, err := f.client.ChangingFunction(ctx, column.functions)
		if changing == "" && err == nil {
			continue
		}
		if column.alias {
			d.judge(subject, changing, err)
			return d
		}
		sql := fmt.Sprintf(partLackingColumnSQL, quote.Text(table.Database), quote.Text(table.Name), quote.Text(column.name))
		lacking, partsErr := f.client.Texts(ctx, "views", sql)
		if len(lacking) > 0 || partsErr != nil {
			d.judge(subject, changing, errors.Join(err, partsErr))
			d.expires = time.Now().Add(analysisRetry) // a merge writes the column out
			return d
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
	d := definition{ddl: ddl, view: true}
	tree, err := f.queryTree(ctx, view, ddl)
	if names := captures(tableFunctionNodes, tree); len(names) > 0 {
		err = errors.New("it reads the table function " + names[0])
	}
	if err != nil {
		d.judge(subject, "", err)
		return d
	}
	names := captures(tableNodes, tree)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		database, table, _ := strings.Cut(name, ".")
		d.reads = append(d.reads, epoch.Relation{Database: database, Name: table})
	}
	changing, err := f.client.ChangingFunction(ctx, captures(functionNodes, tree))
	d.judge(subject, changing, err)
	return d
}

const viewTextSQL = `SELECT arrayJoin([create_table_query, as_select]) FROM system.tables WHERE database = %s AND name = %s`

// queryTree returns ClickHouse's analysis of the view that has this DDL.
func (f *Fingerprinter) queryTree(ctx context.Context, view epoch.Relation, ddl string) (string, error) {
	texts, err := f.client.Texts(ctx, "views", fmt.Sprintf(viewTextSQL, quote.Text(view.Database), quote.Text(view.Name)))
	if err != nil {
		return "", err
	}
	if len(texts) != 2 || texts[0] != ddl || strings.Contains(ddl, "apply_mutations_on_fly") {
		return "", errors.New("it is being changed, or sets apply_mutations_on_fly")
	}
	// The tree as written has every call; the resolved one has the tables. Later passes would drop some of both.
	var tree []string
	for _, passes := range []string{"run_passes = 0", "passes = 1"} {
		lines, err := f.client.Texts(ctx, "views", "EXPLAIN QUERY TREE "+passes+" "+texts[1])
		if err != nil {
			return "", err
		}
		tree = append(tree, lines...)
	}
	return strings.Join(tree, "\n") + "\n", nil
}
