package insight

import (
	"context"
	"fmt"
	"slices"

	"github.com/metricache/metricache/internal/metric"
)

type seriesView struct {
	Kind   string   `json:"view"`
	Bucket string   `json:"bucket"`
	Series []series `json:"series"`
}

type series struct {
	Entity string   `json:"entity_id"`
	Group  group    `json:",embed"`
	Total  *float64 `json:"total"`
	Points []point  `json:"points"`
}

type point struct {
	Start       string   `json:"bucket_start"`
	Value       *float64 `json:"value"`
	Numerator   *float64 `json:"numerator,omitzero"`
	Denominator *float64 `json:"denominator,omitzero"`
}

var bucketSQL = map[string]string{
	"day":   "metric_date",
	"week":  "toMonday(metric_date)",
	"month": "toStartOfMonth(metric_date)",
}

// Each observation counts twice: in its bucket, and in the bucket without a name, which is the total and sorts first.
const timeseriesSQL = `
SELECT entity, %s, arrayJoin(['', toString(%s)]) AS bucket, %s
FROM %s
WHERE %s
GROUP BY ALL
ORDER BY entity, %s, bucket`

func (j *job) timeseries(ctx context.Context, v *view) outcome {
	groups, err := j.groupingOf(ctx, v, v.groupLabels())
	if err != nil {
		return outcome{err: err}
	}
	from := j.requestedRows(v.metric, j.request.Period)
	sql := fmt.Sprintf(timeseriesSQL,
		groups.columns, bucketSQL[v.Bucket], j.pointColumns(v.metric), from, groups.keep, groups.order)
	rows, err := j.query(ctx, "timeseries:"+v.metric.Key, sql)
	if err != nil {
		return outcome{err: err}
	}
	starts := bucketStarts(j.request.Period, v.Bucket)
	var all []series
	for _, r := range rows {
		if r.Bucket == "" {
			all = append(all, series{Entity: r.Entity, Group: groups.groupOf(r), Total: r.Result, Points: emptyPoints(starts)})
			continue
		}
		points := all[len(all)-1].Points
		points[slices.Index(starts, r.Bucket)] = point{r.Bucket, r.Result, r.Numerator, r.Denominator}
	}
	if len(v.Dimensions) == 0 {
		all = oneSeriesEach(j.entities(), all, starts)
	}
	body := metric.Marshal(seriesView{Kind: v.Kind, Bucket: v.Bucket, Series: all})
	return outcome{body: body, rows: len(all) * (len(starts) + 1)}
}

func (j *job) pointColumns(m *askedMetric) string {
	period := j.request.Period
	columns := j.aggregate(m, period) + " AS result"
	if m.definition.computation != ratio {
		return columns
	}
	return fmt.Sprintf("%s, sum(%s) AS numerator, sum(%s) AS denominator",
		columns, j.input(m, 0, "value", period), j.input(m, 1, "value", period))
}

func emptyPoints(starts []string) []point {
	points := make([]point, len(starts))
	for i, start := range starts {
		points[i].Start = start
	}
	return points
}

// oneSeriesEach adds an empty series for each entity that has none. found is sorted by entity, and so is the result.
func oneSeriesEach(ids []string, found []series, starts []string) []series {
	var all []series
	for _, id := range slices.Sorted(slices.Values(ids)) {
		if len(found) > 0 && found[0].Entity == id {
			all = append(all, found[0])
			found = found[1:]
		} else {
			all = append(all, series{Entity: id, Points: emptyPoints(starts)})
		}
	}
	return all
}
