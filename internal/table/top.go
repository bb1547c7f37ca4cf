package table

import (
	"cmp"
	"math"
	"slices"
	"strings"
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
			all = append(all, ranked{id, significant(value)})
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

// significant rounds as a group limit does, so that the last digits of a sum break no tie.
func significant(x float64) float64 {
	scale := math.Pow10(int(min(300, max(0, 11-math.Floor(math.Log10(math.Abs(x)))))))
	return math.Round(x*scale) / scale
}
