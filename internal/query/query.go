// Package query compiles views to ClickHouse SQL and parameters. It does no I/O.
//
// Text from a catalog is quoted into the SQL. Text from a caller only ever
// travels as a parameter.
package query

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/metricache/metricache/internal/metric"
)

// CohortTable says who is in which cohort.
const CohortTable = "metric_entity_cohorts_current"

// Relation names a table or a view.
type Relation struct{ Database, Name string }

// Compiler holds the settings that shape SQL.
type Compiler struct {
	Database    string // for relations that name none
	TenantScope bool
	// Expect makes a statement that reads a relation fail unless the tables
	// behind it still have these UUIDs. A table that is swapped out and back
	// looks unchanged from before and after; only the statement can tell.
	Expect map[Relation]map[Relation]string
	// Instead names the clone to read in place of a relation.
	Instead map[Relation]Relation
	// RankApart makes every ranking a subquery. None can then be wanted for everyone.
	RankApart bool
}

// Want asks for one view for some entities. Nil IDs ask for everyone.
type Want struct {
	View *metric.View
	IDs  []string
}

// Statement is one query. Each row starts with the entity id. If Grouped, the
// grouping, the bucket's Unix time, the rank, and the dimensions' values and
// labels follow. Then come Columns nullable floats.
type Statement struct {
	SQL      string
	Params   []Param
	Relation string // what it reads, for logs
	Grouped  bool
	Columns  int
	Outputs  []Output
	// MaxGroups, if set, is the number of GROUP BY keys past which the statement
	// should be given up for one compiled with RankApart.
	MaxGroups int
}

// Param is a server-side parameter: a String, or an Array(String) if List is set.
type Param struct {
	Name   string
	Values []string
	List   bool
}

// Output says where a statement's rows hold the result of one want.
type Output struct {
	Want int // index into the wants given to Compile
	// Totals and Points are the groupings of the rows that hold a whole series
	// and one bucket of it. They are equal in a view without buckets.
	Totals, Points uint64
	// Values lists the columns: one value, or a histogram's bounds and counts.
	Values []int
	// Rows is the column that counts the group's observations, or -1.
	Rows int
}

// Compile returns statements that together answer wants, as few as it can.
// Each view must be its own basis.
func (c Compiler) Compile(wants []Want) []*Statement {
	var statements []*Statement
	var scans []*scan
	for i, want := range wants {
		if want.View.Kind == metric.CohortsView {
			statements = append(statements, c.cohorts(i, want.View))
			continue
		}
		at := slices.IndexFunc(scans, func(s *scan) bool { return s.takes(want) })
		if at < 0 {
			at, scans = len(scans), append(scans, &scan{Compiler: c})
		}
		scans[at].add(i, want)
	}
	for _, s := range scans {
		statements = append(statements, s.statement())
	}
	return statements
}

// Relation returns the table of a source, which is zero for one with its own SQL.
func (c Compiler) Relation(source *metric.Source) Relation {
	if source.SQL != "" {
		return Relation{}
	}
	return Relation{cmp.Or(source.Database, c.Database), source.Table}
}

// Cohorts returns the cohort table.
func (c Compiler) Cohorts() Relation { return Relation{c.Database, CohortTable} }

func (c Compiler) cohorts(want int, view *metric.View) *Statement {
	var b builder
	where := append(c.scope(&b, c.Cohorts(), view.Tenant, view.Metric.EntityType), "cohort_key = "+literal(view.CohortKey))
	return &Statement{
		SQL: "SELECT toString(entity_id), toUInt64(0), toInt64(0), toInt64(0), " +
			"if(count(cohort_id) = 0, [], [ifNull(toString(min(cohort_id)), '')])" +
			"\nFROM " + c.table(c.Cohorts()) + "\nWHERE " + and(where) + "\nGROUP BY entity_id",
		Params: b.params, Relation: CohortTable, Grouped: true, Outputs: []Output{{Want: want, Rows: -1}},
	}
}

// Sample returns a statement for the entities with the latest rows of a metric: each id and its last date.
func (c Compiler) Sample(tenant string, m *metric.Metric, count int) *Statement {
	var b builder
	where := append(c.scope(&b, Relation{}, tenant, m.EntityType), "source_key = "+literal(m.Source.Key), oneOf("measure_key", m.Measures))
	return &Statement{
		SQL: "SELECT toString(entity_id), toDate32(max(metric_date)) AS _last FROM " + c.from(m.Source) + " WHERE " + and(where) +
			" GROUP BY entity_id ORDER BY _last DESC, entity_id LIMIT " + strconv.Itoa(count),
		Params: b.params,
	}
}

// Read is a relation that a view depends on, and the dates of it that matter.
// Zero dates mean all of them, and a zero Relation means a source's own SQL.
type Read struct {
	Relation    Relation
	First, Last time.Time
}

// Reads lists what a view depends on.
func (c Compiler) Reads(view *metric.View) []Read {
	var reads []Read
	for _, v := range view.Basis() {
		if v.Kind == metric.CohortsView {
			reads = append(reads, Read{Relation: c.Cohorts()})
			continue
		}
		metrics := []*metric.Metric{v.Metric}
		if v.Limit != nil {
			metrics = append(metrics, v.Limit.RankBy)
		}
		for _, m := range metrics {
			first, last := dates(v, m)
			reads = append(reads, Read{c.Relation(m.Source), first, last})
		}
	}
	return reads
}
