package fragment

import (
	"context"
	"errors"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/table"
)

// A cursor needs no secret: it grants nothing, since every page is authorized
// like any request. Its digests only tell when it is used for something else.

// cursor returns the cursor of a paged part's first page, or false if its data has no epoch.
func (e *Engine) cursor(plan *Plan, p *part, epochs epoch.Snapshot) (metric.Cursor, bool) {
	data := e.version(&p.probe, epochs).digest
	return metric.Cursor{Request: xxh3.HashString(p.view.Tenant + string(p.digest[:]) + plan.entities), Data: xxh3.HashString(data)}, data != ""
}

var errCursorExpired = &metric.Violation{Description: "the cursor has expired, because the data changed; start again, under a read hold if this recurs", Reason: "cursor_expired"}

var errPagingUnavailable = &metric.LimitError{Limit: "going past one page needs epochs, which cannot be read now"}

// continues reports whether the part asks for a page after the first.
func (p part) continues() bool { return p.view.Page != nil && p.view.Page.Cursor.Offset > 0 }

// checkCursors returns a *metric.Violation if a cursor of the plan is for another request or for other data.
func (e *Engine) checkCursors(plan *Plan, epochs epoch.Snapshot) error {
	for i := range plan.parts {
		p := &plan.parts[i]
		if !p.continues() {
			continue
		}
		switch current, _ := e.cursor(plan, p, epochs); {
		case p.view.Page.Cursor.Request != current.Request:
			return metric.Invalid("", "the cursor belongs to another request").At(p.metric, p.index)
		case p.view.Page.Cursor.Data != current.Data:
			return errCursorExpired.At(p.metric, p.index)
		}
	}
	return nil
}

// answerPage makes sure that a later page is of the same data as the earlier
// ones, both before it is computed and after. Its own cursor names the data of
// before, so a change meanwhile expires that too.
func (r *run) answerPage(ctx context.Context, epochs epoch.Snapshot, unavailable error) (Answer, error) {
	if r.paged = epochs; !slices.ContainsFunc(r.Plan.parts, part.continues) {
		return r.answerUnder(ctx, epochs, unavailable)
	}
	if unavailable != nil {
		return r.answer, errors.Join(errPagingUnavailable, unavailable)
	}
	if err := r.checkCursors(r.Plan, epochs); err != nil {
		return r.answer, err
	}
	answer, err := r.answerUnder(ctx, epochs, nil)
	if err != nil || answer.Status == Hit || r.Hold != nil {
		return answer, err
	}
	if epochs, err = r.Engine.Epochs.Ask(r.Plan.relations, 0).Wait(ctx); err != nil {
		return answer, err
	}
	return answer, r.checkCursors(r.Plan, epochs)
}

var errNotPageable = metric.Invalid("", "the view needs more than one page, but its source has no epoch, so a change between pages could not be noticed")

// writePage writes a paged view with the cursor of its next page, or null after the last.
func (r *run) writePage(out *chunks, p *piece, page []byte) error {
	view, next := table.SplitPage(page)
	if len(view) == 0 {
		return errors.New("a stored page is empty")
	}
	out.add(metric.OpenObject(view))
	cursor, ok := r.cursor(r.Plan, p.part, r.paged)
	switch cursor.Offset = next; {
	case next == 0:
		out.text(`,"next_cursor":null}`)
	case ok:
		out.text(`,"next_cursor":"` + cursor.String() + `"}`)
	case r.paged == nil:
		return errPagingUnavailable
	default:
		return errNotPageable
	}
	return nil
}
