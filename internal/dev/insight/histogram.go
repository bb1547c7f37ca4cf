package insight

import (
	"context"
	"fmt"
	"slices"
)

const binCount = 10

// histogramValue has either an entity or, if it is pooled, dimensions.
type histogramValue struct {
	Entity     string      `json:"entity_id,omitzero"`
	Dimensions []dimension `json:"dimensions,omitzero"`
	Bins       []bin       `json:"bins"`
}

type bin struct {
	Low   float64 `json:"lo"`
	High  float64 `json:"hi"`
	Count int     `json:"count"`
}

const (
	histogramSQL = `
SELECT entity, groupArray(value) AS amounts
FROM %s
GROUP BY entity`
	pooledHistogramSQL = `
SELECT %s AS group_values, %s AS group_labels, groupArray(value) AS amounts
FROM %s
WHERE value IS NOT NULL
GROUP BY group_values
ORDER BY group_values`
)

func (j *job) histogram(ctx context.Context, v *view) outcome {
	if len(v.Dimensions) > 0 {
		return j.pooledHistogram(ctx, v)
	}
	sql := fmt.Sprintf(histogramSQL, j.requestedRows(v.metric, j.request.Period))
	rows, err := j.query(ctx, "histogram:"+v.metric.Key, sql)
	if err != nil {
		return outcome{err: err}
	}
	found := byEntity(rows)
	var values []histogramValue
	for _, id := range j.entities() {
		values = append(values, histogramValue{Entity: id, Bins: binsOf(found[id].Amounts)})
	}
	return valuesOutcome(v, values)
}

func (j *job) pooledHistogram(ctx context.Context, v *view) outcome {
	sql := fmt.Sprintf(pooledHistogramSQL, v.groupValues(), v.latestLabels(), j.requestedRows(v.metric, j.request.Period))
	rows, err := j.query(ctx, "pooled-histogram:"+v.metric.Key, sql)
	if err != nil {
		return outcome{err: err}
	}
	var values []histogramValue
	for _, r := range rows {
		values = append(values, histogramValue{Dimensions: v.groupOf(r).Dimensions, Bins: binsOf(r.Amounts)})
	}
	return valuesOutcome(v, values)
}

// binsOf counts amounts in equal bins from the least to the greatest.
func binsOf(amounts []float64) []bin {
	if len(amounts) == 0 {
		return nil
	}
	low := slices.Min(amounts)
	high := slices.Max(amounts)
	if low == high {
		return []bin{{Low: low, High: high, Count: len(amounts)}}
	}
	width := (high - low) / binCount
	bins := make([]bin, binCount)
	for i := range bins {
		bins[i].Low = low + float64(i)*width
		bins[i].High = low + float64(i+1)*width
	}
	bins[binCount-1].High = high
	for _, amount := range amounts {
		index := int((amount - low) * binCount / (high - low))
		bins[min(index, binCount-1)].Count++
	}
	return bins
}
