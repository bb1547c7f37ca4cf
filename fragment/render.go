package fragment

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/table"
)

// render writes the reply. That is the same whether its fragments were found or computed.
func (e *Engine) render(s *sheet, memory *flow.Account) (*Reply, error) {
	request := s.plan.request
	asked := slices.Concat(
		[]byte(`,"entity":`), metric.Marshal(request.Entity()),
		[]byte(`,"period":`), metric.Marshal(request.Period.Span()),
	)
	out := output{memory: memory}
	out.text(`{"metrics":[`)
	rest := s.pieces
	for i, selection := range request.Metrics {
		out.separate(i)
		if err := e.writeMetric(&out, s, selection, rest[:len(selection.Views)], asked); err != nil {
			return nil, err
		}
		rest = rest[len(selection.Views):]
	}
	out.text("]")
	if s.plan.hasAbsences {
		if err := e.writeAbsences(&out, s, &rest[0]); err != nil {
			return nil, err
		}
	}
	out.members(s.pieces[0].envelope.Unknown.Reply)
	out.text("}")
	body, err := out.join()
	if err != nil {
		return nil, err
	}
	return e.newReply(s, body), nil
}

// writeMetric writes one metric's result. asked holds the members of its selection that all metrics share.
func (e *Engine) writeMetric(out *output, s *sheet, selection metric.Selection, pieces []piece, asked []byte) error {
	if selection.Foreign() {
		return e.writeView(out, s, &pieces[0])
	}
	m := selection.Metric
	envelope := pieces[0].envelope
	if envelope.Labels != nil {
		out.text(`{"metric_key":` + string(metric.Marshal(m.Key)))
		out.members(envelope.Labels)
	} else {
		out.add(m.Head())
	}
	if envelope.Computation != nil {
		out.members(envelope.Computation)
	} else {
		out.members(m.ComputationJSON())
	}
	out.members(envelope.Unknown.Metric)
	out.text(`,"views":[`)
	for j := range pieces {
		out.separate(j)
		err := e.writeView(out, s, &pieces[j])
		if violation, ok := errors.AsType[*metric.Violation](err); ok {
			return violation.At(pieces[j].position)
		}
		if err != nil {
			return err
		}
	}
	out.text(`],"selection":{"metric_key":`)
	out.add(metric.Marshal(m.Key))
	out.add(asked)
	out.text(`,"filters":`)
	out.add(metric.Marshal(selection.Filters))
	out.members(envelope.Unknown.Selection)
	out.text("}}")
	return nil
}

func (e *Engine) writeView(out *output, s *sheet, p *piece) error {
	if p.substitute != nil {
		out.add(p.substitute.open().body)
		return nil
	}
	bodies, err := e.bodies(s, p)
	if err == nil && p.compared > 0 {
		bodies, err = e.compare(s, p, bodies)
	}
	if err == nil && (p.readOut() || p.compared > 0) { // other bodies were charged with their fragments
		err = out.charge(bodies)
	}
	if err != nil {
		return err
	}
	switch {
	case p.paged():
		return writePage(out, s, p, bodies[0])
	case p.View.PerEntity():
		out.text(`{"view":"` + string(p.View.Kind) + `","values":`)
		out.array(bodies)
		out.members(p.envelope.Unknown.View)
		out.text("}")
	default:
		out.add(bodies[0])
	}
	return nil
}

// compare adds the second window to a piece's bodies.
func (e *Engine) compare(s *sheet, p *piece, bodies [][]byte) ([][]byte, error) {
	others, err := e.bodies(s, &s.pieces[p.compared])
	if err != nil {
		return nil, err
	}
	if p.View.Kind == metric.PeriodView {
		return table.ComparePeriods(bodies, others), nil
	}
	body, err := table.CompareBreakdowns(p.View, bodies[0], others[0])
	return [][]byte{body}, err
}

// writeAbsences writes the rows of those requested people who have one, in order of their ids.
func (e *Engine) writeAbsences(out *output, s *sheet, p *piece) error {
	rows, err := e.bodies(s, p)
	if err != nil || p.envelope.NoAbsences {
		return err
	}
	ids := s.plan.request.IDs
	order := make([]int, len(ids))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return strings.Compare(ids[a], ids[b]) })
	sorted := make([][]byte, len(rows))
	for i, at := range order {
		sorted[i] = rows[at]
	}
	out.text(`,"absence_context":`)
	out.array(sorted)
	return nil
}

// bodies returns a piece's JSON: a row for each id if its view is per entity, and otherwise the whole view.
func (e *Engine) bodies(s *sheet, p *piece) ([][]byte, error) {
	if p.readOut() && filled(p.populations) {
		e.counts.readouts.Inc()
		return e.readOut(s, p)
	}
	bodies := make([][]byte, len(p.own))
	for i, own := range p.own {
		var err error
		bodies[i], err = own.fragment.JSON()
		if err != nil {
			return nil, err
		}
	}
	return bodies, nil
}

func (e *Engine) readOut(s *sheet, p *piece) ([][]byte, error) {
	ids := s.plan.request.IDs
	if stored := p.populations[0].fragment.open(); stored.kind == rowsKind {
		return table.Rows(stored.body).JSON(&s.finder, p.View, ids, cmp.Or(p.envelope, noEnvelope).Unknown.View), nil
	}
	readout := table.Readout{View: p.View, IDs: ids}
	for _, population := range p.populations {
		readout.Basis = append(readout.Basis, population.fragment.open().body)
	}
	// Sorted pools are kept only for populations from the cache: a fresh one may not be what the key names.
	fresh := slices.ContainsFunc(p.populations, func(population *slot) bool { return population.computed })
	if p.version.cacheable() && !fresh {
		readout.Pools = func(pool int, sort func() []byte) []byte { return e.sortedPool(p.version, pool, sort) }
	}
	return readout.JSON()
}

// sortedPool keeps a large peer pool in memory. Every build of the same cohorts numbers their pools alike.
func (e *Engine) sortedPool(v version, pool int, sort func() []byte) []byte {
	key := v.key("pool" + strconv.Itoa(pool))
	sorted := e.cache.Get(key)
	if sorted == nil {
		sorted = sort()
		e.cache.Set(key, sorted)
	}
	return sorted
}
