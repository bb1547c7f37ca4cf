package insight

import (
	"context"
	"fmt"
)

type periodValue struct {
	Entity    string   `json:"entity_id"`
	Value     *float64 `json:"value"`
	CompareTo *float64 `json:"compare_to,omitzero"`
}

const periodSQL = `
SELECT entity, %s AS results, %s AS compared
FROM %s
WHERE entity IN %s
GROUP BY entity`

func (j *job) periods(ctx context.Context, b batch, outcomes map[*view]outcome) {
	compared := "[]"
	if j.request.CompareTo != nil {
		compared = j.aggregates(b, *j.request.CompareTo)
	}
	from := j.everyonesRows(b.source(), j.request.windows()...)
	sql := fmt.Sprintf(periodSQL, j.aggregates(b, j.request.Period), compared, from, quoteList(j.entities()))
	rows, err := j.query(ctx, b.comment(), sql)
	if err != nil {
		b.fail(outcomes, err)
		return
	}
	found := byEntity(rows)
	for n, v := range b {
		var values []periodValue
		for _, id := range j.entities() {
			r := found[id]
			values = append(values, periodValue{Entity: id, Value: nth(r.Results, n), CompareTo: nth(r.Compared, n)})
		}
		outcomes[v] = valuesOutcome(v, values)
	}
}
