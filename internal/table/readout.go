package table

import (
	"math"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/metricache/metricache/internal/metric"
)

// Readout is a view to read for some entities out of the tables of its basis.
type Readout struct {
	View  *metric.View
	IDs   []string
	Basis []Table
	// Pools remembers the sorted values of large peer pools between readouts of
	// the same basis. It returns what build gave for that pool. It may be nil.
	Pools func(pool int, build func() []byte) []byte
}

// JSON returns a row for each id if the view is per entity, nil for an entity
// that has none, and otherwise the whole view. Its error is a *metric.Violation.
func (r Readout) JSON() ([][]byte, error) {
	switch r.View.Kind {
	case metric.PeriodView:
		return r.eachEntity(r.appendPeriod), nil
	case metric.PeerView:
		return r.eachEntity(r.peerAppender()), nil
	case metric.TopView:
		return [][]byte{r.top()}, nil
	case metric.HistogramView:
		return [][]byte{r.histograms()}, nil
	default:
		body, err := r.series()
		return [][]byte{body}, err
	}
}

func (r Readout) eachEntity(appendRow func(b []byte, id string) []byte) [][]byte {
	rows := make([][]byte, len(r.IDs))
	var all []byte
	for i, id := range r.IDs {
		start := len(all)
		if all = appendRow(all, id); len(all) > start {
			rows[i] = all[start:len(all):len(all)]
		}
		if i == 0 {
			all = slices.Grow(all, (len(all)+16)*(len(r.IDs)-1))
		}
	}
	return rows
}

func (r Readout) value(id string) float64 {
	payload, _ := r.Basis[0].entity(id)
	return payload.float()
}

func (r Readout) appendPeriod(b []byte, id string) []byte {
	return append(appendMember(openRow(b, id), "value", r.value(id)), '}')
}

func (r Readout) histograms() []byte {
	b := []byte(`{"view":"histogram","values":[`)
	for _, id := range r.IDs {
		b = append(openRow(comma(b), id), `,"bins":[`...)
		payload, _ := r.Basis[0].entity(id)
		lo, hi := payload.float(), payload.float()
		bins := metric.HistogramBins
		if isNull(lo) {
			bins = 0
		} else if lo == hi {
			bins = 1
		}
		edge := func(i int) float64 {
			if i == bins {
				return hi
			}
			// The conversion keeps the product from being fused with the sum, which would round differently.
			return lo + float64(float64(i)*((hi-lo)/metric.HistogramBins))
		}
		for i := range bins {
			b = appendNumber(append(comma(b), `{"lo":`...), edge(i))
			b = append(appendMember(appendMember(b, "hi", edge(i+1)), "count", payload.float()), '}')
		}
		b = append(b, "]}"...)
	}
	return append(b, "]}"...)
}

// openRow starts an entity's object. An id is a UUID, so it needs no escaping.
func openRow(b []byte, id string) []byte {
	return append(append(append(b, `{"entity_id":"`...), id...), '"')
}

// comma separates an array's items: it adds one unless the array has just opened.
func comma(b []byte) []byte {
	if b[len(b)-1] == '[' {
		return b
	}
	return append(b, ',')
}

func appendMember(b []byte, name string, x float64) []byte {
	return appendNumber(append(append(append(b, `,"`...), name...), `":`...), x)
}

func appendNumber(b []byte, x float64) []byte {
	switch {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return append(b, "null"...)
	case x == math.Trunc(x) && math.Abs(x) < 1<<53:
		return strconv.AppendInt(b, int64(x), 10)
	default:
		return jsontext.AppendFloat(b, x, 64)
	}
}

// appendString writes U+FFFD for bytes that are not UTF-8, which is all that the error reports.
func appendString[T string | []byte](b []byte, text T) []byte {
	b, _ = jsontext.AppendQuote(b, text)
	return b
}
