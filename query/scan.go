package query

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/metricache/metricache/metric"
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

	entity, id             string // the first key of GROUP BY, and the entity id that it stands for
	columns                []string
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
	return s.from(v.Metric.Source) == s.from(first.Metric.Source) &&
		v.Tenant == first.Tenant && v.Period == first.Period && v.Metric.EntityType == first.Metric.EntityType &&
		timed(v, v.Metric) == timed(first, first.Metric) && counter(v.Metric) == counter(first.Metric) && v.Page == nil && first.Page == nil &&
		(want.IDs == nil) == (s.wants[0].IDs == nil) &&
		(len(s.shapes) < maxScanShapes || slices.Contains(s.shapes, shape(v))) &&
		s.filterBytes+filterBytes(v.Filters...) <= maxScanFilterBytes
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
	var metrics []*metric.Metric
	var ids []string
	for _, want := range s.wants {
		metrics, ids = append(metrics, want.View.Metric), append(ids, want.View.Candidates(want.IDs)...)
	}
	slices.Sort(ids)
	rows := s.rows(first, metrics, s.keyEntities(slices.Compact(ids)))
	mixed := slices.ContainsFunc(metrics, func(m *metric.Metric) bool { return m.Source.Key != first.Metric.Source.Key })
	only := !slices.ContainsFunc(metrics, func(m *metric.Metric) bool { return !slices.Equal(m.Measures, first.Metric.Measures[:1]) })

	var having []string
	totals, points := make([][]string, len(s.wants)), make([][]string, len(s.wants))
	for i, want := range s.wants {
		o := observations{want.View.Metric, s.filters(want.View), only}
		if mixed {
			o.conditions = append(o.conditions, "source_key = "+literal(o.metric.Source.Key))
		}
		if timed(want.View, o.metric) {
			indexOrAdd(&having, o.requireTimes())
		}
		s.selectValues(&s.outputs[i], want.View, o)
		totals[i], points[i] = s.group(want)
	}
	for i := range s.outputs {
		s.outputs[i].Totals, s.outputs[i].Points = s.grouping(totals[i]), s.grouping(points[i])
	}
	selected := strings.Join(append([]string{s.leadingColumns()}, s.columns...), ",\n  ")
	by, groupings := s.groupBy()
	sql := s.with() + "SELECT " + selected + "\n" + rows + "\nGROUP BY " + by
	if having = append(having, groupings...); having != nil {
		sql += "\nHAVING " + and(having)
	}
	return &Statement{
		SQL:    sql,
		Params: s.params, Relation: cmp.Or(first.Metric.Source.Table, first.Metric.Source.Key),
		Grouped: len(s.keys) > 0, Columns: len(s.columns), Outputs: s.outputs,
	}
}

// keyEntities sets the scan's entity key, and returns the conditions that pass the rows of ids.
//
// Samples are many to an entity, so there the key is the id's place in the list:
// one lookup serves the filter too, and ClickHouse groups numbers far faster than strings.
func (s *scan) keyEntities(ids []string) []string {
	s.entity, s.id = "entity_id", "toString(entity_id)"
	if view := s.wants[0].View; ids == nil || !timed(view, view.Metric) || view.Metric.Computation.Aggregate == metric.Increase {
		return s.among(ids)
	}
	list := s.name(s.list(ids))
	s.entity = s.name("CAST(transform(toString(entity_id), " + list + ", arrayEnumerate(" + list + "), toUInt32(0)) AS UInt32)")
	s.id = list + "[" + s.entity + "]"
	return []string{"indexHint(" + and(s.among(ids)) + ")", s.entity + " > 0"}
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

func (s *scan) selectValues(out *Output, view *metric.View, o observations) {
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
