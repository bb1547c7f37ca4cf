package query

import (
	"crypto/sha256"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/metricache/metricache/internal/metric"
)

// placeholder stands for the entities of a probe. Nobody can ask for it.
const placeholder = "00000000-0000-0000-0000-000000000000"

// Probe returns the statements for one view alone, with a placeholder entity.
func (c Compiler) Probe(view *metric.View) []*Statement {
	whole := *view
	whole.Page = nil
	return c.Compile(Want{View: &whole, IDs: []string{placeholder}}.Basis())
}

// Basis returns what must be computed to read w out.
func (w Want) Basis() []Want {
	var wants []Want
	for _, view := range w.View.Basis() {
		if w.View.Kind == metric.PeerView {
			wants = append(wants, Want{View: view})
		} else {
			wants = append(wants, Want{View: view, IDs: w.IDs})
		}
	}
	return wants
}

// Digest names what a view computes: any change to its definition or to the
// compiler changes it. Parameters hold callers' text, so they enter through
// SHA-256; xxh3 does not resist chosen collisions.
func (c Compiler) Digest(view *metric.View) [16]byte {
	// The period and the rest shape the result in ways that the SQL need not show.
	text, params := []byte(view.Kind), fmt.Append(nil, view.Period.Start.Unix(), view.Period.End.Unix(), view.Auto, view.Quantiles, view.Top, view.Limit != nil && view.Limit.Remainder)
	for _, statement := range c.Probe(view) {
		text = append(text, statement.SQL...)
		for _, param := range statement.Params {
			params = fmt.Appendf(params, "%q", param.Values)
		}
	}
	sum := sha256.Sum256(params)
	return xxh3.Hash128(append(text, sum[:]...)).Bytes()
}
