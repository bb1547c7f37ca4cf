package fragment

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/metricache/metricache/internal/table"
)

// sheet is what one asking has gathered so far: a piece for each part of its plan.
type sheet struct {
	plan   *Plan
	basis  basis
	pieces []piece
	// bypass is why nothing on the sheet has a key, if nothing has.
	bypass Bypass

	finder table.Finder

	// private says that some result is for this caller alone.
	private bool
	// unconfirmed says that all results are fresh, and may be newer than the pin.
	unconfirmed bool
}

// piece is a part while its result is gathered. It is done when it has all of its
// populations, all of its own slots, or a substitute.
type piece struct {
	*part
	version     version
	populations []*slot
	// populationsFound says that they were all there. They are dropped if they cannot answer the piece.
	populationsFound bool
	own              []*slot // nil until they are needed
	substitute       Fragment
	envelope         *Envelope // set once the sheet's envelopes are opened
}

// scope says whom a slot's fragment is about.
type scope int

const (
	oneEntity scope = iota
	allRequested
	everyone
)

// slot is the place of one fragment.
type slot struct {
	route *Route
	scope scope
	id    string // if the scope is oneEntity
	key   string // empty if it cannot be cached
	rows  uint64 // that building it would read, if it is a population
	// margin is how much life a stored fragment must have left to fill it.
	margin time.Duration

	fragment Fragment
	computed bool // while this asking waited, for it or for another
	givenUp  bool // it is a population that this asking does without
}

func (s *slot) missing() bool { return s.fragment == nil }

func filled(slots []*slot) bool {
	return len(slots) > 0 && !slices.ContainsFunc(slots, (*slot).missing)
}

// newSheet returns an empty sheet. It keys the pieces unless bypass gives a reason not to.
func newSheet(plan *Plan, basis basis, bypass Bypass) *sheet {
	s := &sheet{plan: plan, basis: basis, bypass: bypass, pieces: make([]piece, len(plan.parts))}
	populations := map[string]*slot{} // several views can be read out of one
	for i := range s.pieces {
		p := &s.pieces[i]
		p.part = &plan.parts[i]
		if bypass != NoBypass {
			continue
		}
		p.version = versionOf(&p.Route, basis)
		for j := range p.Populations {
			route := &p.Populations[j]
			v := versionOf(route, basis)
			// If only the cohorts have no epoch, the values are still worth keeping.
			if j == 0 && !v.cacheable() {
				break
			}
			key := v.populationKey()
			name := cmp.Or(key, string(route.Probe[:]))
			if populations[name] == nil {
				populations[name] = &slot{route: route, scope: everyone, key: key, rows: v.rows}
			}
			p.populations = append(p.populations, populations[name])
		}
	}
	return s
}

func (p *piece) done() bool { return p.substitute != nil || filled(p.own) || filled(p.populations) }

// readOut reports whether a piece that is done comes from its populations.
func (p *piece) readOut() bool { return p.substitute == nil && !filled(p.own) }

// onlyPopulations reports whether the piece is computed as populations, whoever is asked for.
func (p *piece) onlyPopulations() bool { return p.Builder == FirstRequest && len(p.populations) > 0 }

// fragments returns those that a piece that is done is made of.
func (p *piece) fragments() []Fragment {
	if p.substitute != nil {
		return []Fragment{p.substitute}
	}
	slots := p.own
	if p.readOut() {
		slots = p.populations
	}
	fragments := make([]Fragment, 0, len(slots))
	for _, s := range slots {
		if !s.missing() {
			fragments = append(fragments, s.fragment)
		}
	}
	return fragments
}

// ownSlots returns the piece's own slots. It keys them on first use, which a readout is spared.
func (s *sheet) ownSlots(p *piece) []*slot {
	if p.own != nil {
		return p.own
	}
	if !p.View.PerEntity() {
		name := s.plan.entities
		if page := p.View.Page; page != nil {
			name = fmt.Sprintf("%d+%d:%s", page.Cursor.Offset, page.Size, name)
		}
		p.own = []*slot{{route: &p.Route, scope: allRequested, key: p.version.key(name)}}
		return p.own
	}
	ids := s.plan.request.IDs
	slots := make([]slot, len(ids))
	p.own = make([]*slot, len(ids))
	for i, id := range ids {
		slots[i] = slot{route: &p.Route, scope: oneEntity, id: id, key: p.version.entityKey(id)}
		p.own[i] = &slots[i]
	}
	return p.own
}

// missing returns the empty slots among those that pick gives for unfinished pieces: each once, populations first.
func (s *sheet) missing(pick func(*piece) []*slot) []*slot {
	var populations, others []*slot
	for i := range s.pieces {
		p := &s.pieces[i]
		s.dropUselessPopulations(p)
		if p.done() {
			continue
		}
		for _, slot := range pick(p) {
			switch {
			case !slot.missing():
			case slot.scope != everyone:
				others = append(others, slot)
			case !slices.Contains(populations, slot):
				populations = append(populations, slot)
			}
		}
	}
	return append(populations, others...)
}

// dropUselessPopulations leaves a piece to its own slots if its populations cannot
// answer it. The rows that a population does have go into those slots.
func (s *sheet) dropUselessPopulations(p *piece) {
	if slices.ContainsFunc(p.populations, func(population *slot) bool { return population.givenUp }) {
		p.populations = nil
	}
	if p.populationsFound || !filled(p.populations) {
		return
	}
	p.populationsFound = true
	stored := p.populations[0].fragment.open()
	rows := table.Rows(stored.body)
	if stored.kind != rowsKind || rows.CanAnswer(&s.finder, s.plan.request.IDs) {
		return
	}
	p.populations = nil
	if !p.View.PerEntity() {
		return
	}
	for _, own := range s.ownSlots(p) {
		if own.missing() && rows.Has(&s.finder, own.id) {
			own.fragment = JSON(rows.Append(nil, &s.finder, own.id), stored.Wrapping)
		}
	}
}

// slotBytes is about what a slot takes with its key. Loading it takes as much again.
const slotBytes = 220

// slotsToMake counts the own slots of the unfinished pieces.
func (s *sheet) slotsToMake() int {
	count := 0
	for i := range s.pieces {
		if p := &s.pieces[i]; !p.done() {
			count += s.plan.keysOf(p.part)
		}
	}
	return count
}

// ownBytes is the size of the sheet's fragments, beside the populations that all askings share.
func (s *sheet) ownBytes() int {
	total := 0
	for i := range s.pieces {
		for _, own := range s.pieces[i].own {
			total += len(own.fragment)
		}
	}
	return total
}

// empty reports whether the sheet has no fragment at all.
func (s *sheet) empty() bool {
	present := func(slot *slot) bool { return !slot.missing() }
	return !slices.ContainsFunc(s.pieces, func(p piece) bool {
		return slices.ContainsFunc(p.own, present) || slices.ContainsFunc(p.populations, present)
	})
}
