package table

import "github.com/metricache/metricache/internal/metric"

// histograms reads out a histogram for each requested entity.
func (r Readout) histograms() []byte {
	b := []byte(`{"view":"histogram","values":[`)
	for _, id := range r.IDs {
		payload, _ := r.Basis[valuesTable].entity(id)
		b = startItem(b)
		b = openRow(b, id)
		b = append(b, `,"bins":[`...)
		b = appendBins(b, payload)
		b = append(b, "]}"...)
	}
	return append(b, "]}"...)
}

// appendBins writes the bins of a payload, which holds the lowest value, the highest, and each bin's count.
func appendBins(b []byte, payload cursor) []byte {
	lowest := payload.float()
	highest := payload.float()
	if isNull(lowest) {
		return b
	}
	bins := metric.HistogramBins
	if lowest == highest {
		bins = 1
	}
	binWidth := (highest - lowest) / metric.HistogramBins
	edge := func(i int) float64 {
		if i == bins {
			return highest
		}
		// The conversion keeps the product from being fused with the sum, which would round differently.
		return lowest + float64(float64(i)*binWidth)
	}
	for i := range bins {
		b = startItem(b)
		b = append(b, `{"lo":`...)
		b = appendNumber(b, edge(i))
		b = appendMember(b, "hi", edge(i+1))
		b = appendMember(b, "count", payload.float())
		b = append(b, '}')
	}
	return b
}
