package table

import (
	"math"
	"slices"

	"github.com/metricache/metricache/internal/metric"
)

// A pool is the entities that someone is compared with. It is named by its cohort's number, or by one of these.
const (
	wholeTenant = -1
	noCohort    = -2 // the empty pool of an entity whose cohort is NULL
)

// Sorting a pool of up to about this many is as quick as looking it up.
const smallPool = 128

// poolOf returns an entity's pool, or false if the cohort table does not list the entity.
func (r Readout) poolOf(id string) (int, bool) {
	if r.View.CohortKey == "" {
		return wholeTenant, true
	}
	cohort, listed := r.Basis[cohortsTable].entity(id)
	if len(cohort) == 0 {
		return noCohort, listed
	}
	return cohort.uint(), true
}

// sortedPool returns the values of a pool's members.
func (r Readout) sortedPool(pool int) sortedPool {
	switch pool {
	case noCohort:
		return sortPool(nil)
	case wholeTenant:
		return r.cachedPool(pool, r.Basis[valuesTable].count(), r.tenantValues)
	default:
		members, _ := r.Basis[cohortsTable].find(cohortRecordKey(pool))
		size := len(members) / 2 // an estimate: most positions take two bytes
		return r.cachedPool(pool, size, func() []float64 { return r.cohortValues(members, size) })
	}
}

// cachedPool sorts a pool's values, unless the pool is large and Pools already has them.
func (r Readout) cachedPool(pool, size int, values func() []float64) sortedPool {
	if r.Pools == nil || size <= smallPool {
		return sortPool(values())
	}
	return r.Pools(pool, func() []byte { return sortPool(values()) })
}

func (r Readout) tenantValues() []float64 {
	table := r.Basis[valuesTable]
	values := make([]float64, table.count())
	for i := range values {
		_, payload := table.record(i)
		values[i] = payload.float()
	}
	return values
}

// cohortValues returns the values of members, which lists positions in the cohort table.
func (r Readout) cohortValues(members cursor, size int) []float64 {
	values := make([]float64, 0, size)
	for len(members) > 0 {
		key, _ := r.Basis[cohortsTable].record(members.uint())
		payload, _ := r.Basis[valuesTable].find(key)
		values = append(values, payload.float())
	}
	return values
}

// sortedPool is packed floats: the number of peers, and then their values in rising order.
type sortedPool []byte

// sortPool packs values, and overwrites them. A Null is no peer. Any other NaN is one, but has no place in the order.
func sortPool(values []float64) sortedPool {
	values = slices.DeleteFunc(values, isNull)
	peers := len(values)
	values = slices.DeleteFunc(values, math.IsNaN)
	slices.Sort(values)

	pool := make([]byte, 0, floatBytes*(1+len(values)))
	pool = appendFloat(pool, float64(peers))
	for _, value := range values {
		pool = appendFloat(pool, value)
	}
	return pool
}

func (p sortedPool) float(i int) float64 {
	rest := cursor(p)
	rest.take(floatBytes * i)
	return rest.float()
}

func (p sortedPool) peers() float64 { return p.float(0) }

// quantile is ClickHouse's quantileExact, or Null if the pool is too small to disclose.
func (p sortedPool) quantile(level float64) float64 {
	count := len(p)/floatBytes - 1
	if p.peers() < metric.MinPeers || count < 1 {
		return Null
	}
	index := min(count-1, int(level*float64(count)))
	return p.float(1 + index)
}
