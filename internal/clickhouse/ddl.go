package clickhouse

import (
	"regexp"
	"strings"

	"github.com/metricache/metricache/epoch"
)

// These read a create_table_query, which ClickHouse always spells in the same way.
var (
	partitionKey   = regexp.MustCompile(`ENGINE = (Replicated|Shared)?MergeTree(\(.*?\))? PARTITION BY ([^']*?) (PRIMARY KEY|ORDER BY) `)
	dateColumn     = regexp.MustCompile("[( ]`metric_date` Date[ ,)]")
	dateName       = regexp.MustCompile(`\bmetric_date\b`)
	viewTarget     = regexp.MustCompile("^CREATE MATERIALIZED VIEW [^(]*? TO `?([^.`]+)`?\\.`?([^`(]+?)`? \\(")
	columnStart    = regexp.MustCompile("(?: \\(|, )`")
	columnComputed = regexp.MustCompile("^([^`]+)` .*? (ALIAS|DEFAULT|MATERIALIZED) (.*)")
	distributed    = regexp.MustCompile(`\) ENGINE = Distributed\('([^']*)', '([^']*)', '([^']*)'`)
	functionCall   = regexp.MustCompile(`(\w+)\(`)
)

// isDated reports whether a table's parts are known to bound their rows'
// metric_date. system.parts gives the bounds of the partition key's one Date
// column. Other engines let a row in one part replace a row in another.
func isDated(ddl string) bool {
	match := partitionKey.FindStringSubmatch(ddl)
	return match != nil && dateName.MatchString(match[3]) && dateColumn.MatchString(ddl)
}

var (
	// mixesRows matches what lets a row of a view depend on other rows, or gives it another date.
	mixesRows = regexp.MustCompile("(?i)\\b(SELECT|WITH|GROUP|HAVING|OVER|QUALIFY|DISTINCT|LIMIT|OFFSET|FETCH|ORDER|SAMPLE|" +
		"UNION|INTERSECT|APPLY|COLUMNS|SETTINGS)\\b|\\bAS `?metric_date\\b")
	gathersRows = regexp.MustCompile(`function_type: (aggregate|window)|(?m)^ *JOIN id`)
	tableUses   = regexp.MustCompile(`(?m)^ *TABLE id: .*table_name:`)
)

// keepsDates reports whether each row of a view comes from one row of one table, and has that row's metric_date.
// It errs toward no. tree is the view's analysis.
func keepsDates(ddl, tree string) bool {
	_, selection, plain := strings.Cut(ddl, " AS SELECT ")
	oneTable := len(tableUses.FindAllString(tree, -1)) == 1
	return plain && oneTable && dateColumn.MatchString(ddl) && !mixesRows.MatchString(selection) && !gathersRows.MatchString(tree)
}

// filledTable returns the table that a materialized view writes to, which is all that reading the view reads.
func filledTable(view epoch.Relation, t *table) epoch.Relation {
	if match := viewTarget.FindStringSubmatch(t.ddl); match != nil {
		return epoch.Relation{Database: match[1], Name: match[2]}
	}
	return epoch.Relation{Database: view.Database, Name: ".inner_id." + t.uuid}
}

// shardedOf returns where a Distributed table's rows are, or the zero value if its DDL does not say.
func shardedOf(ddl string) place {
	match := distributed.FindStringSubmatch(ddl)
	if match == nil {
		return place{}
	}
	return place{cluster: match[1], table: epoch.Relation{Database: match[2], Name: match[3]}}
}

// columnsOf returns the part of a table's DDL between its name and its engine.
func columnsOf(ddl string) string {
	beforeEngine, _, _ := strings.Cut(ddl, ") ENGINE = ")
	return beforeEngine[max(0, strings.Index(beforeEngine, " (`")):]
}

// computedColumn is a column whose value can come from calling functions.
type computedColumn struct {
	name      string
	alias     bool // it is computed on every read, and not only for parts that lack it
	functions []string
}

func computedColumns(ddl string) []computedColumn {
	var columns []computedColumn
	for _, text := range columnStart.Split(columnsOf(ddl), -1) {
		match := columnComputed.FindStringSubmatch(text)
		if match == nil {
			continue
		}
		if functions := captures(functionCall, match[3]); len(functions) > 0 {
			columns = append(columns, computedColumn{name: match[1], alias: match[2] == "ALIAS", functions: functions})
		}
	}
	return columns
}

// captures returns the first group of each match.
func captures(pattern *regexp.Regexp, text string) []string {
	var found []string
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}
