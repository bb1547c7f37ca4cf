package fragment

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/flow"
)

// Population is one view's result for everyone, under the epochs of a pin.
type Population struct {
	Route *Route
	// Key is where it is stored. It is empty if the population cannot be.
	Key string
	// Margin is how much life it must have left to need no building.
	Margin time.Duration
}

// Locate keys the population that a route describes.
func (e *Engine) Locate(route *Route, pin epoch.Pin) Population {
	basis := basis{pin: pin, signals: e.cache.Signals().Latest()}
	return Population{Route: route, Key: versionOf(route, basis).populationKey()}
}

// Stored returns a population from memory, or nil.
func (e *Engine) Stored(p Population) Fragment {
	if stored := Fragment(e.cache.Get(p.Key)); stored.lasts(0) {
		return stored
	}
	return nil
}

// Evict drops a population from memory.
func (e *Engine) Evict(p Population) { e.cache.Delete(p.Key) }

// Build makes sure that populations of one tenant are in memory: from Redis, from another replica's work
// on them, or else from their origin.
func (e *Engine) Build(ctx context.Context, populations []Population, pin epoch.Pin) error {
	defer e.registry.noteBuildEnded()
	caller := Caller{Tenant: populations[0].Route.View.Tenant}
	s := &sheet{plan: &Plan{hasAbsences: populations[0].Route.BesideAbsences}, basis: basis{pin: pin}}
	var slots []*slot
	for _, p := range populations {
		if !e.requests.Has(p.Key) {
			slots = append(slots, &slot{route: p.Route, scope: everyone, key: p.Key, margin: p.Margin})
			s.plan.reads = append(s.plan.reads, p.Route.Reads...)
		}
	}
	member := e.builds.Join(ctx, keysOf(slots), flow.Alone)
	defer member.Leave()
	if member.Own == nil {
		return nil
	}
	j := newJob(s, caller, slots, reuse)
	j.batch.Purpose = ForLater
	j.batch.Urgent = func() bool { return e.registry.Sought(populations[0].Route, populations[0].Key) }
	go e.runBatch(member.Own, j)
	result, err := member.Own.WaitFinished(ctx)
	if err != nil {
		return err
	}
	for _, slot := range slots {
		err = cmp.Or(err, result.bySlot[slot].err)
	}
	return errors.Join(err, result.doubt)
}
