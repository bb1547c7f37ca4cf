package table

// peerWriter writes the rows of a peer view. It works out each pool's statistics once.
type peerWriter struct {
	readout    Readout
	statistics map[int][]byte // the end of a row, by pool
}

// appendRow writes nothing for an entity that the cohort table does not list.
func (w *peerWriter) appendRow(b []byte, id string) []byte {
	pool, listed := w.readout.poolOf(id)
	if !listed {
		return b
	}
	target := Null
	if pool != noCohort {
		target = w.readout.value(id)
	}
	statistics, known := w.statistics[pool]
	if !known {
		statistics = statisticsJSON(w.readout.sortedPool(pool), w.readout.View.Quantiles)
		w.statistics[pool] = statistics
	}
	b = openRow(b, id)
	b = appendMember(b, "target_value", target)
	return append(b, statistics...)
}

// statisticsJSON returns the end of a peer row, with any further quantiles that the view asks for.
func statisticsJSON(pool sortedPool, levels []float64) []byte {
	b := make([]byte, 0, 128)
	b = appendMember(b, "p25", pool.quantile(0.25))
	b = appendMember(b, "median", pool.quantile(0.5))
	b = appendMember(b, "p75", pool.quantile(0.75))
	b = appendMember(b, "min", pool.quantile(0))
	b = appendMember(b, "max", pool.quantile(1))
	b = appendMember(b, "n", pool.peers())
	if levels != nil {
		b = append(b, `,"quantiles":[`...)
		for _, level := range levels {
			b = startItem(b)
			b = append(b, `{"level":`...)
			b = appendNumber(b, level)
			b = appendMember(b, "value", pool.quantile(level))
			b = append(b, '}')
		}
		b = append(b, ']')
	}
	return append(b, '}')
}
