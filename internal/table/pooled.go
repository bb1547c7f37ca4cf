package table

import "github.com/metricache/metricache/internal/metric"

// pooledID is the one entity of a table whose rows are about all requested entities together.
const pooledID = ""

// pooled reads out a rollup, or a histogram by dimensions.
func (r Readout) pooled() []byte {
	w := seriesWriter{view: r.View}
	b := append([]byte(`{"view":"`), r.View.Kind...)
	b = append(b, `","dimensions":`...)
	b = append(b, metric.Marshal(r.View.Dimensions)...)
	b = append(b, `,"values":[`...)
	payload, _ := r.Basis[valuesTable].entity(pooledID)
	if len(payload) == 0 && len(r.View.Dimensions) == 0 { // a total has its row even if nobody has any
		b = append(b, `{"dimensions":[],"value":null,"contributing_entity_count":0}`...)
	}
	for len(payload) > 0 {
		b = append(startItem(b), '{')
		var rank seriesRank
		b, rank = w.appendGroup(b, &payload)
		if r.View.Kind == metric.HistogramView {
			b = append(b, `,"bins":[`...)
			b = appendBins(b, payload.take(floatBytes*width(r.View)))
			b = append(b, ']')
		} else {
			b = appendMember(b, "value", payload.float())
			b = appendMember(b, "contributing_entity_count", payload.float())
			b = rank.appendTo(b)
		}
		b = append(b, '}')
	}
	return append(b, "]}"...)
}
