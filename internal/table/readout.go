package table

import (
	"slices"

	"github.com/metricache/metricache/internal/metric"
)

// Readout is a view to read for some entities out of the tables of its basis.
type Readout struct {
	View *metric.View
	IDs  []string // nil for everyone, in a top view or a rollup
	// Basis has a table for each view of View.Basis, in the same order.
	Basis []Table
	// Pools remembers the sorted values of large peer pools between readouts of
	// the same basis. It returns what build gave for that pool. It may be nil.
	Pools func(pool int, build func() []byte) []byte
}

// The indexes of Readout.Basis. Only a peer view with a cohort key has cohorts.
const (
	valuesTable  = 0
	cohortsTable = 1
)

// JSON returns a row for each id if the view is per entity, nil for an entity
// that has none, and otherwise the whole view. Its error is a *metric.Violation.
func (r Readout) JSON() ([][]byte, error) {
	if r.View.Pooled() {
		return [][]byte{r.pooled()}, nil
	}
	switch r.View.Kind {
	case metric.PeriodView:
		return eachEntity(r.IDs, r.appendPeriodRow), nil
	case metric.PeerView:
		peers := peerWriter{readout: r, statistics: map[int][]byte{}}
		return eachEntity(r.IDs, peers.appendRow), nil
	case metric.TopView:
		return [][]byte{r.top()}, nil
	case metric.HistogramView:
		return [][]byte{r.histograms()}, nil
	default:
		body, err := r.series()
		return [][]byte{body}, err
	}
}

// eachEntity returns what appendRow writes for each id. The rows share one buffer.
func eachEntity(ids []string, appendRow func(b []byte, id string) []byte) [][]byte {
	const slack = 16 // by how much a row may be longer than the first
	rows := make([][]byte, len(ids))
	var buffer []byte
	for i, id := range ids {
		start := len(buffer)
		buffer = appendRow(buffer, id)
		if len(buffer) > start {
			rows[i] = slices.Clip(buffer[start:])
		}
		if i == 0 {
			buffer = slices.Grow(buffer, (len(buffer)+slack)*(len(ids)-1))
		}
	}
	return rows
}

// value returns an entity's value for the period, or Null.
func (r Readout) value(id string) float64 {
	payload, _ := r.Basis[valuesTable].entity(id)
	return payload.float()
}

func (r Readout) appendPeriodRow(b []byte, id string) []byte {
	b = openRow(b, id)
	b = appendMember(b, "value", r.value(id))
	return append(b, '}')
}
