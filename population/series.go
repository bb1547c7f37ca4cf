package population

import (
	"slices"

	"github.com/metricache/metricache/metric"
)

// series reads out a timeseries or a breakdown.
func (r Readout) series() ([]byte, error) {
	w := seriesWriter{view: r.View}
	var b []byte
	if r.View.Kind == metric.TimeseriesView {
		b = append(appendString([]byte(`{"view":"timeseries","bucket":`), string(r.View.Bucket)), `,"series":[`...)
		for i := range r.View.Period.CountBuckets(r.View.Bucket) {
			w.points = append(w.points, `{"bucket_start":"`+r.View.Bucket.Format(r.View.Period.BucketStart(r.View.Bucket, i))+`","value":`)
		}
	} else {
		b = append(append([]byte(`{"view":"breakdown","dimensions":`), metric.Marshal(r.View.Dimensions)...), `,"values":[`...)
	}
	rows := 0
	for _, id := range slices.Sorted(slices.Values(r.IDs)) {
		payload, _ := r.Basis[0].entity(id)
		// Without dimensions, an entity that has no rows still has a series, of nulls.
		for first := len(r.View.Dimensions) == 0; first || len(payload) > 0; first = false {
			if rows += len(w.points) + 1; rows > metric.MaxRows {
				return nil, metric.TooLarge
			}
			b = w.append(comma(b), id, &payload)
		}
	}
	return append(b, "]}"...), nil
}

type seriesWriter struct {
	view   *metric.View
	points []string // the JSON before each point's value
	group  [][]byte
}

// append writes the next series of a payload.
func (w *seriesWriter) append(b []byte, id string, payload *cursor) []byte {
	dimensions, rank := w.view.Dimensions, 0
	if w.view.Limit != nil {
		if rank = payload.uint(); rank == 0 {
			dimensions = nil
		}
	}
	w.group = w.group[:0]
	for range 2 * len(dimensions) {
		w.group = append(w.group, payload.text())
	}
	b = append(openRow(b, id), `,"dimensions":[`...)
	for i, dimension := range dimensions {
		b = appendString(append(comma(b), `{"key":`...), dimension)
		b = appendString(append(b, `,"value":`...), w.group[i])
		b = append(appendString(append(b, `,"label":`...), w.group[len(dimensions)+i]), '}')
	}
	b = append(b, ']')
	if w.view.Kind == metric.BreakdownView {
		return append(appendMember(b, "value", payload.float()), '}')
	}
	b = appendMember(b, "total", payload.float())
	if rank > 0 {
		b = appendMember(b, "rank", float64(rank))
	} else if w.view.Limit != nil {
		b = append(b, `,"remainder":true,"label":"Other"`...)
	}
	b = append(b, `,"points":[`...)
	for _, point := range w.points {
		b = append(appendNumber(append(comma(b), point...), payload.float()), '}')
	}
	return append(b, "]}"...)
}
