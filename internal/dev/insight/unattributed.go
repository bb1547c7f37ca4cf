package insight

import (
	"context"
	"fmt"

	"github.com/metricache/metricache/internal/metric"
)

type unattributedValue struct {
	Kind  string   `json:"view"`
	Value *float64 `json:"value"`
}

const unattributedSQL = `
SELECT %s AS result
FROM %s
WHERE tenant_id = %s AND entity_id NOT IN (SELECT email FROM person_map)`

// unattributed adds up the tenant's observations that belong to nobody, whoever was asked for.
func (j *job) unattributed(ctx context.Context, v *view) outcome {
	m := v.metric
	sql := fmt.Sprintf(unattributedSQL, j.aggregate(m, j.request.Period), m.definition.source.from, quote(j.caller.Tenant))
	rows, err := j.query(ctx, "unattributed:"+m.Key, sql)
	if err != nil {
		return outcome{err: err}
	}
	return outcome{body: metric.Marshal(unattributedValue{Kind: v.Kind, Value: rows[0].Result})}
}
