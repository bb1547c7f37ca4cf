package insight

import (
	"context"
	"fmt"
	"slices"
)

// minPeers is the fewest values of which statistics are shown.
const minPeers = 5

type peerValue struct {
	Entity string   `json:"entity_id"`
	Target *float64 `json:"target_value"`
	P25    *float64 `json:"p25"`
	Median *float64 `json:"median"`
	P75    *float64 `json:"p75"`
	Min    *float64 `json:"min"`
	Max    *float64 `json:"max"`
	N      int      `json:"n"`
}

// Like Insight's, this query aggregates everyone, whoever was asked for.
const peerSQL = `
SELECT members.entity_id AS entity, members.cohort_id AS cohort, totals.results AS results
FROM metric_entity_cohorts_current AS members
LEFT JOIN (SELECT entity AS person, %s AS results FROM %s GROUP BY person) AS totals
    ON totals.person = members.entity_id
WHERE members.tenant_id = %s`

func (j *job) peers(ctx context.Context, b batch, outcomes map[*view]outcome) {
	period := j.request.Period
	sql := fmt.Sprintf(peerSQL, j.aggregates(b, period), j.everyonesRows(b.source(), period), quote(j.caller.Tenant))
	rows, err := j.query(ctx, b.comment(), sql)
	if err != nil {
		b.fail(outcomes, err)
		return
	}
	members := byEntity(rows)
	for n, v := range b {
		pools := sortedPools(rows, n)
		var values []peerValue
		for _, id := range j.entities() {
			member, listed := members[id]
			if !listed {
				continue
			}
			value := peerValue{Entity: id}
			if member.Cohort != nil {
				value.Target = nth(member.Results, n)
				value.summarize(pools[*member.Cohort])
			}
			values = append(values, value)
		}
		outcomes[v] = valuesOutcome(v, values)
	}
}

// sortedPools returns each cohort's values of a batch's nth metric.
func sortedPools(rows []row, n int) map[string][]float64 {
	pools := map[string][]float64{}
	for _, r := range rows {
		value := nth(r.Results, n)
		if r.Cohort != nil && value != nil {
			pools[*r.Cohort] = append(pools[*r.Cohort], *value)
		}
	}
	for _, pool := range pools {
		slices.Sort(pool)
	}
	return pools
}

func (p *peerValue) summarize(sorted []float64) {
	p.N = len(sorted)
	if p.N < minPeers {
		return
	}
	middle := (sorted[(p.N-1)/2] + sorted[p.N/2]) / 2
	p.Min = &sorted[0]
	p.P25 = &sorted[p.N/4]
	p.Median = &middle
	p.P75 = &sorted[p.N*3/4]
	p.Max = &sorted[p.N-1]
}
