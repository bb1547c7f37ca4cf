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
	"used_functions, used_aggregate_functions, used_table_functions, used_dictionaries, query_cache_usage"

// All other queries make one group with an empty comment, since they too show how far the log has been written.
const queryLogSQL = `WITH startsWith(log_comment, %[1]s) AS tagged
SELECT if(tagged, toString(log_comment), '') AS comment,
  toUnixTimestamp64Micro(max(event_time_microseconds)),
  toBool(countIf(type = 'QueryFinish') > 0),
  toBool(countIf(toString(query_cache_usage) IN ('Read', 'Write')) > 0),
  groupUniqArrayArrayIf(CAST(tables AS Array(String)), tagged),
  groupUniqArrayArrayIf(CAST(arrayConcat(used_functions, used_aggregate_functions) AS Array(String)), tagged),
  groupUniqArrayArrayIf(CAST(used_table_functions AS Array(String)), tagged),
  groupUniqArrayArrayIf(CAST(used_dictionaries AS Array(String)), tagged)
FROM system.query_log
WHERE event_date >= toDate(now() - %[2]d) AND event_time >= now() - %[2]d
GROUP BY comment`

// loggedRow is a row of queryLogSQL.
type loggedRow struct {
	comment                                         string
	latest                                          int64 // in Unix microseconds
	finished, cached                                bool
	tables, functions, tableFunctions, dictionaries []string
}

func (r *loggedRow) fields() Row {
	return Row{&r.comment, &r.latest, &r.finished, &r.cached, &r.tables, &r.functions, &r.tableFunctions, &r.dictionaries}
}

// QueryLog reads what another program's queries have read, on every replica. It tells them by the start of their log_comment.
type QueryLog struct {
	client *Client
	prefix string
	// Listing a server's functions is slow, so it is done only when queries call one that is not in vouched.
	vouched map[string]bool
	// existing has the relations that were found to exist when the log named them.
	existing map[epoch.Relation]bool
	progress logProgress
}

// NewQueryLog returns a QueryLog, which is not safe for concurrent use. prefix must not be empty.
func NewQueryLog(client *Client, prefix string) *QueryLog {
	return &QueryLog{client: client.OneThread(), prefix: prefix, vouched: map[string]bool{}, existing: map[epoch.Relation]bool{}}
}

// LogReading is the queries of some span of time.
type LogReading struct {
	// Complete is a time, by our clock, before which every query that ended is in the log. It is zero if there is no news of that.
	Complete time.Time
	Queries  []LoggedQueries
}

// LoggedQueries is all queries with one comment on one server.
type LoggedQueries struct {
	Comment   string // without the prefix
	Finished  bool   // at least one of them succeeded, and Relations has all that they read
	Relations []epoch.Relation
	// Problem says what they depend on that has no epoch, if anything.
	Problem   string
	functions []string
}

// Read returns the queries of the last so long.
func (l *QueryLog) Read(ctx context.Context, last time.Duration) (LogReading, error) {
	replicas, err := l.client.replicas(ctx)
	if err != nil {
		return LogReading{}, err
	}
	began := time.Now()
	clocks, err := collectEach(ctx, l.client, replicas, Query{Purpose: "query log", SQL: clockSQL}, func(now *int64) Row { return Row{now} })
	if err != nil {
		return LogReading{}, err
	}
	l.progress.noteReading(replicas, began, slices.Concat(clocks...))

	q := Query{Purpose: "query log", SQL: fmt.Sprintf(queryLogSQL, quote.Text(l.prefix), int(last.Seconds())+2)}
	logs, err := collectEach(ctx, l.client, replicas, q, (*loggedRow).fields)
	if err != nil {
		return LogReading{}, err
	}
	var queries []LoggedQueries
	written := make([]int64, len(logs))
	for server, rows := range logs {
		for _, row := range rows {
			written[server] = max(written[server], row.latest)
			if row.comment != "" {
				queries = append(queries, l.queriesOf(row))
			}
		}
	}
	for i := range queries {
		if err := l.dropVanished(ctx, &queries[i]); err != nil {
			return LogReading{}, err
		}
	}
	if err := l.judgeFunctions(ctx, queries); err != nil {
		return LogReading{}, err
	}
	return LogReading{Complete: l.progress.completeUntil(written), Queries: queries}, nil
}

func (l *QueryLog) queriesOf(row loggedRow) LoggedQueries {
	queries := LoggedQueries{
		Comment: strings.TrimPrefix(row.comment, l.prefix), Finished: row.finished, functions: row.functions,
		Relations: relationsNamed(row.tables), Problem: problemWith(row.tableFunctions, row.dictionaries),
	}
	if row.cached {
		queries.Problem = "its query uses ClickHouse's query cache (use_query_cache), whose rows can be older than their tables"
	}
	return queries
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
	q := Query{SQL: "EXISTS TABLE " + quote.Table(relation.Database, relation.Name)}
	err := l.client.run(ctx, "query log", reading, readBlock(q, Row{&found}, func() error { return nil }))
	if IsDenied(err) {
		return true, nil
	}
	if found != 0 {
		l.existing[relation] = true
	}
	return found != 0, err
}

// judgeFunctions notes a problem for the queries that call a function whose result can change.
func (l *QueryLog) judgeFunctions(ctx context.Context, queries []LoggedQueries) error {
	var called []string
	for _, q := range queries {
		called = append(called, q.functions...)
	}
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
		if name := changingAmong(queries[i].functions, flagged); name != "" {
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
