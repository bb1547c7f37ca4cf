package query

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/metricache/metricache/metric"
)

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
	rows := s.rows(view, []*metric.Metric{rankBy}, s.among(slices.Sorted(slices.Values(want.IDs))))
	o, having := observations{metric: rankBy}, "isNotNull(_score)"
	if timed(view, rankBy) {
		having = o.requireTimes() + " AND " + having
	}
	return "(SELECT groupArray(_group) FROM (SELECT [" + commas(slices.Concat([]string{groupName(values)}, values, latest)) + "] AS _group, " +
		o.value(true) + " AS _score\n" + and(append([]string{rows}, s.filters(view)...)) +
		"\nGROUP BY " + commas(values) + " HAVING " + having + " ORDER BY _score DESC, " + commas(values) +
		" LIMIT " + strconv.Itoa(view.Limit.Count) + "))"
}

// groupName is one string that tells combinations of values apart.
func groupName(values []string) string {
	if len(values) == 1 {
		return values[0]
	}
	return "toString([" + commas(values) + "])"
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
		return s.id
	}
	sum := func(keys []string) string { return "toInt64(" + cmp.Or(strings.Join(keys, " + "), "0") + ")" }
	return commas([]string{
		s.id, "toUInt64(grouping(" + commas(s.keys) + "))", sum(s.buckets), sum(s.ranks),
		"arrayConcat(" + cmp.Or(commas(s.groups), "emptyArrayString()") + ")",
	})
}

// groupBy returns the GROUP BY expression, and any condition that HAVING then needs.
func (s *scan) groupBy() (by string, having []string) {
	spell := func(set []string) string { return "(" + commas(append([]string{s.entity}, set...)) + ")" }
	longest := slices.MaxFunc(s.sets, func(a, b []string) int { return len(a) - len(b) })
	if len(s.sets) == 1 {
		return commas(append([]string{s.entity}, longest...)), nil
	}
	// Where each set extends another, ROLLUP aggregates the rows once and merges the results.
	if !slices.ContainsFunc(s.sets, func(set []string) bool { return !slices.Equal(set, longest[:len(set)]) }) {
		return "ROLLUP" + spell(longest), []string{"grouping(" + s.entity + ") = 0"}
	}
	sets := make([]string, len(s.sets))
	for i, set := range s.sets {
		sets[i] = spell(set)
	}
	return "GROUPING SETS (" + commas(sets) + ")", nil
}
