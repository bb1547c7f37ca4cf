// Package query compiles views to ClickHouse SQL and parameters. It does no I/O.
//
// Text from a catalog is quoted into the SQL. Text from a caller only ever
// travels as a parameter.
//
// Compile sorts views into scans, and each scan becomes one statement. The
// files in testdata show whole statements for every kind of view.
package query

import "github.com/metricache/metricache/internal/metric"

// Compiler holds the settings that shape SQL.
type Compiler struct {
	Database    string // for relations that name none
	TenantScope bool   // whether statements filter by tenant_id
	// Expect makes a statement that reads a relation fail unless those behind it are like this on its server.
	Expect map[Relation]map[Relation]Proof
	// Final has the relations to read with FINAL.
	Final map[Relation]bool
	// Instead names the clone to read in place of a relation.
	Instead map[Relation]Relation
	// RankApart makes every ranking a subquery. A ranked view cannot then be wanted for everyone.
	RankApart bool
}

// Want asks for one view for some entities. Nil IDs ask for everyone.
type Want struct {
	View *metric.View
	IDs  []string
}

func (w Want) isForEveryone() bool { return w.IDs == nil }

// Basis returns what must be computed to read w out.
func (w Want) Basis() []Want {
	ids := w.IDs
	if w.View.Kind == metric.PeerView {
		ids = nil // anyone may be a peer
	}
	var wants []Want
	for _, view := range w.View.Basis() {
		wants = append(wants, Want{View: view, IDs: ids})
	}
	return wants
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

// Param is a server-side parameter: an Array(String) if List is set, and otherwise one value.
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
	// Values lists the columns: a histogram's bounds and counts, or else one value. That is followed
	// by the number of contributors in a rollup, and by the numerator and denominator if those are wanted.
	Values []int
	// Rows is the column that counts the group's observations, or -1.
	Rows int
}

// noColumn is Output.Rows for a view that has no groups.
const noColumn = -1

// Compile returns statements that together answer wants, as few as it can.
// Each view must be its own basis.
func (c Compiler) Compile(wants []Want) []*Statement {
	var statements []*Statement
	var scans []*scan
	for i, want := range wants {
		if want.View.Kind == metric.CohortsView {
			statements = append(statements, c.cohortsStatement(i, want.View))
			continue
		}
		s := findScan(scans, want)
		if s == nil {
			s = &scan{Compiler: c}
			scans = append(scans, s)
		}
		s.add(i, want)
	}
	for _, s := range scans {
		statements = append(statements, s.statement())
	}
	return statements
}
