package fragment

import (
	"maps"
	"slices"

	"github.com/metricache/metricache/internal/metric"
)

// mostSeenPeople bounds the people remembered, of all tenants together.
const mostSeenPeople = 100_000

// seenPeople is the set of one tenant's people whom authorized requests have asked for.
type seenPeople struct{ ids map[string]bool }

// notePeople remembers the people of a request that a background population could serve. The caller holds mu.
func (r *Registry) notePeople(plan *Plan) {
	inBackground := func(p part) bool { return p.Builder == InBackground }
	if plan.request.EntityType != metric.Person || !slices.ContainsFunc(plan.parts, inBackground) {
		return
	}
	total := 0
	for _, seen := range r.people {
		total += len(seen.ids)
	}
	if total >= mostSeenPeople {
		clear(r.people)
	}
	seen := r.people[plan.request.Tenant]
	if seen == nil {
		seen = &seenPeople{ids: map[string]bool{}}
		r.people[plan.request.Tenant] = seen
	}
	for _, id := range plan.request.IDs {
		seen.ids[id] = true
	}
}

// SeenPeople returns the people of a tenant whom requests have asked for, in no order.
func (r *Registry) SeenPeople(tenant string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.people[tenant] == nil {
		return nil
	}
	return slices.Collect(maps.Keys(r.people[tenant].ids))
}
