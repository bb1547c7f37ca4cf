package fragment

import (
	"slices"

	"github.com/maypok86/otter/v2"

	"github.com/metricache/metricache/internal/metric"
)

// demand is the queries that a population would have saved so far.
type demand struct {
	queries int
	last    string // the entities of the latest, so that a stampede counts once
}

// alwaysShared reports whether the piece is only ever stored as populations. A
// peer query aggregates everyone anyway, and a top view reads the same values.
func (p *piece) alwaysShared() bool {
	return len(p.basis) > 0 && (p.view.Kind == metric.PeerView || p.view.Kind == metric.TopView)
}

// choose returns what to compute: for each unfinished piece, its populations or its own fragments.
func (r *run) choose() []*slot {
	needed := r.open(func(p *piece) []*slot {
		if p.alwaysShared() {
			return p.basis
		}
		return nil
	})
	return r.open(func(p *piece) []*slot {
		if p.alwaysShared() || len(p.basis) > 0 && (slices.Contains(needed, p.basis[0]) || r.popular(p)) {
			return p.basis
		}
		return r.ownSlots(p)
	})
}

// popular reports whether the piece's population is on its way, or whether
// queries for a few entities have by now cost about as much as building it. That
// price grows with the rows that it reads and the points that it returns. A
// query for many scattered entities reads most of those rows by itself.
func (r *run) popular(p *piece) bool {
	const manyEntities, rowsPerQuery, pointsPerQuery = 16, 1_000_000, 8
	population := p.basis[0]
	if r.flights.has(population.key) {
		return true
	}
	missing := 0
	for _, s := range r.ownSlots(p) {
		if s.missing() && !r.flights.has(s.key) {
			missing++
		}
	}
	price := int(population.rows/rowsPerQuery) + p.view.SeriesRows()/pointsPerQuery
	if missing >= manyEntities {
		price = 2 + price/manyEntities
	} else {
		price += 4
	}
	seen, _ := r.demand.Compute(population.key, func(d demand, _ bool) (demand, otter.ComputeOp) {
		if missing > 0 && d.last != r.Plan.entities {
			d = demand{d.queries + 1, r.Plan.entities}
		}
		return d, otter.WriteOp
	})
	return missing > 0 && seen.queries > price
}
