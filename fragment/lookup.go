package fragment

import (
	"context"
	"slices"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/internal/flow"
)

// lookUp returns a sheet with all that the cache has for a plan: from memory, then from Redis.
func (e *Engine) lookUp(ctx context.Context, ask Ask, basis basis) (*sheet, error) {
	s := emptySheet(ask.Plan, basis)
	e.counts.memory.add(e.fromMemory(s.missing(populationsOf)))
	if err := ask.Memory.Charge(flow.Replying, slotBytes*s.slotsToMake()); err != nil || s.bypass != NoBypass {
		return s, err
	}
	e.counts.memory.add(e.fromMemory(s.missing(s.ownSlots)))
	e.counts.redis.add(e.fromRedis(ctx, s.missing(s.likelySlots)))
	return s, ask.Memory.Charge(flow.Replying, s.ownBytes())
}

// emptySheet returns one that has keys, unless there is a reason to do without the cache.
func emptySheet(plan *Plan, basis basis) *sheet {
	if plan.bypass != NoBypass {
		return newSheet(plan, basis, plan.bypass)
	}
	if basis.noEpochs != nil {
		return newSheet(plan, basis, bypassFor(basis.noEpochs))
	}
	s := newSheet(plan, basis, NoBypass)
	hasKeys := func(p piece) bool { return p.version.cacheable() || len(p.populations) > 0 }
	if !slices.ContainsFunc(s.pieces, hasKeys) {
		return newSheet(plan, basis, Uncacheable)
	}
	return s
}

func populationsOf(p *piece) []*slot { return p.populations }

// likelySlots leaves out the own slots of a view that is usually stored as populations.
func (s *sheet) likelySlots(p *piece) []*slot {
	if p.onlyPopulations() {
		return p.populations
	}
	return slices.Concat(p.populations, s.ownSlots(p))
}

// tally counts the outcomes of looking in one tier.
type tally struct{ hits, misses int }

func (t *tally) fill(s *slot, stored Fragment) {
	if stored.lasts(s.margin) {
		s.fragment = stored
		t.hits++
	} else {
		t.misses++
	}
}

func (e *Engine) fromMemory(slots []*slot) tally {
	var found tally
	for _, s := range slots {
		found.fill(s, e.cache.Get(s.key))
	}
	return found
}

func (e *Engine) fromRedis(ctx context.Context, slots []*slot) tally {
	slots = stillWanted(slots)
	keys := make([]cache.Key, len(slots))
	for i, s := range slots {
		keys[i] = cache.Key{Name: s.key, Large: s.scope != oneEntity}
	}
	var found tally
	for i, stored := range e.cache.Fetch(ctx, keys) {
		found.fill(slots[i], stored)
	}
	return found
}

// stillWanted returns the empty slots that have a key.
func stillWanted(slots []*slot) []*slot {
	return slices.DeleteFunc(slices.Clone(slots), func(s *slot) bool { return s.key == "" || !s.missing() })
}

// likelyHit reports whether, under the last epochs that were read, memory has an asking's reply or all of its populations.
func (e *Engine) likelyHit(ask Ask) bool {
	if ask.Refresh {
		return false
	}
	lately := basis{pin: e.options.Epochs.LatestPin(), signals: e.cache.Signals().Latest()}
	if last := e.memo.get(ask.Plan.request.Tenant, ask.Plan.body); last.plan != nil {
		return slices.Equal(last.reply.epochs, wholeEpochs(ask.Plan, lately.pin.Epochs()))
	}
	for i := range ask.Plan.parts {
		populations := ask.Plan.parts[i].Populations
		if len(populations) == 0 || e.cache.Get(versionOf(&populations[0], lately).populationKey()) == nil {
			return false
		}
	}
	return true
}
