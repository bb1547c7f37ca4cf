package query

import (
	"cmp"
	"slices"
	"strings"

	"github.com/metricache/metricache/internal/metric"
)

// scan is one pass over one relation, for any number of metrics and views.
type scan struct {
	Compiler
	builder

	// add fills these.
	wants       []Want
	outputs     []Output // one for each want
	shapes      []string
	filterBytes int
	weight      int

	// plan fills these.
	ids     []string         // nil for everyone
	metrics []*metric.Metric // whose rows it reads
	stages  *stages          // nil unless it ranks in the same pass

	// statement fills these as it writes the SQL.
	groupings groupings
	columns   []string // the nullable floats of each row
	having    []string
}

func (s *scan) isForEveryone() bool { return s.ids == nil }

// statement writes the scan's SQL. Call it once, after every want was added.
func (s *scan) statement() *Statement {
	s.plan()
	first := s.wants[0].View
	entityConditions := s.groupByEntity()
	views := make([]*metric.View, len(s.wants))
	for i, want := range s.wants {
		views[i] = want.View
	}
	rows := s.rows(views, s.metrics, entityConditions)

	keys := make([]viewKeys, len(s.wants))
	for i, want := range s.wants {
		s.selectValues(&s.outputs[i], want.View)
		keys[i] = s.groupByView(want)
	}
	// A mask has a bit for every key of the scan, so it must wait until all are known.
	for i := range s.outputs {
		s.outputs[i].Totals = s.groupings.mask(keys[i].totals)
		s.outputs[i].Points = s.groupings.mask(keys[i].points)
	}

	return &Statement{
		SQL:       s.sql(rows),
		Params:    s.params,
		Relation:  cmp.Or(first.Metric.Source.Table, first.Metric.Source.Key),
		Grouped:   len(s.groupings.keys) > 0,
		Columns:   len(s.columns),
		Outputs:   s.outputs,
		MaxGroups: s.maxGroups(),
	}
}

// plan works out the entities and metrics that the scan reads, and whether it runs in stages.
func (s *scan) plan() {
	for _, want := range s.wants {
		s.metrics = append(s.metrics, want.View.Metric)
		s.ids = append(s.ids, want.View.Candidates(want.IDs)...)
	}
	slices.Sort(s.ids)
	s.ids = slices.Compact(s.ids)
	for _, want := range s.wants {
		if s.ranksInPass(want) {
			s.metrics = append(s.metrics, want.View.Limit.RankBy)
			s.stages = &stages{}
		}
	}
}

// selectValues adds the columns of a view, and notes in out where they are.
func (s *scan) selectValues(out *Output, view *metric.View) {
	o := s.observe(view, view.Metric)
	var columns []string
	switch view.Kind {
	case metric.HistogramView:
		columns = o.histogram(&s.builder)
	case metric.PeriodView:
		columns = []string{o.value(wholePeriod)}
	case metric.RollupView:
		columns = []string{o.value(perGroup), o.contributors()}
	default:
		columns = []string{o.value(perGroup)}
	}
	if view.WithParts {
		columns = append(columns, o.sum(view.Metric.Measures[0]), o.denominator())
	}
	for _, column := range columns {
		index := addOnce(&s.columns, column)
		out.Values = append(out.Values, index)
	}
	if len(view.Dimensions) > 0 || view.Pooled() {
		out.Rows = addOnce(&s.columns, "toFloat64("+o.count()+")")
	}
}

// observe singles out m's rows for a view among the scan's.
func (s *scan) observe(view *metric.View, m *metric.Metric) observations {
	o := observations{
		metric:      m,
		conditions:  s.filters(view, columnsOf(m)),
		onlyMeasure: s.readsOnlyMeasure(m.Measures[0]),
		stages:      s.stages,
	}
	if !s.readsOnlySource(m.Source.Key) {
		o.conditions = append(o.conditions, equals("source_key", m.Source.Key))
	}
	if isTimed(view, m) {
		addOnce(&s.having, o.requireTimes())
	}
	return o
}

func (s *scan) readsOnlyMeasure(measure string) bool {
	for _, m := range s.metrics {
		if len(m.Measures) != 1 || m.Measures[0] != measure {
			return false
		}
	}
	return true
}

func (s *scan) readsOnlySource(key string) bool {
	for _, m := range s.metrics {
		if m.Source.Key != key {
			return false
		}
	}
	return true
}

// sql puts the clauses together around rows, which holds FROM and WHERE.
func (s *scan) sql(rows string) string {
	if s.stages != nil {
		rows = s.stages.wrap(rows)
	}
	selected := append([]string{s.groupings.leadingColumns()}, s.columns...)
	groupBy, groupConditions := s.groupings.groupBy()
	return s.withClause() +
		"SELECT " + strings.Join(selected, ",\n  ") + "\n" +
		rows + "\n" +
		"GROUP BY " + groupBy +
		havingClause(slices.Concat(s.having, groupConditions))
}

func havingClause(conditions []string) string {
	if len(conditions) == 0 {
		return ""
	}
	return "\nHAVING " + and(conditions)
}
