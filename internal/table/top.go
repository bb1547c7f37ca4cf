package table

import (
	"cmp"
	"slices"
	"strings"

	"github.com/metricache/metricache/internal/metric"
)

type scoredEntity struct {
	id    string
	score float64
}

// top reads out the requested entities with the highest or lowest values. A tie goes to the lower id.
func (r Readout) top() []byte {
	var entities []scoredEntity
	ids := r.IDs
	if ids == nil {
		ids = r.Basis[valuesTable].ids()
	}
	for _, id := range ids {
		value := r.value(id)
		if isFinite(value) {
			entities = append(entities, scoredEntity{id: id, score: metric.RoundForRanking(value)})
		}
	}
	if r.View.Top.Lowest {
		slices.SortFunc(entities, lowestFirst)
	} else {
		slices.SortFunc(entities, highestFirst)
	}
	count := min(len(entities), r.View.Top.Count)

	b := []byte(`{"view":"top","values":[`)
	for _, entity := range entities[:count] {
		b = startItem(b)
		b = r.appendPeriodRow(b, entity.id)
	}
	return append(b, "]}"...)
}

func lowestFirst(a, b scoredEntity) int {
	return cmp.Or(cmp.Compare(a.score, b.score), strings.Compare(a.id, b.id))
}

func highestFirst(a, b scoredEntity) int {
	return cmp.Or(cmp.Compare(b.score, a.score), strings.Compare(a.id, b.id))
}
