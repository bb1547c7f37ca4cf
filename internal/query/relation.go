package query

import (
	"cmp"
	"time"

	"github.com/metricache/metricache/internal/clickhouse/quote"
	"github.com/metricache/metricache/internal/metric"
)

// Relation names a table or a view.
type Relation struct{ Database, Name string }

// SQL returns the relation's quoted name.
func (r Relation) SQL() string { return quote.Table(r.Database, r.Name) }

// Relation returns the table of a source, which is zero for one with its own SQL.
func (c Compiler) Relation(source *metric.Source) Relation {
	if source.SQL != "" {
		return Relation{}
	}
	return Relation{Database: cmp.Or(source.Database, c.Database), Name: source.Table}
}

// sourceSQL returns what follows FROM to read a source.
func (c Compiler) sourceSQL(source *metric.Source) string {
	if source.SQL != "" {
		return "(\n" + source.SQL + "\n)" // the newline ends a trailing comment
	}
	return c.tableSQL(c.Relation(source))
}

// tableSQL returns the name of the relation, or of the clone that stands in for it.
func (c Compiler) tableSQL(r Relation) string {
	name := cmp.Or(c.Instead[r], r).SQL()
	if c.Final[r] {
		return name + " FINAL"
	}
	return name
}

// Read is a relation that a view depends on, and the dates of it that matter.
// Zero dates mean all of them, and a zero Relation means a source's own SQL.
type Read struct {
	Relation    Relation
	First, Last time.Time
	Column      string // that the dates are of. It is empty for metric_date
}

// Reads lists what a view depends on.
func (c Compiler) Reads(view *metric.View) []Read {
	var reads []Read
	for _, basis := range view.Basis() {
		if basis.Kind == metric.CohortsView {
			reads = append(reads, Read{Relation: c.CohortsOf(basis.Metric)})
			continue
		}
		reads = append(reads, c.readOf(basis, basis.Metric))
		if basis.Limit != nil {
			reads = append(reads, c.readOf(basis, basis.Limit.RankBy))
		}
	}
	return reads
}

func (c Compiler) readOf(view *metric.View, m *metric.Metric) Read {
	read := Read{Relation: c.Relation(m.Source)}
	if m.Mapped() {
		read.Column = metric.ColumnOf(m.Source.Mapping.Time)
		if read.Column == "" { // any row may have any date
			return read
		}
	}
	read.First, read.Last = dates(view, m)
	return read
}
