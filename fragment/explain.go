package fragment

import (
	"cmp"
	"context"
	"slices"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/epoch"
)

// Explanation says how a request would be looked up.
type Explanation struct {
	// Bypass is why nothing of it is cached, if nothing is.
	Bypass Bypass
	Epochs epoch.Snapshot
	Views  []ExplainedView
}

// ExplainedView is one view's route, with the populations that could answer it and then its own fragments.
type ExplainedView struct {
	Route   *Route
	Entries []Entry
}

// Entry is one key. An empty Key cannot be cached.
type Entry struct {
	Of, Key string
	// Absent is why Redis does not have it, if it does not.
	Absent string
}

// Explain looks a plan's fragments up in Redis and computes nothing.
func (e *Engine) Explain(ctx context.Context, plan *Plan) (Explanation, error) {
	basis := e.readBasis(ctx, Ask{Pin: e.Present(plan)})
	if basis.noEpochs != nil {
		return Explanation{}, basis.noEpochs
	}
	s := newSheet(plan, basis, plan.bypass)
	explanation := Explanation{Bypass: plan.bypass, Epochs: basis.pin.Epochs()}
	stored, redisErr := e.cache.Editions(ctx, EditionOf)
	for i := range s.pieces {
		p := &s.pieces[i]
		slots := s.likelySlots(p)
		e.fromRedis(ctx, slots)
		view := ExplainedView{Route: &p.Route}
		for _, slot := range slots {
			entry := Entry{Of: slot.describe(), Key: slot.key}
			switch {
			case !slot.missing():
			case slot.key == "":
				entry.Absent = cmp.Or(whyUncacheable(slot.route, explanation.Epochs), string(plan.bypass))
			case redisErr != nil:
				entry.Absent = "Redis cannot be read: " + redisErr.Error()
			case filled(p.populations):
				entry.Absent = "it is read out of the population instead"
			default:
				entry.Absent = whyAbsent(slot, stored)
			}
			view.Entries = append(view.Entries, entry)
		}
		explanation.Views = append(explanation.Views, view)
	}
	return explanation, nil
}

// whyAbsent goes by the editions that Redis has.
func whyAbsent(s *slot, stored []cache.Edition) string {
	wanted, _ := EditionOf(s.key)
	sameView := func(edition cache.Edition) bool { return edition.Series == wanted.Series }
	switch {
	case slices.Contains(stored, wanted) && s.scope == everyone:
		return "too few requests have missed this view for it to be built, or its build failed"
	case slices.Contains(stored, wanted):
		return "this view is stored for others, but nobody has asked for these ids since its tables last changed"
	case slices.ContainsFunc(stored, sameView):
		return "what is stored for this view is outdated: a table or the upstream's revision has changed since"
	default:
		return "nothing is stored for this view, period and filters: nobody has asked for it lately, or Redis took no writes"
	}
}

func (s *slot) describe() string {
	switch s.scope {
	case everyone:
		return "population of " + string(s.route.View.Kind)
	case allRequested:
		return "whole view"
	default:
		return s.id
	}
}
