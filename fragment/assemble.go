package fragment

import (
	"errors"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/table"
)

// assemble writes the reply. It cannot tell a hit from a computed fragment, and neither can the caller.
func (r *run) assemble() ([]byte, error) {
	request := r.Plan.Request
	var foreign []jsontext.Value
	var err error
	if r.Foreign != nil {
		if foreign, err = r.Foreign(); err != nil {
			return nil, err
		}
	}
	extras, err := r.extras()
	if err != nil {
		return nil, err
	}
	var out chunks
	selection := append(append([]byte(`,"entity":`), metric.Marshal(request.Entity(request.IDs))...), `,"period":`...)
	selection = append(append(selection, metric.Marshal(request.Period.Span())...), `,"filters":`...)
	at := 0
	out.text(`{"metrics":[`)
	for i, s := range request.Metrics {
		out.separate(i)
		if s.Metric == nil {
			out.add(foreign[0])
			foreign = foreign[1:]
			continue
		}
		out.add(s.Metric.Head())
		out.members(extras[at].Metric)
		out.text(`,"views":[`)
		for j := range s.Views {
			out.separate(j)
			if err := r.writeView(&out, &r.pieces[at+j], extras[at+j].View); err != nil {
				if violation, ok := errors.AsType[*metric.Violation](err); ok {
					return nil, violation.At(i, j)
				}
				return nil, err
			}
		}
		out.text(`],"selection":{"metric_key":"` + s.Key + `"`) // a catalog's keys need no escaping
		out.add(selection)
		out.add(metric.Marshal(s.Filters))
		out.members(extras[at].Selection)
		out.text("}}")
		at += len(s.Views)
	}
	out.text("]")
	if at > 0 {
		out.members(extras[0].Reply)
	}
	out.text("}")
	return out.join(), nil
}

func (r *run) writeView(out *chunks, p *piece, extras jsontext.Value) error {
	bodies, err := r.bodies(p)
	if err != nil {
		return err
	}
	if p.view.Page != nil {
		return r.writePage(out, p, bodies[0])
	}
	if !p.view.PerEntity() {
		out.add(bodies[0])
		return nil
	}
	out.text(`{"view":"` + string(p.view.Kind) + `","values":[`)
	written := 0
	for _, row := range bodies {
		if len(row) > 0 {
			out.separate(written)
			out.add(row)
			written++
		}
	}
	out.text("]")
	out.members(extras)
	out.text("}")
	return nil
}

// bodies returns the piece's JSON, from its own fragments or read out of its populations.
func (r *run) bodies(p *piece) (bodies [][]byte, err error) {
	if filled(p.own) {
		bodies = make([][]byte, len(p.own))
		for i, s := range p.own {
			if bodies[i], err = s.fragment.body(); err != nil {
				return nil, err
			}
		}
		return bodies, nil
	}
	readout := table.Readout{View: p.view, IDs: r.Plan.Request.IDs}
	for _, s := range p.basis {
		_, _, table := s.fragment.split()
		readout.Basis = append(readout.Basis, table)
	}
	if p.version.digest != "" && !r.unchecked {
		readout.Pools = func(pool int, build func() []byte) []byte {
			// Every build of the same cohorts numbers their pools alike.
			key := p.version.key("pool" + strconv.Itoa(pool))
			sorted := r.Cache.Recall(key)
			if sorted == nil {
				sorted = build()
				r.Cache.Remember(key, sorted)
			}
			return sorted
		}
	}
	r.counts.readouts.Inc()
	return readout.JSON()
}

// chunks collects a reply so that it is allocated and copied once.
type chunks struct {
	parts [][]byte
	size  int
}

func (c *chunks) add(part []byte) { c.parts, c.size = append(c.parts, part), c.size+len(part) }

func (c *chunks) text(text string) { c.add([]byte(text)) }

var separator = []byte{','}

func (c *chunks) separate(index int) {
	if index > 0 {
		c.add(separator)
	}
}

// members adds those of a JSON object to the one that is open.
func (c *chunks) members(object jsontext.Value) {
	if len(object) > len("{}") {
		c.add(separator)
		c.add(object[1 : len(object)-1])
	}
}

func (c *chunks) join() []byte {
	joined := make([]byte, 0, c.size)
	for _, part := range c.parts {
		joined = append(joined, part...)
	}
	return joined
}
