package table

import (
	"encoding/binary"

	"github.com/metricache/metricache/internal/metric"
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
	rows, maxRows, taken := 0, metric.MaxRows, 0
	if r.View.Page != nil {
		maxRows = r.View.Page.Size
	}
	for _, id := range r.View.Candidates(r.IDs) {
		payload, _ := r.Basis[0].entity(id)
		rowsBefore, lengthBefore := rows, len(b)
		// Without dimensions, an entity that has no rows still has a series, of nulls.
		for first := len(r.View.Dimensions) == 0; (first || len(payload) > 0) && rows <= maxRows; first = false {
			rows, b = rows+len(w.points)+1, w.append(comma(b), id, &payload)
		}
		if rows > maxRows && (r.View.Page == nil || rowsBefore == 0) {
			return nil, metric.TooLarge
		}
		if rows > maxRows {
			b = b[:lengthBefore]
			break
		}
		taken++
	}
	if b = append(b, "]}"...); r.View.Page == nil {
		return b, nil
	}
	return binary.LittleEndian.AppendUint16(b, uint16((int(r.View.Page.Cursor.Offset)+taken)%len(r.IDs))), nil
}

// SplitPage takes a paged view's readout apart: its JSON, and the offset of the next page, or 0 after the last.
func SplitPage(readout []byte) (view []byte, next uint16) {
	if len(readout) < 2 {
		return nil, 0
	}
	return readout[:len(readout)-2], binary.LittleEndian.Uint16(readout[len(readout)-2:])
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
