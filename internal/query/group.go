package query

import (
	"cmp"
	"slices"
	"strings"

	"github.com/metricache/metricache/internal/metric"
)

// groupings is the GROUP BY of a scan. Every row is grouped by entity, and each view adds sets of further keys.
type groupings struct {
	entityKey string
	entityID  string // the id that entityKey stands for

	keys []string   // all keys beside the entity's
	sets [][]string // the keys of each grouping

	// What the keys put in the leading columns of a row.
	buckets, ranks, groups []string
}

// viewKeys is the keys of a view's totals and of its points. They are equal in a view without buckets.
type viewKeys struct{ totals, points []string }

// key names an expression on the rows for use in GROUP BY. In stages it stands in the innermost
// SELECT, since ClickHouse 25.5 cannot resolve a column there through the outer WITH.
func (s *scan) key(expression string) string {
	if s.stages != nil {
		return s.stages.addKey(expression)
	}
	return s.alias(expression)
}

// groupByEntity sets the scan's entity key, and returns the conditions that pass the rows of its entities.
func (s *scan) groupByEntity() []string {
	view := s.wants[0].View
	readsSamples := isTimed(view, view.Metric) && !isIncrease(view.Metric)
	entity := "entity_id"
	switch {
	case view.Pooled():
		entity = "materialize('')"
	case view.Metric.Mapped():
	case s.anyTenantCounts(view.Metric):
		entity = "materialize(" + s.scalar("String", view.Tenant) + ")"
	case readsSamples && !s.isForEveryone():
		return s.groupByPosition()
	}
	s.groupings.entityKey = s.key(entity)
	s.groupings.entityID = "toString(" + s.groupings.entityKey + ")"
	return s.amongEntities(view.Metric, s.ids)
}

// groupByPosition makes the key the id's position in the list of ids, or 0 if
// it is not there. An entity has many samples, and ClickHouse groups numbers
// far faster than strings. The same lookup serves as the filter.
func (s *scan) groupByPosition() []string {
	ids := s.alias(s.list(s.ids))
	position := "CAST(transform(toString(entity_id), " + ids + ", arrayEnumerate(" + ids + "), toUInt32(0)) AS UInt32)"
	s.groupings.entityKey = s.key(position)
	s.groupings.entityID = ids + "[" + s.groupings.entityKey + "]"
	return []string{
		"indexHint(" + and(s.amongEntities(s.wants[0].View.Metric, s.ids)) + ")",
		s.groupings.entityKey + " > 0",
	}
}

// groupByView adds the groupings of a view's totals and of its points.
func (s *scan) groupByView(want Want) viewKeys {
	totals := s.dimensionKeys(want)
	points := totals
	if want.View.Kind == metric.TimeseriesView {
		bucket := s.key(bucketStart(want.View))
		addOnce(&s.groupings.buckets, bucket)
		points = append(slices.Clone(totals), bucket)
	}
	s.groupings.addSet(totals)
	s.groupings.addSet(points)
	return viewKeys{totals: totals, points: points}
}

// dimensionKeys returns the keys that tell one entity's series apart.
func (s *scan) dimensionKeys(want Want) []string {
	if want.View.Limit != nil {
		ranking := s.rank(want)
		addOnce(&s.groupings.ranks, ranking.rank)
		addOnce(&s.groupings.groups, ranking.group)
		return []string{ranking.key}
	}
	if len(want.View.Dimensions) == 0 {
		return nil
	}
	values, labels := columnsOf(want.View.Metric).dimensions(want.View.Dimensions)
	if takesLatestLabels(want.View) {
		key := s.key(array(values))
		latest := s.observe(want.View, want.View.Metric).latestLabels(labels)
		addOnce(&s.groupings.groups, "arrayConcat("+key+", "+array(latest)+")")
		return []string{key}
	}
	key := s.key(array(append(values, labels...)))
	addOnce(&s.groupings.groups, key)
	return []string{key}
}

// takesLatestLabels reports whether a view groups by values alone, and has to choose among their labels. A ranking does that by itself.
func takesLatestLabels(view *metric.View) bool {
	return view.Pooled() && view.Limit == nil && slices.ContainsFunc(view.Dimensions, view.Metric.HasLabels)
}

func (g *groupings) addSet(set []string) {
	for _, known := range g.sets {
		if slices.Equal(known, set) {
			return
		}
	}
	g.sets = append(g.sets, set)
	for _, key := range set {
		addOnce(&g.keys, key)
	}
}

// mask is what ClickHouse's grouping() gives for the rows of a set: a bit for each key left out.
func (g *groupings) mask(set []string) uint64 {
	var mask uint64
	for _, key := range g.keys {
		mask <<= 1
		if !slices.Contains(set, key) {
			mask |= 1
		}
	}
	return mask
}

// leadingColumns folds the keys into the fixed columns that Statement describes. A key outside
// a row's grouping is zero or empty there, so adding them up leaves the one that counts.
func (g *groupings) leadingColumns() string {
	if len(g.keys) == 0 {
		return g.entityID
	}
	return commas([]string{
		g.entityID,
		"toUInt64(grouping(" + commas(g.keys) + "))",
		sumOf(g.buckets),
		sumOf(g.ranks),
		"arrayConcat(" + cmp.Or(commas(g.groups), "emptyArrayString()") + ")",
	})
}

func sumOf(terms []string) string {
	return "toInt64(" + cmp.Or(strings.Join(terms, " + "), "0") + ")"
}

// groupBy returns the GROUP BY expression, and any condition that HAVING then needs.
func (g *groupings) groupBy() (expression string, having []string) {
	if len(g.sets) == 1 {
		return g.withEntity(g.sets[0]), nil
	}
	// ROLLUP aggregates the rows once and merges the results. It also adds a row for all entities, which HAVING drops.
	longest := slices.MaxFunc(g.sets, func(a, b []string) int { return len(a) - len(b) })
	if g.allPrefixesOf(longest) {
		return "ROLLUP(" + g.withEntity(longest) + ")", []string{"grouping(" + g.entityKey + ") = 0"}
	}
	sets := make([]string, len(g.sets))
	for i, set := range g.sets {
		sets[i] = "(" + g.withEntity(set) + ")"
	}
	return "GROUPING SETS (" + commas(sets) + ")", nil
}

func (g *groupings) withEntity(set []string) string {
	return commas(append([]string{g.entityKey}, set...))
}

func (g *groupings) allPrefixesOf(longest []string) bool {
	for _, set := range g.sets {
		if !slices.Equal(set, longest[:len(set)]) {
			return false
		}
	}
	return true
}
