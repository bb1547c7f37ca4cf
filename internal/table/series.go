package table

import "github.com/metricache/metricache/internal/metric"

// series reads out a timeseries or a breakdown, or one page of it.
func (r Readout) series() ([]byte, error) {
	page := r.View.Page
	w := newSeriesWriter(r.View)
	b := w.opening()
	entities := 0
	for _, id := range r.View.Candidates(r.IDs) {
		payload, _ := r.Basis[valuesTable].entity(id)
		rowsBefore := w.rows
		lengthBefore := len(b)
		b = w.appendEntity(b, id, payload)
		if w.isOverLimit() {
			if page == nil || rowsBefore == 0 {
				return nil, metric.TooLarge
			}
			// A page holds whole entities, so this one starts the next page.
			b = b[:lengthBefore]
			break
		}
		entities++
	}
	b = append(b, "]}"...)
	if page == nil {
		return b, nil
	}
	next := (int(page.Cursor.Offset) + entities) % len(r.IDs) // 0 after the last page
	return appendNextOffset(b, next), nil
}

// seriesWriter writes series as JSON and counts their rows.
type seriesWriter struct {
	view          *metric.View
	pointOpenings []string // the JSON before each point's value
	rows, maxRows int
	group         [][]byte // reused for each series
}

func newSeriesWriter(view *metric.View) seriesWriter {
	w := seriesWriter{view: view, maxRows: metric.MaxRows}
	if view.Page != nil {
		w.maxRows = view.Page.Size
	}
	if view.Kind == metric.TimeseriesView {
		w.pointOpenings = make([]string, view.Period.CountBuckets(view.Bucket))
		for i := range w.pointOpenings {
			start := view.Period.BucketStart(view.Bucket, i)
			w.pointOpenings[i] = `{"bucket_start":"` + view.Bucket.Format(start) + `","value":`
		}
	}
	return w
}

func (w *seriesWriter) isOverLimit() bool { return w.rows > w.maxRows }

// opening returns the view's JSON up to its first series.
func (w *seriesWriter) opening() []byte {
	if w.view.Kind == metric.TimeseriesView {
		b := []byte(`{"view":"timeseries","bucket":`)
		b = appendString(b, string(w.view.Bucket))
		return append(b, `,"series":[`...)
	}
	b := []byte(`{"view":"breakdown","dimensions":`)
	b = append(b, metric.Marshal(w.view.Dimensions)...)
	return append(b, `,"values":[`...)
}

// appendEntity writes an entity's series. It stops once they are over the limit.
func (w *seriesWriter) appendEntity(b []byte, id string, payload cursor) []byte {
	// Without dimensions, an entity that has no rows still has a series, of nulls.
	if len(payload) == 0 && len(w.view.Dimensions) == 0 {
		return w.appendSeries(b, id, &payload)
	}
	for len(payload) > 0 && !w.isOverLimit() {
		b = w.appendSeries(b, id, &payload)
	}
	return b
}

// appendSeries writes the next series of a payload.
func (w *seriesWriter) appendSeries(b []byte, id string, payload *cursor) []byte {
	w.rows += 1 + len(w.pointOpenings)

	b = append(openRow(startItem(b), id), ',')
	b, rank := w.appendGroup(b, payload)
	if w.view.Kind == metric.BreakdownView {
		b = appendMember(b, "value", payload.float())
		return append(b, '}')
	}
	b = appendMember(b, "total", payload.float())
	if w.view.WithParts { // as in Insight, only points show theirs
		payload.take(2 * floatBytes)
	}
	b = rank.appendTo(b)
	b = append(b, `,"points":[`...)
	b = w.appendPoints(b, payload)
	return append(b, "]}"...)
}

// seriesRank is a series' place under a group limit, or one of these.
type seriesRank int

const unranked seriesRank = -1

func (r seriesRank) appendTo(b []byte) []byte {
	switch r {
	case unranked:
		return b
	case remainderRank:
		return append(b, `,"remainder":true,"label":"Other"`...)
	default:
		return appendMember(b, "rank", float64(r))
	}
}

// appendGroup writes the member "dimensions" from the head of the next series, and returns its rank.
func (w *seriesWriter) appendGroup(b []byte, payload *cursor) ([]byte, seriesRank) {
	rank := unranked
	if w.view.Limit != nil {
		rank = seriesRank(payload.uint())
	}
	b = append(b, `"dimensions":[`...)
	if rank != remainderRank {
		b = w.appendDimensions(b, payload)
	}
	return append(b, ']'), rank
}

func (w *seriesWriter) appendDimensions(b []byte, payload *cursor) []byte {
	count := len(w.view.Dimensions)
	w.group = w.group[:0]
	for range 2 * count {
		w.group = append(w.group, payload.text())
	}
	values := w.group[:count]
	labels := w.group[count:]
	for i, dimension := range w.view.Dimensions {
		b = startItem(b)
		b = append(b, `{"key":`...)
		b = appendString(b, dimension)
		b = append(b, `,"value":`...)
		b = appendString(b, values[i])
		b = append(b, `,"label":`...)
		b = appendString(b, labels[i])
		b = append(b, '}')
	}
	return b
}

func (w *seriesWriter) appendPoints(b []byte, payload *cursor) []byte {
	for _, opening := range w.pointOpenings {
		b = startItem(b)
		b = append(b, opening...)
		b = appendNumber(b, payload.float())
		if w.view.WithParts {
			b = appendMember(b, "numerator", payload.float())
			b = appendMember(b, "denominator", payload.float())
		}
		b = append(b, '}')
	}
	return b
}
