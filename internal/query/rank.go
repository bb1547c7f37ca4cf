package query

import (
	"fmt"
	"slices"

	"github.com/metricache/metricache/internal/metric"
)

// ranking is the SQL that puts each row in one of the top groups, or in the remainder.
type ranking struct {
	key   string // to group by
	rank  string // from 1, or 0 for the remainder
	group string // the dimensions' values, then their labels
}

// RanksOwnRows reports whether a view has a ranking that can share its pass.
// Only such a ranking can be wanted for everyone, and it then ranks each entity alone.
func (c Compiler) RanksOwnRows(v *metric.View) bool {
	if c.RankApart || v.Limit == nil || v.Page != nil {
		return false
	}
	return c.sameRows(v, v, v.Limit.RankBy)
}

// ranksInPass also needs the scan to read no entity beyond want's, because their rows would count in the scores.
func (s *scan) ranksInPass(want Want) bool {
	return s.RanksOwnRows(want.View) && len(want.IDs) == len(s.ids)
}

// rank writes a view's ranking. A ranking needs all rows before any can be given
// its group, so it takes either a scan in stages or a subquery.
func (s *scan) rank(want Want) ranking {
	if s.ranksInPass(want) {
		return s.rankInPass(want.View)
	}
	return s.rankApart(want)
}

const (
	// placeSQL takes a partition, a score, and the values that break a tie.
	placeSQL = `toInt64(dense_rank() OVER (%sORDER BY %s DESC, %s))`
	// rankSQL takes a pair of a score and a group, its place, and the limit. It gives a pair of a rank and a group.
	rankSQL = `if(isNotNull(%[1]s.1) AND %[2]s <= %[3]d, (%[2]s, %[1]s.2), (toInt64(0), emptyArrayString()))`
)

// rankInPass ranks with window functions over the scan's stages.
func (s *scan) rankInPass(view *metric.View) ranking {
	values, labels := columnsOf(view.Metric).dimensions(view.Dimensions)
	o := s.observe(view, view.Limit.RankBy)
	valuesKey := s.key(array(values))

	// The requested entities share one ranking, but in a population each entity has its own.
	o.window = "PARTITION BY " + valuesKey
	partition := ""
	if s.isForEveryone() {
		o.window += ", " + s.groupings.entityKey
		partition = "PARTITION BY " + s.groupings.entityKey + " "
	}

	score := o.value(perGroup)
	group := "arrayConcat(" + valuesKey + ", " + array(o.latestLabels(labels)) + ")"
	scored := s.stages.addScore("(" + score + ", " + group + ")")
	place := fmt.Sprintf(placeSQL, partition, roundForRanking(scored+".1"), valuesKey)
	key := s.stages.addRank(fmt.Sprintf(rankSQL, scored, place, view.Limit.Count))
	return ranking{key: key, rank: key + ".1", group: key + ".2"}
}

// rankApart ranks by looking each row's group up in a subquery.
func (s *scan) rankApart(want Want) ranking {
	values, _ := columnsOf(want.View.Metric).dimensions(want.View.Dimensions)
	top := s.alias(s.topGroups(want))
	key := s.key("toInt64(indexOf(arrayMap(x -> x[1], " + top + "), " + groupName(values) + "))")
	return ranking{key: key, rank: key, group: "arrayPopFront(" + top + "[" + key + "])"}
}

const topGroupsSQL = `(SELECT groupArray(_group) FROM (SELECT %[1]s AS _group, %[2]s AS _score
%[3]s
GROUP BY %[4]s HAVING %[5]s ORDER BY %[6]s DESC, %[4]s LIMIT %[7]d))`

// topGroups is a subquery for the top groups, best first. Each is an array of its name, its values and its labels.
func (s *scan) topGroups(want Want) string {
	view := want.View
	rankBy := view.Limit.RankBy
	values, labels := columnsOf(rankBy).dimensions(view.Dimensions)
	entityConditions := s.amongEntities(rankBy, slices.Sorted(slices.Values(want.IDs)))
	rows := s.rows([]*metric.View{view}, []*metric.Metric{rankBy}, entityConditions)
	for _, filter := range s.filters(view, columnsOf(rankBy)) {
		rows += " AND " + filter
	}

	o := observations{metric: rankBy, onlyMeasure: len(rankBy.Measures) == 1}
	group := array(slices.Concat([]string{groupName(values)}, values, o.latestLabels(labels)))
	score := o.value(perGroup)
	having := "isNotNull(_score)"
	if isTimed(view, rankBy) {
		having = o.requireTimes() + " AND " + having
	}
	order := roundForRanking("_score")
	return fmt.Sprintf(topGroupsSQL, group, score, rows, commas(values), having, order, view.Limit.Count)
}

// groupName is one string that tells combinations of values apart.
func groupName(values []string) string {
	if len(values) == 1 {
		return values[0]
	}
	return "toString(" + array(values) + ")"
}

// latestLabels returns each label as it is on the last date, and the greatest on a tie.
func (o observations) latestLabels(labels []string) []string {
	latest := make([]string, len(labels))
	for i, label := range labels {
		datedLabel := o.call("maxIf", "", "("+daySQL+", "+label+"), "+o.where(o.metric.Measures))
		latest[i] = "(" + datedLabel + ").2"
	}
	return latest
}

const roundingScaleSQL = `exp10(least(%d, greatest(0, %d - floor(log10(abs(%s))))))`

// roundForRanking is the rule of metric.RankingDigits in SQL.
func roundForRanking(x string) string {
	scale := fmt.Sprintf(roundingScaleSQL, metric.MaxRankingDecimals, metric.RankingDigits-1, x)
	return "round(" + x + " * " + scale + ") / " + scale
}
