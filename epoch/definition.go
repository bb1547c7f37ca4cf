package epoch

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// definition is what a relation's DDL says about where its content comes from.
type definition struct {
	ddl         string
	view, dated bool
	reads       []Relation // if it is a view
	problem     string     // why it has no epoch
	retry       time.Time  // when to look again, if the problem may pass
}

const (
	// Analysing a view runs its scalar subqueries, which must not hold up other relations' epochs.
	analysisTime  = readTimeout / 2
	analysisRetry = 30 * time.Second
)

// withUnderlying adds to relations all that their views are known to read.
func (r *Reader) withUnderlying(relations []Relation) []Relation {
	all := slices.Clone(relations)
	for i := 0; i < len(all); i++ {
		for _, under := range r.definitions[all[i]].reads {
			if !slices.Contains(all, under) {
				all = append(all, under)
			}
		}
	}
	return all
}

var (
	target      = regexp.MustCompile("^CREATE MATERIALIZED VIEW [^(]*? TO `?([^.`]+)`?\\.`?([^`(]+?)`? \\(")
	computed    = regexp.MustCompile("^([^`]+)` .*? (ALIAS|DEFAULT|MATERIALIZED) (.*)")
	columnStart = regexp.MustCompile("(?: \\(|, )`")
	calls       = regexp.MustCompile(`(\w+)\(`)
)

// define brings a relation's definition up to date with its DDL.
func (r *Reader) define(ctx context.Context, relation Relation, t *table) {
	if old := r.definitions[relation]; t == nil || old.ddl == t.ddl && (old.retry.IsZero() || time.Now().Before(old.retry)) {
		return
	}
	ctx, cancel := context.WithTimeoutCause(ctx, analysisTime, errors.New("it took too long"))
	defer cancel()
	d := definition{ddl: t.ddl, view: t.engine == "View" || t.engine == "MaterializedView"}
	var functions []string
	var err error
	switch {
	case t.engine == "View":
		d.reads, functions, err = r.analyse(ctx, relation, t.ddl)
	case t.engine == "MaterializedView": // reading one reads only the table that it fills
		d.reads = []Relation{{relation.Database, ".inner_id." + t.uuid}}
		if match := target.FindStringSubmatch(t.ddl); match != nil {
			d.reads = []Relation{{match[1], match[2]}}
		}
	case strings.HasSuffix(t.engine, "MergeTree"):
		d.dated = isDated(t.ddl)
		functions, d.retry, err = r.computedOnRead(ctx, relation, t.ddl)
	default:
		d.problem = "its engine, " + t.engine + ", has no parts to fingerprint"
	}
	var changing string
	if err == nil && len(functions) > 0 {
		changing, err = r.changingFunction(ctx, functions)
	}
	what := map[bool]string{true: "it is a view that", false: "it has a column, computed on reading, that"}[d.view]
	if err != nil {
		d.problem, d.retry = fmt.Sprintf("%s cannot be analysed: %.200s", what, err), time.Now().Add(analysisRetry)
	} else if changing != "" {
		d.problem = fmt.Sprintf("%s calls %s, whose result can change while no table does", what, changing)
	}
	r.definitions[relation] = d
}

// computedOnRead lists the functions that reading a table's columns can call: those of
// an ALIAS, and those of a default for a column that was added after some part was written.
// retry is set for the latter, since a merge writes the column out.
func (r *Reader) computedOnRead(ctx context.Context, table Relation, ddl string) (functions []string, retry time.Time, _ error) {
	columns, _, _ := strings.Cut(ddl, ") ENGINE = ")
	for _, column := range columnStart.Split(columns, -1) {
		match := computed.FindStringSubmatch(column)
		if match == nil || !calls.MatchString(match[3]) {
			continue
		}
		called := captures(calls, match[3])
		if match[2] != "ALIAS" {
			changing, err := r.changingFunction(ctx, called)
			var lacking []string
			if changing != "" || err != nil {
				lacking, err = r.db.Texts(ctx, "views", "SELECT name FROM system.parts_columns WHERE active AND NOT startsWith(name, 'patch-') AND database = "+literal(table.Database)+
					" AND table = "+literal(table.Name)+" GROUP BY name HAVING countIf(column = "+literal(match[1])+") = 0 LIMIT 1")
			}
			if err != nil {
				return nil, retry, err
			}
			if len(lacking) == 0 {
				continue
			}
			retry = time.Now().Add(analysisRetry)
		}
		functions = append(functions, called...)
	}
	return functions, retry, nil
}

func captures(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

var (
	tableNodes         = regexp.MustCompile(`(?m)^ *TABLE id: .*?table_name: ([^,\n]+)`)
	tableFunctionNodes = regexp.MustCompile(`(?m)^ *TABLE_FUNCTION id: .*?table_function_name: (\w+)`)
	functionNodes      = regexp.MustCompile(`(?m)^ *FUNCTION id: .*?function_name: (\w+)`)
)

// analyse lists the relations that a view reads and the functions that it calls.
func (r *Reader) analyse(ctx context.Context, view Relation, ddl string) (reads []Relation, functions []string, err error) {
	rows, err := r.db.Texts(ctx, "views", "SELECT arrayJoin([create_table_query, as_select]) FROM system.tables WHERE database = "+literal(view.Database)+" AND name = "+literal(view.Name))
	if err != nil {
		return nil, nil, err
	}
	if len(rows) != 2 || rows[0] != ddl || strings.Contains(ddl, "apply_mutations_on_fly") {
		return nil, nil, errors.New("it is being changed, or sets apply_mutations_on_fly")
	}
	// The tree as written has every call; the resolved one has the tables. Later passes would drop some of both.
	var tree string
	for _, passes := range []string{"run_passes = 0", "passes = 1"} {
		lines, err := r.db.Texts(ctx, "views", "EXPLAIN QUERY TREE "+passes+" "+rows[1])
		if err != nil {
			return nil, nil, err
		}
		tree += strings.Join(lines, "\n") + "\n"
	}
	if names := captures(tableFunctionNodes, tree); len(names) > 0 {
		return nil, nil, errors.New("it reads the table function " + names[0])
	}
	names := captures(tableNodes, tree)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		database, table, _ := strings.Cut(name, ".")
		reads = append(reads, Relation{database, table})
	}
	return reads, captures(functionNodes, tree), nil
}

// changingFunction returns one of functions that ClickHouse does not vouch for as deterministic, if any.
func (r *Reader) changingFunction(ctx context.Context, functions []string) (string, error) {
	// arrayJoin is listed because it changes the number of rows, not because its result varies.
	changing, err := r.db.Texts(ctx, "views", "SELECT name FROM system.functions WHERE name = 'groupArraySample' OR "+
		"NOT is_aggregate AND NOT ifNull(deterministic, 0) AND 'arrayJoin' NOT IN (name, alias_to)")
	for _, name := range functions {
		if slices.ContainsFunc(changing, func(known string) bool { return strings.EqualFold(known, name) }) {
			return name, nil
		}
	}
	return "", err
}
