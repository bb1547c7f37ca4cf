package fragment

import (
	"slices"
)

// choose returns what to compute: for each unfinished piece, its populations or its own slots.
func (e *Engine) choose(s *sheet) []*slot {
	for i := range s.pieces {
		for _, population := range s.pieces[i].populations {
			if population.missing() && e.registry.resting(population) {
				population.givenUp = true
			}
		}
	}
	neededAnyway := s.missing(func(p *piece) []*slot {
		if p.onlyPopulations() {
			return p.populations
		}
		return nil
	})
	return s.missing(func(p *piece) []*slot {
		switch {
		case len(p.populations) == 0 || p.Builder == InBackground:
			return s.ownSlots(p)
		case p.onlyPopulations() || slices.Contains(neededAnyway, p.populations[0]) || e.worthBuilding(s, p):
			return p.populations
		default:
			return s.ownSlots(p)
		}
	})
}

// worthBuilding reports whether another request is building the piece's population, or
// whether queries for a few entities have by now cost about as much as building it.
func (e *Engine) worthBuilding(s *sheet, p *piece) bool {
	population := p.populations[0]
	if e.requests.Has(population.key) {
		return true
	}
	if e.builds.Has(population.key) {
		return false
	}
	entities := 0
	for _, own := range s.ownSlots(p) {
		if own.missing() && !e.requests.Has(own.key) {
			entities++
		}
	}
	if entities == 0 {
		return false
	}
	misses := e.registry.noteMiss(p.part, population.route, population.key, s.plan.entities)
	return misses > price(population, entities)
}

// price is the number of small queries that cost as much as a population. It grows with the rows
// that the population reads and the points that it returns. A query for many scattered entities
// reads most of those rows by itself.
func price(population *slot, entities int) int {
	const (
		rowsPerQuery   = 1_000_000
		pointsPerQuery = 8
		manyEntities   = 16
	)
	size := int(population.rows/rowsPerQuery) + population.route.View.SeriesRows()/pointsPerQuery
	if entities >= manyEntities {
		return 2 + size/manyEntities
	}
	return 4 + size
}
