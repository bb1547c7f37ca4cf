package fragment

import (
	"context"
	"slices"
	"time"

	"github.com/metricache/metricache/internal/flow"
)

// choose returns what to compute for each unfinished piece: the populations that the request needs anyway, or its own slots.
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
	var earned []Population
	chosen := s.missing(func(p *piece) []*slot {
		if len(p.populations) == 0 || p.Builder == InBackground {
			return s.ownSlots(p)
		}
		population := p.populations[0]
		if p.onlyPopulations() || slices.Contains(neededAnyway, population) || e.requests.Has(population.key) {
			return p.populations
		}
		if e.hasEarned(s, p) {
			earned = append(earned, Population{Route: population.route, Key: population.key})
		}
		return s.ownSlots(p)
	})
	e.buildAside(earned, s)
	return chosen
}

// hasEarned counts a miss, and reports whether queries for a few entities have by now cost about as much as the piece's population.
func (e *Engine) hasEarned(s *sheet, p *piece) bool {
	population := p.populations[0]
	entities := 0
	for _, own := range s.ownSlots(p) {
		if own.missing() && !e.requests.Has(own.key) {
			entities++
		}
	}
	if entities == 0 || e.builds.Has(population.key) {
		return false
	}
	misses := e.registry.noteMiss(p.part, population.route, population.key, s.plan.entities)
	cost := e.registry.costOf(population.route)
	return misses > price(population, entities, cost) && cost.spent >= cost.build
}

// cost is what computing a view has really taken.
type cost struct {
	// build is the time of the population's last build, and spent that of the misses since.
	build, spent time.Duration
	// entityBytes is the size of one entity's result in the last miss. It grows with the view's points and groups.
	entityBytes int
}

// price is the number of small queries that should cost as much as a population. It grows with the rows that the
// population reads and the size of what it returns. A query for many scattered entities reads most of those rows by itself.
func price(population *slot, entities int, known cost) int {
	const (
		rowsPerQuery  = 1_000_000
		bytesPerQuery = 500
		manyEntities  = 16
		// The larger one entity's result is beyond this, the likelier it is that everyone's is built in vain, for being too large.
		safeBytes = 1500
	)
	risk := known.entityBytes / safeBytes
	size := int(population.rows/rowsPerQuery) + known.entityBytes/bytesPerQuery + risk*risk
	if entities >= manyEntities {
		return 2 + size/manyEntities
	}
	return 4 + size
}

// asideAtOnce is the number of builds that requests may have under way without waiting for them.
const asideAtOnce = 4

// buildAside builds populations off the caller's path. If too many are under way, a later miss asks again.
func (e *Engine) buildAside(populations []Population, s *sheet) {
	if len(populations) == 0 || !e.aside.TryAcquire(1) {
		return
	}
	pin := s.basis.pin
	go func() {
		defer e.aside.Release(1)
		ctx, cancel := e.Limit(context.Background())
		defer cancel()
		_ = flow.Protect(func() error { return e.Build(ctx, populations, pin) }) // the registry notes how it went
	}()
}
