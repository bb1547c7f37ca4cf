package query

import (
	"crypto/sha256"
	"fmt"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/metricache/metricache/internal/metric"
)

// placeholder stands for the entities of a probe. Nobody can ask for it.
const placeholder = "00000000-0000-0000-0000-000000000000"

// Probe returns the statements for one view alone, with a placeholder entity and no page.
func (c Compiler) Probe(view *metric.View) []*Statement {
	unpaged := *view
	unpaged.Page = nil
	want := Want{View: &unpaged, IDs: []string{placeholder}}
	return c.Compile(want.Basis())
}

// Digest names what a view computes: any change to its definition or to the
// compiler changes it. Parameters hold callers' text, so they enter through
// SHA-256; xxh3 does not resist chosen collisions.
func (c Compiler) Digest(view *metric.View) [16]byte {
	// Buffers of these sizes hold a usual view and stay on the stack.
	ours := append(make([]byte, 0, 4096), view.Kind...)
	callers := appendSettings(make([]byte, 0, 512), view)
	for _, statement := range c.Probe(view) {
		ours = append(ours, statement.SQL...)
		for _, param := range statement.Params {
			callers = appendQuoted(callers, param.Values)
		}
	}
	sum := sha256.Sum256(callers)
	return xxh3.Hash128(append(ours, sum[:]...)).Bytes()
}

// appendSettings adds what shapes a view's result in ways that its SQL need not show.
func appendSettings(b []byte, view *metric.View) []byte {
	start := view.Period.Start.Unix()
	end := view.Period.End.Unix()
	hasRemainder := view.Limit != nil && view.Limit.Remainder
	return fmt.Append(b, start, end, view.Auto, view.Quantiles, view.Top, hasRemainder)
}

// appendQuoted adds texts as ["a" "b"], so that no two lists give the same bytes.
func appendQuoted(b []byte, texts []string) []byte {
	b = append(b, '[')
	for i, text := range texts {
		if i > 0 {
			b = append(b, ' ')
		}
		b = strconv.AppendQuote(b, text)
	}
	return append(b, ']')
}
