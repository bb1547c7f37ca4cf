package fragment

import (
	"context"
	"slices"

	"github.com/metricache/metricache/internal/metric"
)

// dropSignal, followed by a view's subject, has a stamp that is part of that subject's keys.
const dropSignal = "drop:"

// Drop leaves all stored results of some subjects behind, on every replica. A subject is usually a metric's key.
func (e *Engine) Drop(ctx context.Context, subjects ...string) {
	for _, subject := range subjects {
		_ = e.cache.Signals().Raise(ctx, dropSignal+subject) // it holds here at once, and is sent again if need be
	}
}

// refresh computes a whole sheet anew. If that shows a stored result to be wrong, copies
// of it may be anywhere, so it drops that metric and computes again under the new keys.
func (l loader) refresh(ctx context.Context, known *sheet) (*sheet, error) {
	e := l.engine
	defer e.refreshes.Add(1)
	fresh, err := l.complete(ctx, newSheet(known.plan, known.basis, NoBypass), recomputeAndConfirm)
	if err != nil || fresh.bypass != NoBypass {
		return fresh, err
	}
	wrong := e.wrongSubjects(known, fresh)
	if len(wrong) == 0 {
		return fresh, nil
	}
	e.options.Log.Warn("stored results differed from fresh ones on equal epochs, and are dropped", "metrics", wrong)
	e.Drop(ctx, wrong...)
	basis := known.basis
	basis.signals = e.cache.Signals().Latest()
	return l.complete(ctx, newSheet(known.plan, basis, NoBypass), recomputeAndConfirm)
}

// wrongSubjects returns those of the pieces that have another result on the known sheet than on the fresh one.
func (e *Engine) wrongSubjects(known, fresh *sheet) []string {
	var subjects []string
	for i := range known.pieces {
		before, after := &known.pieces[i], &fresh.pieces[i]
		// An absence_context is empty when its query fails, so a difference there proves nothing.
		if after.substitute != nil || after.View.Kind == metric.AbsenceView || !e.differs(known, before, fresh, after) {
			continue
		}
		subjects = append(subjects, before.View.Subject())
		for _, population := range before.Populations {
			subjects = append(subjects, population.View.Subject())
		}
	}
	slices.Sort(subjects)
	return slices.Compact(subjects)
}

func (e *Engine) differs(known *sheet, before *piece, fresh *sheet, after *piece) bool {
	known.dropUselessPopulations(before)
	if !before.done() && before.own == nil {
		return false
	}
	old, oldErr := e.bodies(known, before)
	current, currentErr := e.bodies(fresh, after)
	if oldErr != nil || currentErr != nil {
		return before.done() && (oldErr == nil) != (currentErr == nil)
	}
	for i := range old {
		wasKnown := before.done() || !before.own[i].missing()
		if wasKnown && metric.Differ("", old[i], current[i]) != nil {
			return true
		}
	}
	return false
}
