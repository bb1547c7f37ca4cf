package insight

import (
	"context"
	"fmt"
)

type rollupValue struct {
	Group    group    `json:",embed"`
	Value    *float64 `json:"value"`
	Entities int      `json:"contributing_entity_count"`
}

const rollupSQL = `
SELECT %s, %s AS result, uniqExact(entity) AS entities
FROM %s
WHERE %s
GROUP BY ALL
ORDER BY %s`

// rollup pools the observations of all the requested entities.
func (j *job) rollup(ctx context.Context, v *view) outcome {
	groups, err := j.groupingOf(ctx, v, v.latestLabels())
	if err != nil {
		return outcome{err: err}
	}
	period := j.request.Period
	sql := fmt.Sprintf(rollupSQL,
		groups.columns, j.aggregate(v.metric, period), j.requestedRows(v.metric, period), groups.keep, groups.order)
	rows, err := j.query(ctx, "rollup:"+v.metric.Key, sql)
	if err != nil {
		return outcome{err: err}
	}
	var values []rollupValue
	for _, r := range rows {
		values = append(values, rollupValue{Group: groups.groupOf(r), Value: r.Result, Entities: r.Entities})
	}
	return valuesOutcome(v, values)
}
