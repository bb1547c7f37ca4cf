package table

import (
	"math"
	"testing"

	"github.com/metricache/metricache/internal/metric"
)

var (
	cohortPeers = &metric.View{Kind: metric.PeerView, CohortKey: "org_unit"}
	tenantPeers = &metric.View{Kind: metric.PeerView}
)

const undisclosed = `"p25":null,"median":null,"p75":null,"min":null,"max":null`

func TestPeersAreTheCohort(t *testing.T) {
	values := build(t, periodView,
		valueOf(1, 50), valueOf(2, 10), valueOf(3, 40), valueOf(4, 20), valueOf(5, 30), valueOf(6, Null),
		valueOf(11, 1), valueOf(12, 2), valueOf(13, 3), valueOf(14, 4),
		valueOf(21, 99), valueOf(22, 99))
	cohorts := build(t, cohortsView,
		// Five of these seven have a value, which is just enough.
		memberOf(1, "a"), memberOf(2, "a"), memberOf(3, "a"), memberOf(4, "a"), memberOf(5, "a"),
		memberOf(6, "a"), memberOf(7, "a"),
		// Four of these five do, which is too few.
		memberOf(11, "b"), memberOf(12, "b"), memberOf(13, "b"), memberOf(14, "b"), memberOf(15, "b"),
		// The cohort of 21 is NULL, and 22 is not listed.
		input{id: person(21)})
	checkJSON(t, Readout{View: cohortPeers, IDs: people(1, 12, 7, 22, 21), Basis: []Table{values, cohorts}},
		`{"entity_id":"#1","target_value":50,"p25":20,"median":30,"p75":40,"min":10,"max":50,"n":5}`,
		`{"entity_id":"#12","target_value":2,`+undisclosed+`,"n":4}`,
		`{"entity_id":"#7","target_value":null,"p25":20,"median":30,"p75":40,"min":10,"max":50,"n":5}`,
		``,
		`{"entity_id":"#21","target_value":null,`+undisclosed+`,"n":0}`)
}

func TestPeersAreTheWholeTenant(t *testing.T) {
	values := build(t, periodView,
		valueOf(1, 1), valueOf(2, 2), valueOf(3, 3), valueOf(4, 4), valueOf(5, 5), valueOf(6, Null),
		input{id: "not a UUID", values: []float64{6}})
	view := &metric.View{Kind: metric.PeerView, Quantiles: []float64{0.9, 0.1}}
	// As in quantileExact, the median of an even number of values is the upper of the middle two.
	checkJSON(t, Readout{View: view, IDs: people(2), Basis: []Table{values}},
		`{"entity_id":"#2","target_value":2,"p25":2,"median":4,"p75":5,"min":1,"max":6,"n":6,
		"quantiles":[{"level":0.9,"value":6},{"level":0.1,"value":1}]}`)
}

func TestNaNCountsAsAPeerButHasNoPlaceInTheOrder(t *testing.T) {
	values := build(t, periodView, valueOf(1, math.NaN()), valueOf(2, 2), valueOf(3, 3), valueOf(4, 4), valueOf(5, 5))
	checkJSON(t, Readout{View: tenantPeers, IDs: people(1), Basis: []Table{values}},
		`{"entity_id":"#1","target_value":null,"p25":3,"median":4,"p75":5,"min":2,"max":5,"n":5}`)
}

func TestSmallPoolHidesExtraQuantilesToo(t *testing.T) {
	view := &metric.View{Kind: metric.PeerView, Quantiles: []float64{1}}
	checkJSON(t, Readout{View: view, IDs: people(1), Basis: []Table{build(t, periodView, valueOf(1, 8))}},
		`{"entity_id":"#1","target_value":8,`+undisclosed+`,"n":1,"quantiles":[{"level":1,"value":null}]}`)
}

func TestOnlyLargePoolsAreKeptBetweenReadouts(t *testing.T) {
	var values, cohorts []input
	for n := 1; n <= 400; n++ {
		values = append(values, valueOf(n, float64(n)))
		cohorts = append(cohorts, memberOf(n, "large"))
	}
	cohorts = append(cohorts, memberOf(401, "small"))

	kept := map[int][]byte{}
	lookups := 0
	readout := Readout{
		View:  cohortPeers,
		IDs:   people(1, 401, 2),
		Basis: []Table{build(t, periodView, values...), build(t, cohortsView, cohorts...)},
		Pools: func(pool int, build func() []byte) []byte {
			lookups++
			if kept[pool] == nil {
				kept[pool] = build()
			}
			return kept[pool]
		},
	}
	for range 2 {
		checkJSON(t, readout,
			`{"entity_id":"#1","target_value":1,"p25":101,"median":201,"p75":301,"min":1,"max":400,"n":400}`,
			`{"entity_id":"#401","target_value":null,`+undisclosed+`,"n":0}`,
			`{"entity_id":"#2","target_value":2,"p25":101,"median":201,"p75":301,"min":1,"max":400,"n":400}`)
	}
	if len(kept) != 1 || lookups != 2 {
		t.Errorf("two readouts kept %d pools in %d lookups, want 1 in 2", len(kept), lookups)
	}
}
