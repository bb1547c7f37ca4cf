package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse/quote"
)

// QueryLogColumns are those of system.query_log that we read. None of them holds a query's text.
const QueryLogColumns = "type, event_date, event_time, event_time_microseconds, log_comment, tables, " +
	"used_functions, used_aggregate_functions, used_table_functions, used_dictionaries"

// All other queries make one group with an empty comment, since they too show how far the log has been written.
const queryLogSQL = `WITH startsWith(log_comment, %[1]s) AS tagged
SELECT if(tagged, toString(log_comment), '') AS comment,
  toUnixTimestamp64Micro(max(event_time_microseconds)),
  countIf(type = 'QueryFinish') > 0,
  groupUniqArrayArrayIf(CAST(tables AS Array(String)), tagged),
  groupUniqArrayArrayIf(CAST(arrayConcat(used_functions, used_aggregate_functions) AS Array(String)), tagged),
  groupUniqArrayArrayIf(CAST(used_table_functions AS Array(String)), tagged),
  groupUniqArrayArrayIf(CAST(used_dictionaries AS Array(String)), tagged)
FROM system.query_log
WHERE event_date >= toDate(now() - %[2]d) AND event_time >= now() - %[2]d
GROUP BY comment`

// QueryLog reads what another program's queries have read. It tells them by the start of their log_comment.
type QueryLog struct {
	client *Client
	prefix string
	// Listing a server's functions is slow, so it is done only when queries call one that is not in vouched.
	vouched map[string]bool
	// existing has the relations that were found to exist when the log named them.
	existing map[epoch.Relation]bool
}

// NewQueryLog returns a QueryLog, which is not safe for concurrent use. prefix must not be empty.
func NewQueryLog(client *Client, prefix string) *QueryLog {
	return &QueryLog{client: client.OneThread(), prefix: prefix, vouched: map[string]bool{}, existing: map[epoch.Relation]bool{}}
}

// LogReading is the queries of some span of time. Its times are by ClickHouse's clock.
type LogReading struct {
	// Began is when the reading did. The reading is itself logged, so Through passes this at the next flush.
	Began time.Time
	// Through is how far the log has been written: a query that ended before is in it.
	Through time.Time
	Queries []LoggedQueries
}

// LoggedQueries is all queries with one comment.
type LoggedQueries struct {
	Comment   string // without the prefix
	Finished  bool   // at least one of them succeeded, and Relations has all that they read
	Relations []epoch.Relation
	// Problem says what they depend on that has no epoch, if anything.
	Problem string
}

// Read returns the queries of the last so long.
func (l *QueryLog) Read(ctx context.Context, last time.Duration) (LogReading, error) {
	var reading LogReading
	var micros int64
	err := l.client.Query(ctx, "query log", "SELECT toUnixTimestamp64Micro(now64(6))", nil, func(row Row) error { return row.Scan(&micros) })
	if err != nil {
		return reading, err
	}
	reading.Began = time.UnixMicro(micros)

	var functions [][]string
	sql := fmt.Sprintf(queryLogSQL, quote.Text(l.prefix), int(last.Seconds())+2)
	err = l.client.Query(ctx, "query log", sql, nil, func(row Row) error {
		var comment string
		var finished uint8
		var tables, called, tableFunctions, dictionaries []string
		if err := row.Scan(&comment, &micros, &finished, &tables, &called, &tableFunctions, &dictionaries); err != nil {
			return err
		}
		if latest := time.UnixMicro(micros); latest.After(reading.Through) {
			reading.Through = latest
		}
		if comment != "" {
			functions = append(functions, called)
			reading.Queries = append(reading.Queries, LoggedQueries{
				Comment: strings.TrimPrefix(comment, l.prefix), Finished: finished != 0,
				Relations: relationsNamed(tables), Problem: problemWith(tableFunctions, dictionaries),
			})
		}
		return nil
	})
	if err != nil {
		return reading, err
	}
	for i := range reading.Queries {
		if err := l.dropVanished(ctx, &reading.Queries[i]); err != nil {
			return reading, err
		}
	}
	return reading, l.judgeFunctions(ctx, reading.Queries, functions)
}

// dropVanished takes out the relations that no longer exist, since those will never have an epoch. A query that
// runs while dbt swaps a table can be logged with the name that the old table had for a moment, in place of its own.
func (l *QueryLog) dropVanished(ctx context.Context, queries *LoggedQueries) error {
	var kept []epoch.Relation
	for _, relation := range queries.Relations {
		exists, err := l.exists(ctx, relation)
		if err != nil {
			return err
		}
		if exists {
			kept = append(kept, relation)
		} else {
			queries.Finished = false
		}
	}
	queries.Relations = kept
	return nil
}

// exists reports true for a relation that we may not see, too.
func (l *QueryLog) exists(ctx context.Context, relation epoch.Relation) (bool, error) {
	if l.existing[relation] {
		return true, nil
	}
	var found uint8
	sql := "EXISTS TABLE " + quote.Name(relation.Database) + "." + quote.Name(relation.Name)
	err := l.client.Query(ctx, "query log", sql, nil, func(row Row) error { return row.Scan(&found) })
	if IsDenied(err) {
		return true, nil
	}
	if found != 0 {
		l.existing[relation] = true
	}
	return found != 0, err
}

// judgeFunctions notes a problem for the queries that call a function whose result can change.
func (l *QueryLog) judgeFunctions(ctx context.Context, queries []LoggedQueries, functions [][]string) error {
	called := slices.Concat(functions...)
	if !slices.ContainsFunc(called, func(name string) bool { return !l.vouched[name] }) {
		return nil
	}
	flagged, err := l.client.flaggedFunctions(ctx)
	if err != nil {
		return err
	}
	for _, name := range called {
		l.vouched[name] = changingAmong([]string{name}, flagged) == ""
	}
	for i := range queries {
		if name := changingAmong(functions[i], flagged); name != "" {
			queries[i].Problem = "its query calls " + name + ", whose result can change while no table does"
		}
	}
	return nil
}

// constantTableFunctions give the same rows for the same arguments.
var constantTableFunctions = []string{"numbers", "numbers_mt", "zeros", "zeros_mt", "values", "generateSeries", "generate_series"}

func problemWith(tableFunctions, dictionaries []string) string {
	if len(dictionaries) > 0 {
		return "its query reads the dictionary " + slices.Min(dictionaries)
	}
	slices.Sort(tableFunctions)
	for _, name := range tableFunctions {
		if !slices.Contains(constantTableFunctions, name) {
			return "its query reads the table function " + name
		}
	}
	return ""
}

// relationsNamed parses the log's names of tables, and leaves out those that stand for no stored rows.
func relationsNamed(names []string) []epoch.Relation {
	slices.Sort(names)
	var relations []epoch.Relation
	for _, name := range names {
		database, rest := cutName(name)
		table, _ := cutName(strings.TrimPrefix(rest, "."))
		constant := database == "system" && slices.Contains([]string{"one", "numbers", "zeros"}, table)
		if !constant && database != "_table_function" {
			relations = append(relations, epoch.Relation{Database: database, Name: table})
		}
	}
	return relations
}

// cutName takes an identifier, which may be in backquotes, off the front of text.
func cutName(text string) (name, rest string) {
	if !strings.HasPrefix(text, "`") {
		name, _, _ = strings.Cut(text, ".")
		return name, text[len(name):]
	}
	var unquoted strings.Builder
	for i := 1; i < len(text); i++ {
		if text[i] == '`' {
			return unquoted.String(), text[i+1:]
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		unquoted.WriteByte(text[i])
	}
	return unquoted.String(), ""
}

// Grant is the statement that lets our user read the log.
func (l *QueryLog) Grant() string {
	return "GRANT SELECT(" + QueryLogColumns + ") ON system.query_log TO " + quote.Name(l.client.User()) + ";"
}
