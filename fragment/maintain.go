package fragment

import (
	"context"
	"slices"
	"time"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/metric"
)

// Population names one view's results for everyone, whatever the epoch.
type Population struct{ probe }

// PopulationID tells populations apart.
type PopulationID struct {
	tenant string
	digest [16]byte
}

// Populations returns those that a view is read out of.
func (e *Engine) Populations(view *metric.View) (populations []Population) {
	for _, basis := range view.Basis() {
		populations = append(populations, Population{e.probe(basis)})
	}
	return populations
}

// ID identifies p.
func (p Population) ID() PopulationID { return PopulationID{p.view.Tenant, p.digest} }

// View is what p holds for everyone.
func (p Population) View() *metric.View { return p.view }

// Relation is what p is computed from.
func (p Population) Relation() epoch.Relation { return epoch.Relation(p.reads[0].Relation) }

// Key is where p is stored under some epochs, or empty if it cannot be.
func (e *Engine) Key(p Population, epochs epoch.Snapshot) string {
	return e.version(&p.probe, epochs).key(everyone)
}

// Build makes sure that populations of one tenant are in memory: from Redis, from
// another replica's work on them, or else computed in the background.
func (e *Engine) Build(ctx context.Context, populations []Population, epochs epoch.Snapshot) error {
	plan := &Plan{Request: &metric.Request{Tenant: populations[0].view.Tenant}}
	var slots []*slot
	for _, p := range populations {
		plan.parts, plan.relations = append(plan.parts, part{probe: p.probe}), append(plan.relations, p.Relation())
		slots = append(slots, &slot{key: e.Key(p, epochs), view: p.view, id: everyone})
	}
	ctx, cancel := e.Limit(ctx)
	defer cancel()
	r := run{Engine: e, Ask: Ask{Plan: plan}, epochs: epochs, background: true}
	return r.fill(ctx, slots)
}

// Renew stores populations again, so that they outlive the cache's TTL.
func (e *Engine) Renew(keys []string) {
	var entries []cache.Entry
	for _, key := range keys {
		if value := e.Cache.Recall(key); value != nil {
			entries = append(entries, cache.Entry{Key: key, Value: value})
		}
	}
	written := make(chan struct{})
	e.Cache.Store(entries, func() { close(written) })
	<-written
}

// readOut lists the populations that the run's reply was read out of.
func (r *run) readOut() (populations []Population) {
	for _, p := range r.pieces {
		for i, s := range p.basis {
			if s.key != "" && !filled(p.own) && !slices.ContainsFunc(populations, func(known Population) bool { return known.digest == p.part.basis[i].digest }) {
				populations = append(populations, Population{p.part.basis[i]})
			}
		}
	}
	return populations
}

// noteUse tells Used of a reply's populations, at most once a second, so that a repeat stays cheap.
func (e *Engine) noteUse(reply *Reply, now time.Time) {
	if e.Used != nil && len(reply.populations) > 0 && reply.noted.Swap(now.Unix()) != now.Unix() {
		e.Used(reply.populations)
	}
}
