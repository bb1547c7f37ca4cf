package fragment

import (
	"context"
	"slices"
	"time"

	"github.com/metricache/metricache/internal/flow"
)

// Misses that overlap slow each other and the builds down, and one build ends them all. So when visitors come
// faster than they are served, a caller waits for the background builder in place of adding to the load.
// All of its waiting ends once it has taken as long as a miss lately has.

const awaitPoll = 50 * time.Millisecond

// AwaitRoutes returns the plan to answer a request with that arrived at some time. That is another than
// the given one only if it was worth waiting for the router to learn what the request's populations read.
func (e *Engine) AwaitRoutes(ctx context.Context, caller Caller, plan *Plan, arrived time.Time) *Plan {
	for len(plan.pending) > 0 && ctx.Err() == nil {
		if !e.registry.soonKeyed(plan.pending) || time.Since(arrived) >= e.registry.patience(plan.pending) {
			break
		}
		flow.Sleep(ctx, awaitPoll)
		if routes, err := e.options.Router.Routes(ctx, caller); err == nil && routes == plan.routes {
			continue
		}
		next, err := e.Plan(ctx, caller, plan.body, AnyOrigin)
		if err != nil {
			break
		}
		plan = next
	}
	return plan
}

// awaitBuilds notes which background populations the sheet lacks, and waits for them if they are about to be built.
func (e *Engine) awaitBuilds(ctx context.Context, s *sheet, arrived time.Time) {
	e.noteMissedPopulations(s)
	missed := time.Now()
	for {
		lacking, onlyThose := s.lackingPopulations(InBackground)
		if !onlyThose {
			return
		}
		changed, expected := e.registry.expect(lacking, missed)
		left := e.registry.patience(routesOf(lacking)) - time.Since(arrived)
		if !expected || left <= 0 {
			e.fromMemory(lacking) // a build may have ended just now
			return
		}
		select {
		case <-changed:
		case <-time.After(max(left, awaitPoll)): // patience grows while the first miss lasts
		case <-ctx.Done():
			return
		}
		e.fromMemory(lacking)
	}
}

// awaitAside waits for the populations that earlier requests have earned, if a crowd of misses would starve their build.
func (e *Engine) awaitAside(ctx context.Context, s *sheet, arrived time.Time) {
	for {
		lacking, onlyThose := s.lackingPopulations(OnDemand)
		if !onlyThose {
			return
		}
		changed, patience := e.registry.patienceInCrowd(routesOf(lacking))
		left := patience - time.Since(arrived)
		unbuilt := slices.ContainsFunc(lacking, func(population *slot) bool { return !e.builds.Has(population.key) })
		if unbuilt || left <= 0 {
			e.fromMemory(lacking)
			return
		}
		select {
		case <-changed:
		case <-time.After(left):
		case <-ctx.Done():
			return
		}
	}
}

func routesOf(slots []*slot) []*Route {
	routes := make([]*Route, len(slots))
	for i, s := range slots {
		routes[i] = s.route
	}
	return routes
}

// noteMissedPopulations counts even those that have no key yet, so that they are built as soon as they have one.
func (e *Engine) noteMissedPopulations(s *sheet) {
	var missed, withCompany []*Route
	for i := range s.pieces {
		p := &s.pieces[i]
		// A population that only lacks these people would not be built again.
		s.dropUselessPopulations(p)
		if !p.lacksPopulation(InBackground) || p.populationsFound {
			continue
		}
		route := &p.Populations[0]
		if key := versionOf(route, s.basis).populationKey(); key != "" || route.Pending {
			e.registry.noteMiss(p.part, route, key, s.plan.entities)
			missed = append(missed, route)
			if len(p.Company) > 0 && !route.Pending {
				withCompany = append(withCompany, route)
			}
		}
	}
	// Until their company was known, these were missed under another name.
	e.registry.seekAlong(withCompany, missed)
}

func (p *piece) lacksPopulation(builder Builder) bool {
	return p.Builder == builder && len(p.Populations) > 0 && !p.done()
}

// lackingPopulations returns the populations of unfinished pieces, and whether
// there are some, they are all that the sheet needs, and they all have this builder.
func (s *sheet) lackingPopulations(builder Builder) ([]*slot, bool) {
	lacking := s.missing(populationsOf)
	needsMore := slices.ContainsFunc(s.pieces, func(p piece) bool {
		return !p.done() && (p.Builder != builder || len(p.populations) == 0)
	})
	return lacking, len(lacking) > 0 && !needsMore
}
