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

var (
	errCursorExpired = &metric.Violation{
		Description: "the cursor has expired, because the data changed; start again, under a read hold if this recurs",
		Reason:      "cursor_expired",
	}
	errForeignCursor     = metric.Invalid("", "the cursor belongs to another request")
	errPagingUnavailable = &metric.LimitError{Limit: "going past one page needs epochs, which cannot be read now"}
	errNotPageable       = metric.Invalid("", "the view needs more than one page, "+
		"but its source has no epoch, so a change between pages could not be noticed")
)

func (p part) paged() bool { return p.View.Page != nil }

// continues reports whether the part asks for a page after the first.
func (p part) continues() bool { return p.paged() && p.View.Page.Cursor.Offset > 0 }

// cursorOf returns a paged part's cursor without an offset, or false if its data has no epoch.
//
// A cursor needs no secret: it grants nothing, since every page is authorized
// like any request. Its digests only tell when it is used for something else.
func cursorOf(plan *Plan, p *part, basis basis) (metric.Cursor, bool) {
	data := versionOf(&p.Route, basis)
	request := p.View.Tenant + string(p.Probe[:]) + plan.entities
	return metric.Cursor{Request: xxh3.HashString(request), Data: xxh3.HashString(data.digest)}, data.cacheable()
}

// checkCursors fails if a cursor of the plan is for another request or for other data.
func checkCursors(plan *Plan, basis basis) error {
	for i := range plan.parts {
		p := &plan.parts[i]
		if !p.continues() {
			continue
		}
		current, _ := cursorOf(plan, p, basis)
		switch {
		case basis.noEpochs != nil:
			return errors.Join(errPagingUnavailable, basis.noEpochs)
		case p.View.Page.Cursor.Request != current.Request:
			return errForeignCursor.At(p.position)
		case p.View.Page.Cursor.Data != current.Data:
			return errCursorExpired.At(p.position)
		}
	}
	return nil
}

// confirmCursors fails if the data of a later page changed while it was computed. A first page
// needs no such check: its cursor names the data of before, so a change meanwhile expires that.
func confirmCursors(ctx context.Context, plan *Plan, basis basis, status Status) error {
	first := slices.IndexFunc(plan.parts, part.continues)
	if first < 0 || status == Hit {
		return nil
	}
	var reads []epoch.Read
	for _, p := range plan.parts {
		if p.continues() {
			reads = append(reads, p.Reads...)
		}
	}
	err := basis.pin.Confirm(ctx, reads)
	if errors.Is(err, epoch.ErrMoved) {
		return errCursorExpired.At(plan.parts[first].position)
	}
	return err
}

// writePage writes a paged view with the cursor of its next page, or null after the last.
func writePage(out *output, s *sheet, p *piece, page []byte) error {
	view, next := table.SplitPage(page)
	if len(view) == 0 {
		return errors.New("a stored page is empty")
	}
	out.add(metric.OpenObject(view))
	if next == 0 {
		out.text(`,"next_cursor":null}`)
		return nil
	}
	if s.basis.noEpochs != nil {
		return errPagingUnavailable
	}
	cursor, hasEpoch := cursorOf(s.plan, p.part, s.basis)
	if !hasEpoch {
		return errNotPageable
	}
	cursor.Offset = next
	out.text(`,"next_cursor":"` + cursor.String() + `"}`)
	return nil
}
