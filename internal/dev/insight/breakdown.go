package insight

import (
	"context"
	"fmt"
)

type breakdownValue struct {
	Entity string   `json:"entity_id"`
	Group  group    `json:",embed"`
	Value  *float64 `json:"value"`
	// These two are there only if the request has compare_to.
	Present   *bool          `json:"present,omitzero"`
	CompareTo *comparedValue `json:"compare_to,omitzero"`
}

type comparedValue struct {
	Value   *float64 `json:"value"`
	Present bool     `json:"present"`
}

const breakdownSQL = `
SELECT entity, %s AS group_values, %s AS group_labels, %s AS results, %s AS counts
FROM %s
GROUP BY entity, group_values, group_labels
ORDER BY entity, group_values, group_labels`

func (j *job) breakdown(ctx context.Context, v *view) outcome {
	windows := j.request.windows()
	var results, counts []string
	for _, window := range windows {
		results = append(results, j.aggregate(v.metric, window))
		counts = append(counts, "countIf"+inWindows(window))
	}
	from := j.requestedRows(v.metric, windows...)
	sql := fmt.Sprintf(breakdownSQL, v.groupValues(), v.groupLabels(), array(results), array(counts), from)
	rows, err := j.query(ctx, "breakdown:"+v.metric.Key, sql)
	if err != nil {
		return outcome{err: err}
	}
	var values []breakdownValue
	for _, r := range rows {
		value := breakdownValue{Entity: r.Entity, Group: v.groupOf(r), Value: r.Results[0]}
		if j.request.CompareTo != nil {
			value.Present = new(r.Counts[0] > 0)
			value.CompareTo = &comparedValue{Value: r.Results[1], Present: r.Counts[1] > 0}
		}
		values = append(values, value)
	}
	return valuesOutcome(v, values)
}
