package upstream

import (
	"errors"
	"fmt"
	"time"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/table"
)

// draft is a population while its chunks come in.
type draft struct {
	want *fragment.Want
	err  error

	rows     table.RowsBuilder
	envelope *fragment.Envelope // nil before the first chunk
	expires  time.Time
}

var errFailedView = errors.New("the upstream sent an error or not_ready view")

func (d *draft) fail(err error) {
	d.err = err
	d.rows = table.RowsBuilder{}
}

func (d *draft) giveUp(reason string) { d.fail(fmt.Errorf("%w: %s", fragment.ErrUnbuildable, reason)) }

// add takes in the view's part of the reply for a chunk of people.
func (d *draft) add(p *part, ids []string) {
	first := d.envelope == nil
	d.addEnvelope(p)
	if d.err != nil {
		return
	}
	if d.expires.IsZero() {
		d.expires = p.expires
	}
	for _, id := range ids {
		d.rows.Add(id, p.entities[id].rows, p.entities[id].size)
	}
	// A whole view is put together from rows at each readout. That must give what the upstream sends, in its order.
	if view := d.want.Route.View; first && !view.PerEntity() {
		ours := d.rows.Rows().JSON(new(table.Finder), view, ids, p.others)[0]
		if difference := metric.Differ("view", ours, p.whole); difference != nil {
			d.giveUp("its rows do not add up to the upstream's view at " + difference.Path)
		}
	}
}

// addEnvelope takes in the members around a chunk's rows. They must be the same for every chunk.
func (d *draft) addEnvelope(p *part) {
	if p.failed() || p.doubtful {
		d.fail(errFailedView)
		return
	}
	envelope := p.envelope
	if !d.want.Route.View.PerEntity() && len(p.others) > len("{}") {
		d.giveUp("its view has members that we do not know")
		return
	}
	switch {
	case d.envelope == nil:
		d.envelope = &envelope
	case !d.envelope.Equal(&envelope):
		d.giveUp("the members around its rows depend on who is asked for")
	case d.needsSecondSource() && d.envelope.Source.Independent(envelope.Source):
		d.envelope.Source = fragment.Source{}
	}
}

// needsSecondSource reports whether there are unknown members that have not been shown to hold for anyone.
func (d *draft) needsSecondSource() bool { return d.envelope.Source != fragment.Source{} }

func (d *draft) result() fragment.Result {
	if d.err == nil && d.needsSecondSource() {
		d.giveUp("the members around its rows may depend on who is asked for")
	}
	if d.err != nil {
		return fragment.Result{Err: d.err}
	}
	wrapping := fragment.Wrapping{Envelope: d.envelope.Encode(), Expires: d.expires}
	return fragment.Result{Whole: fragment.Rows(d.rows.Rows(), wrapping)}
}
