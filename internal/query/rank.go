package query

import (
	"slices"
	"strconv"

	"github.com/metricache/metricache/internal/metric"
)

// A ranking needs all rows before any can be given its group. Where it reads the
// scan's own rows, the scan runs in stages: it aggregates them into states by
// their plain values, ranks those with window functions, and merges the states.
// Any other ranking is a subquery.

// The stages hold every bucket of every group, where a subquery first cuts the
// groups to a few. Past so many states, its second pass is the cheaper.
const (
	maxStates            = 10_000
	maxStatesForEveryone = 200_000 // for all rankings together
)

// stages holds the columns that the first two stages pass on.
type stages struct {
	keys, states []string
	scores       []string // of each ranking: a group's score, and its values and labels
	ranks        []string
}

// RanksOwnRows reports whether a view has a ranking that can share its pass.
// Only such a ranking can be wanted for everyone, and it then ranks each entity alone.
func (c Compiler) RanksOwnRows(v *metric.View) bool {
	return !c.RankApart && v.Limit != nil && v.Page == nil && c.sameRows(v, v, v.Limit.RankBy)
}

func (s *scan) ranksInPass(want Want) bool {
	return s.RanksOwnRows(want.View) && len(want.IDs) == len(s.ids)
}

// maxGroups is the Statement's MaxGroups.
func (s *scan) maxGroups() int {
	switch {
	case s.stages == nil:
		return 0
	case s.ids == nil:
		return maxStatesForEveryone / len(s.stages.scores)
	}
	return maxStates
}

// significant is metric.RoundForRanking in SQL.
func significant(x string) string {
	scale := "exp10(least(" + strconv.Itoa(metric.MaxRankingDecimals) + ", greatest(0, " + strconv.Itoa(metric.RankingDigits-1) + " - floor(log10(abs(" + x + "))))))"
	return "round(" + x + " * " + scale + ") / " + scale
}

// key names an expression on the rows for use in GROUP BY.
func (s *scan) key(expression string) string {
	if s.stages == nil {
		return s.name(expression)
	}
	return "_key" + strconv.Itoa(indexOrAdd(&s.stages.keys, s.name(expression)))
}

// merge is a call of an aggregate function through a state of the first stage.
func (g *stages) merge(function, parameters, arguments string) string {
	state := indexOrAdd(&g.states, call(function+"State", parameters, arguments))
	return call(function+"Merge", parameters, "_state"+strconv.Itoa(state))
}

// from wraps rows in the first two stages.
func (g *stages) from(rows string) string {
	keys := make([]string, len(g.keys))
	for i := range keys {
		keys[i] = "_key" + strconv.Itoa(i)
	}
	return "FROM (SELECT *, " + commas(aliased(g.ranks, "_rank")) +
		"\nFROM (SELECT " + commas(slices.Concat(aliased(g.keys, "_key"), aliased(g.states, "_state"), aliased(g.scores, "_score"))) +
		"\n" + rows + "\nGROUP BY " + commas(keys) + "))"
}

// rankInPass returns a key, and the rank and the group that it stands for.
func (s *scan) rankInPass(view *metric.View) (key, rank, group string) {
	values, labels := dimensionColumns(view.Dimensions)
	o, by := s.observe(view, view.Limit.RankBy), s.key(array(values))
	oneGroup, rivals := "PARTITION BY "+by, ""
	if s.ids == nil {
		oneGroup, rivals = oneGroup+", "+s.entity, "PARTITION BY "+s.entity+" "
	}
	o.call = func(function, parameters, arguments string) string {
		return s.stages.merge(function, parameters, arguments) + " OVER (" + oneGroup + ")"
	}
	scored := "_score" + strconv.Itoa(indexOrAdd(&s.stages.scores, "("+o.value(true)+", arrayConcat("+by+", "+array(o.latest(labels))+"))"))
	place := "toInt64(dense_rank() OVER (" + rivals + "ORDER BY " + significant(scored+".1") + " DESC, " + by + "))"
	key = "_rank" + strconv.Itoa(indexOrAdd(&s.stages.ranks,
		"if(isNotNull("+scored+".1) AND "+place+" <= "+strconv.Itoa(view.Limit.Count)+", ("+place+", "+scored+".2), (toInt64(0), emptyArrayString()))"))
	return key, key + ".1", key + ".2"
}

// rankApart is rankInPass by a subquery for the top groups, best first. Each is
// an array of its name, its values and its labels.
func (s *scan) rankApart(want Want) (key, rank, group string) {
	view := want.View
	values, labels := dimensionColumns(view.Dimensions)
	o := observations{metric: view.Limit.RankBy, only: len(view.Limit.RankBy.Measures) == 1, call: call}
	rows := s.rows(view, []*metric.Metric{o.metric}, s.among(slices.Sorted(slices.Values(want.IDs))))
	having := "isNotNull(_score)"
	if timed(view, o.metric) {
		having = o.requireTimes() + " AND " + having
	}
	top := s.name("(SELECT groupArray(_group) FROM (SELECT " + array(slices.Concat([]string{groupName(values)}, values, o.latest(labels))) + " AS _group, " +
		o.value(true) + " AS _score\n" + and(append([]string{rows}, s.filters(view)...)) +
		"\nGROUP BY " + commas(values) + " HAVING " + having + " ORDER BY " + significant("_score") + " DESC, " + commas(values) +
		" LIMIT " + strconv.Itoa(view.Limit.Count) + "))")
	key = s.key("toInt64(indexOf(arrayMap(x -> x[1], " + top + "), " + groupName(values) + "))")
	return key, key, "arrayPopFront(" + top + "[" + key + "])"
}

// groupName is one string that tells combinations of values apart.
func groupName(values []string) string {
	if len(values) == 1 {
		return values[0]
	}
	return "toString(" + array(values) + ")"
}

// latest returns each label as it is on the last date, and the greatest on a tie.
func (o observations) latest(labels []string) []string {
	latest := make([]string, len(labels))
	for i, label := range labels {
		latest[i] = "(" + o.call("maxIf", "", "(metric_date, "+label+"), "+o.where(o.metric.Measures)) + ").2"
	}
	return latest
}
