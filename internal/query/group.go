package query

import (
	"cmp"
	"slices"
	"strings"

	"github.com/metricache/metricache/internal/metric"
)

// group adds the groupings of a view's totals and of its points, and returns their keys.
func (s *scan) group(want Want) (totals, points []string) {
	view := want.View
	switch {
	case view.Limit != nil:
		var key, rank, group string
		if s.ranksInPass(want) {
			key, rank, group = s.rankInPass(view)
		} else {
			key, rank, group = s.rankApart(want)
		}
		indexOrAdd(&s.ranks, rank)
		indexOrAdd(&s.groups, group)
		totals = []string{key}
	case len(view.Dimensions) > 0:
		values, labels := dimensionColumns(view.Dimensions)
		totals = []string{s.key(array(append(values, labels...)))}
		indexOrAdd(&s.groups, totals[0])
	}
	points = totals
	if view.Kind == metric.TimeseriesView {
		bucket := s.key(bucketStart(view))
		indexOrAdd(&s.buckets, bucket)
		points = append(slices.Clone(totals), bucket)
	}
	for _, key := range points {
		indexOrAdd(&s.keys, key)
	}
	for _, set := range [][]string{totals, points} {
		if !slices.ContainsFunc(s.sets, func(known []string) bool { return slices.Equal(known, set) }) {
			s.sets = append(s.sets, set)
		}
	}
	return totals, points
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
