package insight

import (
	"context"
	"fmt"
)

// group says which part of the observations a series or a row stands for.
type group struct {
	Dimensions []dimension `json:"dimensions"`
	Rank       int         `json:"rank,omitzero"`
	Remainder  bool        `json:"remainder,omitzero"`
	Label      string      `json:"label,omitzero"`
}

type dimension struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	Label string `json:"label"`
}

func (v *view) groupOf(r row) group {
	var g group
	for i, key := range v.Dimensions {
		g.Dimensions = append(g.Dimensions, dimension{Key: key, Value: r.GroupValues[i], Label: r.GroupLabels[i]})
	}
	return g
}

// groupValues is an array of an observation's values of the view's dimensions.
func (v *view) groupValues() string {
	return v.perDimension("ifNull(nullIf(arrayFirst(d -> d.1 = %s, dimensions).2, ''), '__unknown__')")
}

// groupLabels is an array of their labels.
func (v *view) groupLabels() string {
	return v.perDimension("ifNull(arrayFirst(d -> d.1 = %s, dimensions).3, 'Unknown')")
}

// latestLabels aggregates to the labels of a group's last day, and to the greatest on a tie.
func (v *view) latestLabels() string {
	return fmt.Sprintf("argMax(%[1]s, (metric_date, %[1]s))", v.groupLabels())
}

func (v *view) perDimension(template string) string {
	if len(v.Dimensions) == 0 {
		return "emptyArrayString()"
	}
	var expressions []string
	for _, key := range v.Dimensions {
		expressions = append(expressions, fmt.Sprintf(template, quote(key)))
	}
	return array(expressions)
}

// grouping is how a timeseries or a rollup divides its observations.
type grouping struct {
	view    *view
	columns string
	keep    string // a condition
	order   string
	ranked  []row // the best groups, if the view has a limit
}

const rankingSQL = `
SELECT %s AS group_values, %s AS group_labels, %s AS result
FROM %s
GROUP BY group_values
HAVING result IS NOT NULL
ORDER BY result DESC, group_values
LIMIT %d`

// groupingOf ranks the groups first if the view has a limit. Otherwise labels is the expression for their labels.
func (j *job) groupingOf(ctx context.Context, v *view, labels string) (grouping, error) {
	if v.Limit == nil {
		columns := fmt.Sprintf("%s AS group_values, %s AS group_labels", v.groupValues(), labels)
		return grouping{view: v, columns: columns, keep: "true", order: "group_values, group_labels"}, nil
	}
	by := v.Limit.ranking
	period := j.request.Period
	sql := fmt.Sprintf(rankingSQL,
		v.groupValues(), v.latestLabels(), j.aggregate(by, period), j.requestedRows(by, period), v.Limit.Count)
	ranked, err := j.query(ctx, "ranking:"+by.Key, sql)
	if err != nil {
		return grouping{}, err
	}
	var best []string
	for _, r := range ranked {
		best = append(best, quoteList(r.GroupValues))
	}
	// The remainder is the observations whose rank is 0.
	return grouping{
		view:    v,
		columns: fmt.Sprintf("indexOf(CAST(%s, 'Array(Array(String))'), %s) AS group_rank", array(best), v.groupValues()),
		keep:    fmt.Sprintf("group_rank > 0 OR %t", v.Limit.Remainder),
		order:   "group_rank = 0, group_rank",
		ranked:  ranked,
	}, nil
}

// groupOf names the group of a row that has the grouping's columns.
func (g grouping) groupOf(r row) group {
	if g.view.Limit == nil {
		return g.view.groupOf(r)
	}
	if r.Rank == 0 {
		return group{Remainder: true, Label: "Other"}
	}
	ranked := g.view.groupOf(g.ranked[r.Rank-1])
	ranked.Rank = r.Rank
	return ranked
}
