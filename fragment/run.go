package fragment

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/metric"
)

// run is the state of one asking.
type run struct {
	*Engine
	Ask
	epochs     epoch.Snapshot // nil when bypassing
	paged      epoch.Snapshot // what cursors name, even then
	answer     Answer
	background bool

	pieces      []piece
	populations map[string]*slot // by key, since views share them
	fills       int
	private     bool // some result may not be used again
	unchecked   bool // all of its rows are fresh, and may be newer than its epochs
}

// piece is a part while its result is gathered: either all of basis or all of own.
type piece struct {
	*part
	version    version
	basis, own []*slot
}

// slot is one fragment that a run looks for.
type slot struct {
	key      string // empty if it cannot be cached
	view     *metric.View
	id       string // an entity's, everyone, or empty for the whole view
	rows     uint64 // that building it would read, if it is a population
	fragment Fragment
	computed bool // during this run, by it or by another
}

func (s *slot) missing() bool { return s.fragment == nil }

func filled(slots []*slot) bool {
	return len(slots) > 0 && !slices.ContainsFunc(slots, (*slot).missing)
}

func (p *piece) done() bool { return filled(p.own) || p.readable() }

// readable reports whether the piece can be read out of populations. Once one
// proves too big, the piece does without.
func (p *piece) readable() bool {
	if slices.ContainsFunc(p.basis, func(s *slot) bool { return s.fragment.kind() > 0 && s.fragment.kind() != resultKind }) {
		p.basis = nil
	}
	return filled(p.basis)
}

// complete gathers every piece and assembles the reply.
func (r *run) complete(ctx context.Context) error {
	var purges uint64
	if r.epochs != nil {
		purges = r.Cache.Purges()
	}
	r.split()
	if r.epochs != nil && !slices.ContainsFunc(r.pieces, func(p piece) bool { return p.version.digest != "" || len(p.basis) > 0 }) {
		return unverified(uncacheable)
	}
	if r.epochs != nil && !r.Refresh {
		began := time.Now()
		r.lookUp(ctx)
		r.answer.CacheTime += time.Since(began)
	}
	began := time.Now()
	for missing := r.choose(); len(missing) > 0; missing = r.choose() {
		if err := r.fill(ctx, missing); err != nil {
			return err
		}
		r.answer.OriginTime = time.Since(began)
	}
	body, err := r.assemble()
	if err != nil {
		return err
	}
	r.answer.Reply = &Reply{Body: body}
	if r.epochs == nil {
		return nil
	}
	r.answer.Status, r.answer.populations = r.status(), r.readOut()
	r.noteUse(r.answer.Reply, time.Now())
	if !r.private && r.Foreign == nil {
		r.answer.checked, r.answer.purges, r.answer.expires = !r.unchecked, purges, time.Now().Add(r.Cache.TTL)
		for _, relation := range r.Plan.relations {
			r.answer.epochs = append(r.answer.epochs, r.epochs[relation].Whole)
		}
	}
	return nil
}

func (r *run) split() {
	r.pieces, r.populations = make([]piece, len(r.Plan.parts)), map[string]*slot{}
	r.fills, r.private, r.unchecked = 0, false, false
	for i := range r.pieces {
		p := &r.pieces[i]
		p.part = &r.Plan.parts[i]
		p.version = r.version(&p.probe, r.epochs)
		r.private = r.private || p.version.digest == ""
		for j := range p.part.basis {
			// If only the cohorts have no epoch, the values are still worth keeping.
			v := r.version(&p.part.basis[j], r.epochs)
			if j == 0 && v.digest == "" {
				break
			}
			key := v.key(everyone)
			if r.populations[key] == nil || key == "" && r.populations[key].view.CohortKey != p.view.CohortKey {
				r.populations[key] = &slot{key: key, view: p.part.basis[j].view, id: everyone, rows: v.rows}
			}
			p.basis = append(p.basis, r.populations[key])
		}
	}
}

// ownSlots returns the piece's own fragments, keying them on first use.
func (r *run) ownSlots(p *piece) []*slot {
	if p.own != nil {
		return p.own
	}
	one := slot{view: p.view}
	if !p.view.PerEntity() {
		id := r.Plan.entities
		if page := p.view.Page; page != nil {
			id = fmt.Sprintf("%d+%d:%s", page.Cursor.Offset, page.Size, id)
		}
		one.key = p.version.key(id)
		p.own = []*slot{&one}
		return p.own
	}
	slots := slices.Repeat([]slot{one}, len(r.Plan.Request.IDs))
	p.own = make([]*slot, len(slots))
	for i, id := range r.Plan.Request.IDs {
		slots[i].id, slots[i].key, p.own[i] = id, p.version.key(id), &slots[i]
	}
	return p.own
}

// lookUp searches memory, then Redis for what is still open.
func (r *run) lookUp(ctx context.Context) {
	r.recall(r.open(func(p *piece) []*slot { return p.basis }))
	r.recall(r.open(r.ownUnlessShared))
	hits, misses := r.fetch(ctx, r.open(func(p *piece) []*slot { return slices.Concat(p.basis, r.ownUnlessShared(p)) }))
	r.counts.redisHits.Add(float64(hits))
	r.counts.redisMisses.Add(float64(misses))
}

// ownUnlessShared leaves out the fragments of a view that is only ever stored as a population.
func (r *run) ownUnlessShared(p *piece) []*slot {
	if p.alwaysShared() {
		return nil
	}
	return r.ownSlots(p)
}

// open returns the missing slots among those that pick gives for unfinished pieces, each once.
func (r *run) open(pick func(*piece) []*slot) (slots []*slot) {
	var populations []*slot
	for i := range r.pieces {
		if p := &r.pieces[i]; !p.done() {
			for _, s := range pick(p) {
				switch {
				case !s.missing():
				case s.id != everyone:
					slots = append(slots, s)
				case !slices.Contains(populations, s):
					populations = append(populations, s)
				}
			}
		}
	}
	return append(populations, slots...)
}

func (e *Engine) recall(slots []*slot) {
	hits := 0
	for _, s := range slots {
		if s.fragment = e.Cache.Recall(s.key); s.fragment != nil {
			hits++
		}
	}
	e.counts.memoryHits.Add(float64(hits))
	e.counts.memoryMisses.Add(float64(len(slots) - hits))
}

func (e *Engine) fetch(ctx context.Context, slots []*slot) (hits, misses int) {
	slots = slices.DeleteFunc(slices.Clone(slots), func(s *slot) bool { return s.key == "" || !s.missing() })
	keys := make([]cache.Key, len(slots))
	for i, s := range slots {
		keys[i] = cache.Key{Name: s.key, Large: s.id == "" || s.id == everyone}
	}
	for i, value := range e.Cache.Fetch(ctx, keys) {
		if Fragment(value).kind() != 0 {
			slots[i].fragment = value
			hits++
		}
	}
	return hits, len(slots) - hits
}

func (r *run) status() Status {
	var known, computed, cacheable bool
	for i := range r.pieces {
		p := &r.pieces[i]
		cacheable = cacheable || p.version.digest != ""
		for _, s := range p.own {
			known, computed = known || !s.missing() && !s.computed, computed || s.computed
		}
		if !filled(p.own) {
			built := slices.ContainsFunc(p.basis, func(s *slot) bool { return s.computed })
			known, computed = known || !built, computed || built
		}
	}
	switch {
	case !cacheable:
		return r.Bypass(uncacheable)
	case r.Refresh:
		return Refreshed
	case !computed && r.Foreign == nil:
		return Hit
	case known:
		return Partial
	default:
		return Miss
	}
}
