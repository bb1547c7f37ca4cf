package fragment

import (
	"context"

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

// Entry is one key and whether Redis has it. An empty Key cannot be cached.
type Entry struct {
	Of, Key string
	Cached  bool
}

// Explain looks a plan's fragments up in Redis and computes nothing.
func (e *Engine) Explain(ctx context.Context, plan *Plan) (Explanation, error) {
	basis := e.readBasis(ctx, Ask{Pin: e.Present(plan)})
	if basis.noEpochs != nil {
		return Explanation{}, basis.noEpochs
	}
	s := newSheet(plan, basis, plan.bypass)
	explanation := Explanation{Bypass: plan.bypass, Epochs: basis.pin.Epochs()}
	for i := range s.pieces {
		p := &s.pieces[i]
		slots := s.likelySlots(p)
		e.fromRedis(ctx, slots)
		view := ExplainedView{Route: &p.Route}
		for _, slot := range slots {
			view.Entries = append(view.Entries, Entry{Of: slot.describe(), Key: slot.key, Cached: !slot.missing()})
		}
		explanation.Views = append(explanation.Views, view)
	}
	return explanation, nil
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
