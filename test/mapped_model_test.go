package test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

// This file works results out in plain Go, from the manual's rules alone.

// change is a row of the wide table.
type change struct {
	org, author, sha, repo, language string
	at                               time.Time
	added, deleted                   float64
	cost                             float64 // NaN for NULL
}

var null = math.NaN()

func nullIfNone(count int, value float64) float64 {
	if count == 0 {
		return null
	}
	return value
}

func valuesOf(rows []change, value func(change) float64) (values []float64) {
	for _, row := range rows {
		if v := value(row); !math.IsNaN(v) {
			values = append(values, v)
		}
	}
	slices.Sort(values)
	return values
}

func costs(rows []change) []float64 { return valuesOf(rows, func(c change) float64 { return c.cost }) }

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return nullIfNone(len(values), total)
}

func elementAt(sorted []float64, level float64) float64 {
	if len(sorted) == 0 {
		return null
	}
	return sorted[min(len(sorted)-1, int(level*float64(len(sorted))))]
}

func groupBy(rows []change, key func(change) string) map[string][]change {
	groups := map[string][]change{}
	for _, row := range rows {
		groups[key(row)] = append(groups[key(row)], row)
	}
	return groups
}

func distinct(rows []change, key func(change) string) float64 {
	return float64(len(groupBy(rows, key)))
}

func author(c change) string { return c.author }

func added(rows []change) float64 {
	return sum(valuesOf(rows, func(c change) float64 { return c.added }))
}

func commitsOf(rows []change) float64 {
	return nullIfNone(len(rows), distinct(rows, func(c change) string { return c.author + "\x00" + c.sha }))
}

func ratio(numerator, denominator float64) float64 {
	if denominator == 0 {
		return null
	}
	return numerator / denominator
}

// modelMetric is a metric as a catalog spells it, and as Go computes it.
type modelMetric struct {
	yaml  string
	value func([]change) float64
	// binned says that it has a histogram, which is of costs.
	binned      bool
	denominator func([]change) float64 // of a ratio, whose numerator is added
}

const ofCost = ", inputs: [{measure_key: cost}]"

var modelMetrics = map[string]modelMetric{
	"m.net": {yaml: "sum, inputs: [{measure_key: net}]", value: func(rows []change) float64 {
		return sum(valuesOf(rows, func(c change) float64 { return c.added - c.deleted }))
	}},
	"m.cost": {yaml: "sum, transform: {multiplier: 2, clamp_max: 500}" + ofCost, value: func(rows []change) float64 { return min(500, 2*sum(costs(rows))) }},
	"m.rows": {yaml: "count", value: func(rows []change) float64 { return nullIfNone(len(rows), float64(len(rows))) }},
	"m.commits": {yaml: "distinct_count, inputs: [{measure_key: commits}]", value: func(rows []change) float64 {
		return nullIfNone(len(rows), distinct(rows, func(c change) string { return c.sha }))
	}},
	"m.mean":   {yaml: "mean" + ofCost, binned: true, value: func(rows []change) float64 { return sum(costs(rows)) / float64(len(costs(rows))) }},
	"m.min":    {yaml: "min" + ofCost, binned: true, value: func(rows []change) float64 { return elementAt(costs(rows), 0) }},
	"m.max":    {yaml: "max" + ofCost, binned: true, value: func(rows []change) float64 { return elementAt(costs(rows), 1) }},
	"m.median": {yaml: "median" + ofCost, binned: true, value: func(rows []change) float64 { return elementAt(costs(rows), 0.5) }},
	"m.p75":    {yaml: "!percentile {q: 0.75}" + ofCost, binned: true, value: func(rows []change) float64 { return elementAt(costs(rows), 0.75) }},
	"m.p25":    {yaml: "!quantile {level: 0.25}" + ofCost, binned: true, value: func(rows []change) float64 { return elementAt(costs(rows), 0.25) }},
	"m.spread": {yaml: "stddev" + ofCost, binned: true, value: func(rows []change) float64 {
		count := float64(len(costs(rows)))
		mean := sum(costs(rows)) / count
		return math.Sqrt(ratio(sum(valuesOf(rows, func(c change) float64 { return (c.cost - mean) * (c.cost - mean) })), count-1))
	}},
	"m.per_cost": {
		yaml:        "!ratio {scale: 100}, inputs: [{input_role: numerator, measure_key: added}, {input_role: denominator, measure_key: cost}]",
		value:       func(rows []change) float64 { return 100 * ratio(added(rows), sum(costs(rows))) },
		denominator: func(rows []change) float64 { return sum(costs(rows)) },
	},
	"m.per_commit": {
		yaml: "!ratio {scale: 1, denominator_aggregation: distinct_count}, " +
			"inputs: [{input_role: numerator, measure_key: added}, {input_role: denominator, measure_key: commits}]",
		value:       func(rows []change) float64 { return ratio(added(rows), commitsOf(rows)) },
		denominator: commitsOf,
	},
	// withRises has put each row's rise in place of its added.
	"m.rise": {yaml: "!increase {lookback: 10d}, inputs: [{measure_key: added}]", value: added},
}

// withRises reads added as a counter that is sampled since some time.
func withRises(rows []change, since time.Time) (rises []change) {
	for _, series := range groupBy(rows, func(c change) string { return c.author + "\x00" + c.repo + "\x00" + c.language }) {
		series = slices.DeleteFunc(series, func(c change) bool { return c.at.Before(since) })
		slices.SortFunc(series, func(a, b change) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.added, b.added)) })
		for i, row := range series {
			if i == 0 {
				row.added = 0
			} else if previous := series[i-1].added; row.added >= previous {
				row.added -= previous
			}
			rises = append(rises, row)
		}
	}
	return rises
}

// question is one view of one metric.
type question struct {
	org, metric, view, bucket string
	ids                       []string // nil for everyone
	first, last               time.Time
	languages                 []string // to filter by
	dimensions                []string
	limit                     int
}

// numbers is a view's, each by a path of its entity, its group, its bucket and its name. Nulls are NaN.
type numbers map[string]float64

func (n numbers) set(value float64, path ...string) { n[strings.Join(path, "|")] = value }

// model is the wide table, and who is in which team.
type model struct {
	rows  []change
	teams map[string]string
}

func (m model) rowsOf(q question) []change {
	rows := slices.DeleteFunc(slices.Clone(m.rows), func(c change) bool { return c.org != q.org })
	if q.metric == "m.rise" {
		rows = withRises(rows, q.first.AddDate(0, 0, -10))
	}
	return slices.DeleteFunc(rows, func(c change) bool {
		outside := c.at.Before(q.first) || !c.at.Before(q.last.AddDate(0, 0, 1))
		return outside || q.languages != nil && !slices.Contains(q.languages, c.language)
	})
}

func (m model) answer(q question) numbers {
	n := numbers{}
	all := m.rowsOf(q)
	rows := slices.DeleteFunc(slices.Clone(all), func(c change) bool { return q.ids != nil && !slices.Contains(q.ids, c.author) })
	value, byAuthor := modelMetrics[q.metric].value, groupBy(rows, author)
	group, ranks := q.grouping(rows)
	switch {
	case q.view == "peer":
		m.peers(n, q, groupBy(all, author))
	case q.view == "top":
		for _, id := range best(byAuthor, value, 3) {
			n.set(value(byAuthor[id]), id, "", "value")
		}
	case q.view == "rollup" || q.view == "histogram" && q.dimensions != nil:
		q.groups(n, "", rows, group, ranks)
	default:
		for _, id := range q.ids {
			q.groups(n, id, byAuthor[id], group, ranks)
		}
	}
	return n
}

// best returns the keys of so many groups that have the highest values.
func best(groups map[string][]change, value func([]change) float64, count int) []string {
	score := func(key string) float64 { return math.Round(value(groups[key]) * 1e6) }
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(groups)), func(key string) bool { return math.IsNaN(score(key)) })
	slices.SortStableFunc(keys, func(a, b string) int { return cmp.Compare(score(b), score(a)) })
	return keys[:min(count, len(keys))]
}

// grouping returns the group of a row, which is empty in the remainder, and the groups that have a rank.
func (q question) grouping(rows []change) (func(change) string, []string) {
	group := func(c change) string {
		var values []string
		for _, dimension := range q.dimensions {
			values = append(values, map[string]string{"repo": c.repo, "language": c.language}[dimension])
		}
		return strings.Join(values, "\x00")
	}
	if q.limit == 0 {
		return group, nil
	}
	ranks := best(groupBy(rows, group), modelMetrics[q.metric].value, q.limit)
	return func(c change) string { return map[bool]string{true: group(c)}[slices.Contains(ranks, group(c))] }, ranks
}

func (q question) groups(n numbers, id string, rows []change, group func(change) string, ranks []string) {
	m, groups := modelMetrics[q.metric], groupBy(rows, group)
	if q.dimensions == nil {
		groups[""] = rows
	}
	for name, rows := range groups {
		if rank := slices.Index(ranks, name); rank >= 0 {
			n.set(float64(rank+1), id, name, "rank")
		}
		switch q.view {
		case "histogram":
			bins(n, id+"|"+name, costs(rows))
		case "timeseries":
			n.set(m.value(rows), id, name, "total")
			q.points(n, id+"|"+name, rows)
		case "rollup":
			n.set(distinct(rows, author), id, name, "contributing_entity_count")
			fallthrough
		default:
			n.set(m.value(rows), id, name, "value")
		}
	}
}

func (q question) points(n numbers, path string, rows []change) {
	bucket := func(c change) string {
		back := map[string]int{"week": (int(c.at.Weekday()) + 6) % 7, "month": c.at.Day() - 1}[q.bucket]
		return c.at.AddDate(0, 0, -back).Format(time.DateOnly)
	}
	m, buckets := modelMetrics[q.metric], groupBy(rows, bucket)
	for day := q.first; !day.After(q.last); day = day.AddDate(0, 0, 1) {
		start := bucket(change{at: day})
		n.set(m.value(buckets[start]), path, start, "value")
		if m.denominator != nil {
			n.set(added(buckets[start]), path, start, "numerator")
			n.set(m.denominator(buckets[start]), path, start, "denominator")
		}
	}
}

func bins(n numbers, path string, sorted []float64) {
	low, high := elementAt(sorted, 0), elementAt(sorted, 1)
	count := map[bool]int{true: 1, false: 10}[low == high]
	for i := 0; i < count && len(sorted) > 0; i++ {
		inBin := func(x float64) bool { return count == 1 || min(9, int((x-low)*10/(high-low))) == i }
		n.set(low+float64(i)*(high-low)/10, path, fmt.Sprint(i), "lo")
		n.set(low+float64(i+1)*(high-low)/10, path, fmt.Sprint(i), "hi")
		n.set(float64(len(slices.DeleteFunc(slices.Clone(sorted), func(x float64) bool { return !inBin(x) }))), path, fmt.Sprint(i), "count")
	}
}

func (m model) peers(n numbers, q question, byAuthor map[string][]change) {
	value := modelMetrics[q.metric].value
	for _, id := range q.ids {
		team, listed := m.teams[id]
		if !listed {
			continue
		}
		var pool []float64
		for peer, rows := range byAuthor {
			if m.teams[peer] == team && !math.IsNaN(value(rows)) {
				pool = append(pool, value(rows))
			}
		}
		slices.Sort(pool)
		n.set(value(byAuthor[id]), id, "", "target_value")
		n.set(float64(len(pool)), id, "", "n")
		if len(pool) < 5 {
			pool = nil
		}
		for name, level := range map[string]float64{"min": 0, "p25": 0.25, "median": 0.5, "p75": 0.75, "max": 1} {
			n.set(elementAt(pool, level), id, "", name)
		}
	}
}
