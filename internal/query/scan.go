package query

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/metricache/metricache/internal/metric"
)

// ClickHouse computes every column for every grouping, so past a few
// groupings a second pass is cheaper than a wider one.
const (
	maxScanShapes      = 4
	maxScanFilterBytes = 64 << 10
)

// scan is one pass over one relation, for any number of metrics and views.
type scan struct {
	Compiler
	builder
	wants       []Want
	outputs     []Output
	shapes      []string
	filterBytes int

	ids     []string         // nil for everyone
	metrics []*metric.Metric // whose rows it reads
	stages  *stages          // nil unless it ranks in the same pass

	entity, id             string // the first key of GROUP BY, and the entity id that it stands for
	columns                []string
	having                 []string
	keys                   []string   // of GROUP BY, beside the entity
	sets                   [][]string // the keys of each grouping
	buckets, ranks, groups []string   // what the keys put in the leading columns
}

// shape is equal for views that group their rows alike.
func shape(v *metric.View) string {
	shape := string(v.Bucket) + "/" + commas(v.Dimensions)
	if v.Limit != nil {
		shape += "/" + v.Limit.RankBy.Key + "/" + strconv.Itoa(v.Limit.Count)
		if len(v.Filters) > 0 {
			shape += "/" + v.Metric.Key
		}
	}
	return shape
}

func (s *scan) takes(want Want) bool {
	first, v := s.wants[0].View, want.View
	return s.sameRows(first, v, v.Metric) && v.Page == nil && first.Page == nil &&
		(want.IDs == nil) == (s.wants[0].IDs == nil) &&
		(len(s.shapes) < maxScanShapes || slices.Contains(s.shapes, shape(v))) &&
		s.filterBytes+filterBytes(v.Filters...) <= maxScanFilterBytes
}

// sameRows reports whether m's rows for v can be read along with those of first.
func (c Compiler) sameRows(first, v *metric.View, m *metric.Metric) bool {
	return c.from(m.Source) == c.from(first.Metric.Source) && v.Tenant == first.Tenant && v.Period == first.Period &&
		m.EntityType == first.Metric.EntityType && timed(v, m) == timed(first, first.Metric) && counter(m) == counter(first.Metric)
}

// counter is equal for metrics whose rows need the same preparation.
func counter(m *metric.Metric) metric.Computation {
	if m.Computation.Aggregate != metric.Increase {
		return metric.Computation{}
	}
	return m.Computation
}

func (s *scan) add(index int, want Want) {
	s.wants, s.outputs = append(s.wants, want), append(s.outputs, Output{Want: index, Rows: -1})
	s.filterBytes += filterBytes(want.View.Filters...)
	indexOrAdd(&s.shapes, shape(want.View))
}

func (s *scan) statement() *Statement {
	first := s.wants[0].View
	for _, want := range s.wants {
		s.metrics, s.ids = append(s.metrics, want.View.Metric), append(s.ids, want.View.Candidates(want.IDs)...)
	}
	slices.Sort(s.ids)
	s.ids = slices.Compact(s.ids)
	for _, want := range s.wants {
		if s.ranksInPass(want) {
			s.metrics, s.stages = append(s.metrics, want.View.Limit.RankBy), &stages{}
		}
	}
	rows := s.rows(first, s.metrics, s.keyEntities())
	totals, points := make([][]string, len(s.wants)), make([][]string, len(s.wants))
	for i, want := range s.wants {
		s.selectValues(&s.outputs[i], want.View)
		totals[i], points[i] = s.group(want)
	}
	if s.stages != nil {
		rows = s.stages.from(rows)
	}
	for i := range s.outputs {
		s.outputs[i].Totals, s.outputs[i].Points = s.grouping(totals[i]), s.grouping(points[i])
	}
	selected := strings.Join(append([]string{s.leadingColumns()}, s.columns...), ",\n  ")
	by, groupings := s.groupBy()
	sql := s.with() + "SELECT " + selected + "\n" + rows + "\nGROUP BY " + by
	if having := slices.Concat(s.having, groupings); len(having) > 0 {
		sql += "\nHAVING " + and(having)
	}
	return &Statement{
		SQL:    sql,
		Params: s.params, Relation: cmp.Or(first.Metric.Source.Table, first.Metric.Source.Key),
		Grouped: len(s.keys) > 0, Columns: len(s.columns), Outputs: s.outputs, MaxGroups: s.maxGroups(),
	}
}

// keyEntities sets the scan's entity key, and returns the conditions that pass the rows of its entities.
//
// Samples are many to an entity, so there the key is the id's place in the list:
// one lookup serves the filter too, and ClickHouse groups numbers far faster than strings.
func (s *scan) keyEntities() []string {
	if view := s.wants[0].View; s.ids == nil || !timed(view, view.Metric) || view.Metric.Computation.Aggregate == metric.Increase {
		s.entity = s.key("entity_id")
		s.id = "toString(" + s.entity + ")"
		return s.among(s.ids)
	}
	list := s.name(s.list(s.ids))
	place := "CAST(transform(toString(entity_id), " + list + ", arrayEnumerate(" + list + "), toUInt32(0)) AS UInt32)"
	s.entity = s.key(place)
	s.id = list + "[" + s.entity + "]"
	return []string{"indexHint(" + and(s.among(s.ids)) + ")", s.name(place) + " > 0"}
}

func (b *builder) among(ids []string) []string {
	if ids == nil {
		return nil
	}
	return []string{"entity_id IN " + b.list(ids)}
}

// rows returns the FROM and WHERE clauses for metrics that share a relation.
func (s *scan) rows(view *metric.View, metrics []*metric.Metric, entities []string) string {
	var sources, measures []string
	for _, m := range metrics {
		indexOrAdd(&sources, m.Source.Key)
		for _, measure := range m.Measures {
			indexOrAdd(&measures, measure)
		}
	}
	where := append(s.scope(&s.builder, s.Relation(metrics[0].Source), view.Tenant, view.Metric.EntityType),
		oneOf("source_key", sources), oneOf("measure_key", measures))
	m, period := metrics[0], view.Period
	where = append(append(where, entities...), s.between(dates(view, m)))
	if timed(view, m) {
		where = append(where, s.observed(period, period.Start.Add(-m.Computation.Lookback)))
	}
	rows := "FROM " + s.from(m.Source) + "\nWHERE " + and(where)
	if m.Computation.Aggregate == metric.Increase {
		return increases(rows) + "\nWHERE " + s.observed(period, period.Start)
	}
	return rows
}

func (s *scan) filters(view *metric.View) []string {
	var conditions []string
	for _, filter := range view.Filters {
		conditions = append(conditions, filterCondition(&s.builder, filter))
	}
	return conditions
}

// observe singles out m's rows for a view among the scan's.
func (s *scan) observe(view *metric.View, m *metric.Metric) observations {
	o := observations{metric: m, conditions: s.filters(view), call: call}
	o.only = !slices.ContainsFunc(s.metrics, func(other *metric.Metric) bool { return !slices.Equal(other.Measures, m.Measures[:1]) })
	if slices.ContainsFunc(s.metrics, func(other *metric.Metric) bool { return other.Source.Key != m.Source.Key }) {
		o.conditions = append(o.conditions, "source_key = "+literal(m.Source.Key))
	}
	if s.stages != nil {
		o.call = s.stages.merge
	}
	if timed(view, m) {
		indexOrAdd(&s.having, o.requireTimes())
	}
	return o
}

func (s *scan) selectValues(out *Output, view *metric.View) {
	o := s.observe(view, view.Metric)
	var columns []string
	if view.Kind == metric.HistogramView {
		columns = o.histogram(&s.builder)
	} else {
		columns = []string{o.value(view.Kind != metric.PeriodView)}
	}
	for _, column := range columns {
		out.Values = append(out.Values, indexOrAdd(&s.columns, column))
	}
	if len(view.Dimensions) > 0 {
		out.Rows = indexOrAdd(&s.columns, "toFloat64("+o.count()+")")
	}
}
