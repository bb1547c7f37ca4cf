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
		(want.IDs == nil) == (s.wants[0].IDs == nil) &&
		(len(s.shapes) < maxScanShapes || slices.Contains(s.shapes, shape(v))) &&
		s.filterBytes+filterBytes(v.Filters...) <= maxScanFilterBytes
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
		metrics, ids = append(metrics, want.View.Metric), append(ids, want.IDs...)
	}
	slices.Sort(ids)
	rows := s.rows(first, metrics, slices.Compact(ids))
	mixed := slices.ContainsFunc(metrics, func(m *metric.Metric) bool { return m.Source.Key != first.Metric.Source.Key })

	totals, points := make([][]string, len(s.wants)), make([][]string, len(s.wants))
	for i, want := range s.wants {
		o := observations{want.View.Metric, s.filters(want.View)}
		if mixed {
			o.conditions = append(o.conditions, "source_key = "+literal(o.metric.Source.Key))
		}
		s.selectValues(&s.outputs[i], want.View, o)
		totals[i], points[i] = s.group(want)
	}
	for i := range s.outputs {
		s.outputs[i].Totals, s.outputs[i].Points = s.grouping(totals[i]), s.grouping(points[i])
	}
	selected := strings.Join(append([]string{s.leadingColumns()}, s.columns...), ",\n  ")
	return &Statement{
		SQL:    s.with() + "SELECT " + selected + "\n" + rows + "\nGROUP BY " + s.groupBy(),
		Params: s.params, Relation: cmp.Or(first.Metric.Source.Table, first.Metric.Source.Key),
		Grouped: len(s.keys) > 0, Columns: len(s.columns), Outputs: s.outputs,
	}
}

// rows returns the FROM and WHERE clauses for metrics that share a relation.
func (s *scan) rows(view *metric.View, metrics []*metric.Metric, ids []string) string {
	var sources, measures []string
	for _, m := range metrics {
		indexOrAdd(&sources, m.Source.Key)
		for _, measure := range m.Measures {
			indexOrAdd(&measures, measure)
		}
	}
	where := append(s.scope(&s.builder, s.Relation(metrics[0].Source), view.Tenant, view.Metric.EntityType),
		"source_key IN "+literals(sources), "measure_key IN "+literals(measures))
	if ids != nil {
		where = append(where, "entity_id IN "+s.list(ids))
	}
	first, last := view.Period.Dates()
	where = append(where, "metric_date BETWEEN "+s.date(first)+" AND "+s.date(last))
	return "FROM " + s.from(metrics[0].Source) + "\nWHERE " + and(where)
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

// group adds the groupings of a view's totals and of its points, and returns their keys.
func (s *scan) group(want Want) (totals, points []string) {
	key := func(expression string) string {
		return s.keys[indexOrAdd(&s.keys, s.name(expression))]
	}
	view := want.View
	values, labels := dimensionColumns(view.Dimensions)
	switch {
	case view.Limit != nil:
		top := s.name(s.ranking(want, values, labels))
		rank := key("toInt64(indexOf(arrayMap(x -> x[1], " + top + "), " + groupName(values) + "))")
		indexOrAdd(&s.ranks, rank)
		indexOrAdd(&s.groups, "arrayPopFront("+top+"["+rank+"])")
		totals = []string{rank}
	case len(values) > 0:
		totals = []string{key("[" + commas(append(values, labels...)) + "]")}
		indexOrAdd(&s.groups, totals[0])
	}
	points = totals
	if view.Kind == metric.TimeseriesView {
		bucket := key(bucketStart(view))
		indexOrAdd(&s.buckets, bucket)
		points = append(slices.Clone(totals), bucket)
	}
	for _, set := range [][]string{totals, points} {
		if !slices.ContainsFunc(s.sets, func(known []string) bool { return slices.Equal(known, set) }) {
			s.sets = append(s.sets, set)
		}
	}
	return totals, points
}

// ranking is a subquery for the top groups, best first. Each is an array of
// its name, its values and its latest labels.
func (s *scan) ranking(want Want, values, labels []string) string {
	view, rankBy := want.View, want.View.Limit.RankBy
	latest := make([]string, len(labels))
	for i, label := range labels {
		latest[i] = "max((metric_date, " + label + ")).2"
	}
	rows := s.rows(view, []*metric.Metric{rankBy}, slices.Sorted(slices.Values(want.IDs)))
	return "(SELECT groupArray(_group) FROM (SELECT [" + commas(slices.Concat([]string{groupName(values)}, values, latest)) + "] AS _group, " +
		observations{metric: rankBy}.value(true) + " AS _score\n" + and(append([]string{rows}, s.filters(view)...)) +
		"\nGROUP BY " + commas(values) + " HAVING isNotNull(_score) ORDER BY _score DESC, " + commas(values) +
		" LIMIT " + strconv.Itoa(view.Limit.Count) + "))"
}

// groupName is one string that tells combinations of values apart.
func groupName(values []string) string {
	if len(values) == 1 {
		return values[0]
	}
	return "toString([" + commas(values) + "])"
}

func bucketStart(view *metric.View) string {
	date := "metric_date"
	switch view.Bucket {
	case metric.Week:
		date = "toMonday(metric_date)"
	case metric.Month:
		date = "toStartOfMonth(metric_date)"
	}
	return "toInt64(toInt32(" + date + ")) * 86400"
}

// grouping is what ClickHouse's grouping() gives for the rows of a set: a bit for each key left out.
func (s *scan) grouping(set []string) (mask uint64) {
	for _, key := range s.keys {
		mask <<= 1
		if !slices.Contains(set, key) {
			mask |= 1
		}
	}
	return mask
}

// leadingColumns folds the keys into fixed columns. A key outside a row's
// grouping is zero or empty there, so adding them up leaves the one that counts.
func (s *scan) leadingColumns() string {
	if len(s.keys) == 0 {
		return "toString(entity_id)"
	}
	sum := func(keys []string) string { return "toInt64(" + cmp.Or(strings.Join(keys, " + "), "0") + ")" }
	return commas([]string{
		"toString(entity_id)", "toUInt64(grouping(" + commas(s.keys) + "))", sum(s.buckets), sum(s.ranks),
		"arrayConcat(" + cmp.Or(commas(s.groups), "emptyArrayString()") + ")",
	})
}

func (s *scan) groupBy() string {
	if len(s.sets) == 1 {
		return commas(append([]string{"entity_id"}, s.sets[0]...))
	}
	sets := make([]string, len(s.sets))
	for i, set := range s.sets {
		sets[i] = "(" + commas(append([]string{"entity_id"}, set...)) + ")"
	}
	return "GROUPING SETS (" + commas(sets) + ")"
}
