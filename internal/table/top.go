package table

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/metricache/metricache/internal/metric"
)

// top reads out the requested entities with the highest or lowest values.
func (r Readout) top() []byte {
	type ranked struct {
		id    string
		value float64
	}
	var all []ranked
	for _, id := range r.IDs {
		if value := r.value(id); !math.IsNaN(value) && !math.IsInf(value, 0) {
			all = append(all, ranked{id, metric.RoundForRanking(value)})
		}
	}
	sign := -1
	if r.View.Top.Lowest {
		sign = 1
	}
	slices.SortFunc(all, func(a, b ranked) int { return cmp.Or(sign*cmp.Compare(a.value, b.value), strings.Compare(a.id, b.id)) })
	b := []byte(`{"view":"top","values":[`)
	for _, entity := range all[:min(len(all), r.View.Top.Count)] {
		b = r.appendPeriod(comma(b), entity.id)
	}
	return append(b, "]}"...)
}
