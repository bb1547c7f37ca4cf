package fragment

import (
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/zeebo/xxh3"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/metric"
)

// Present starts to read the epochs of a plan's tables, and returns at once.
func (e *Engine) Present(plan *Plan) epoch.Ticket {
	// A cursor needs true epochs whatever they cost.
	if plan.paged || len(plan.relations) == 0 {
		return e.options.Epochs.Present(plan.relations, e.options.MaxStaleness)
	}
	return e.options.Epochs.PresentFor(epoch.Request{
		Reads: plan.reads, Relations: plan.relations, MaxAge: e.options.MaxStaleness, Hopeless: plan.needsSome,
		Patience: e.options.EpochPatience, ComputeTime: func() time.Duration { return e.computeTimes.of(plan) },
	})
}

// needsSome reports whether each view reads one of some relations.
func (p *Plan) needsSome(relations epoch.Snapshot) bool {
	among := func(read epoch.Read) bool { return relations[read.Relation] != nil }
	return !slices.ContainsFunc(p.parts, func(p part) bool {
		return p.View.Kind != metric.AbsenceView && !slices.ContainsFunc(p.Reads, among)
	})
}

// computeTimes knows how long the origin has lately taken for whole requests of each shape.
type computeTimes struct {
	byShape *otter.Cache[uint64, time.Duration]
}

func newComputeTimes() computeTimes {
	return computeTimes{otter.Must(&otter.Options[uint64, time.Duration]{MaximumSize: 4096})}
}

// shape is the same for requests of the same views, for about as many entities and days.
func (p *Plan) shape() uint64 {
	days := uint(p.request.Period.End.Sub(p.request.Period.Start) / (24 * time.Hour))
	text := fmt.Append(nil, bits.Len(uint(len(p.request.IDs))), bits.Len(days))
	for _, part := range p.parts {
		text = append(append(text, part.View.Kind...), part.View.Metric.Key...)
	}
	return xxh3.Hash(text)
}

// of returns zero for a shape that has not been computed.
func (c computeTimes) of(plan *Plan) time.Duration {
	took, _ := c.byShape.GetIfPresent(plan.shape())
	return took
}

// note follows a rise at once and a fall slowly, since a cache that is skipped wrongly adds to the load.
func (c computeTimes) note(plan *Plan, took time.Duration) {
	c.byShape.Set(plan.shape(), max(took, c.of(plan)*3/4))
}
