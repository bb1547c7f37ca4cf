package fragment

import (
	"context"
	"slices"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
)

// Explanation says how one view of a request would be looked up.
type Explanation struct {
	View *metric.View
	// Entries lists the populations that could answer the view, then its own fragments.
	Entries []Entry
}

// Entry is one key and whether the cache has it. An empty Key cannot be cached.
type Entry struct {
	Of, Key string
	Cached  bool
}

// Explain looks a plan's fragments up and computes nothing. It returns the epochs that the keys are made of.
func (e *Engine) Explain(ctx context.Context, plan *Plan) (explanations []Explanation, _ epoch.Snapshot, err error) {
	r := run{Engine: e, Ask: Ask{Plan: plan}}
	if e.Cache != nil && !plan.tooMany {
		if r.epochs, err = e.Begin(plan).Wait(ctx); err != nil {
			return nil, nil, err
		}
	}
	r.split()
	for i := range r.pieces {
		p := &r.pieces[i]
		slots := slices.Concat(p.basis, r.ownUnlessShared(p))
		if r.epochs != nil {
			e.fetch(ctx, slots)
		}
		explanation := Explanation{View: p.view}
		for _, s := range slots {
			of := s.id
			switch s.id {
			case everyone:
				of = "population of " + string(s.view.Kind)
			case "":
				of = "whole view"
			}
			explanation.Entries = append(explanation.Entries, Entry{of, s.key, !s.missing()})
		}
		explanations = append(explanations, explanation)
	}
	return explanations, r.epochs, nil
}

// Relations lists the relations that a catalog's metrics can read.
func Relations(compiler query.Compiler, catalog *metric.Catalog, policy metric.Policy) (relations []epoch.Relation) {
	cohorts := false
	for _, m := range catalog.Sorted() {
		cohorts = cohorts || m.CohortKey != "" && m.EntityType == metric.Person && !policy.TenantPeers
		if relation := epoch.Relation(compiler.Relation(m.Source)); relation.Name != "" && !slices.Contains(relations, relation) {
			relations = append(relations, relation)
		}
	}
	if cohorts {
		relations = append(relations, epoch.Relation(compiler.Cohorts()))
	}
	return relations
}
