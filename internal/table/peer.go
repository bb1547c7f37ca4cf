package table

import (
	"math"
	"slices"

	"github.com/metricache/metricache/internal/metric"
)

const (
	wholeTenant = -1
	noCohort    = -2
	// Sorting a pool of up to about this many is as quick as looking it up.
	smallPool = 128
)

// peerAppender returns a writer of peer rows that works out each pool's statistics once.
func (r Readout) peerAppender() func(b []byte, id string) []byte {
	statistics := map[int][]byte{}
	return func(b []byte, id string) []byte {
		pool, target := wholeTenant, r.value(id)
		if r.View.CohortKey != "" {
			cohort, found := r.Basis[1].entity(id)
			switch {
			case !found:
				return b
			case len(cohort) == 0:
				pool, target = noCohort, Null
			default:
				pool = cohort.uint()
			}
		}
		if statistics[pool] == nil {
			statistics[pool] = r.statistics(r.pool(pool))
		}
		return append(appendMember(openRow(b, id), "target_value", target), statistics[pool]...)
	}
}

// sortedPool is the count of a pool's values, then those that are not NaN in rising order.
type sortedPool []byte

func (r Readout) pool(pool int) sortedPool {
	if pool == noCohort {
		return appendFloat(nil, 0)
	}
	values, size := r.Basis[0], r.Basis[0].count()
	var members cursor
	if pool != wholeTenant {
		members, _ = r.Basis[1].find(cohortRecordKey(pool))
		size = len(members) / 2
	}
	build := func() []byte {
		found := make([]float64, 0, size)
		if pool == wholeTenant {
			for i := range size {
				payload := cursor(values.record(i).payload)
				found = append(found, payload.float())
			}
		}
		for len(members) > 0 {
			payload, _ := values.find(r.Basis[1].record(members.uint()).key)
			found = append(found, payload.float())
		}
		found = slices.DeleteFunc(found, isNull)
		sorted := appendFloat(make([]byte, 0, 8+8*len(found)), float64(len(found)))
		found = slices.DeleteFunc(found, math.IsNaN)
		slices.Sort(found)
		for _, value := range found {
			sorted = appendFloat(sorted, value)
		}
		return sorted
	}
	if r.Pools == nil || size <= smallPool {
		return build()
	}
	return r.Pools(pool, build)
}

func (p sortedPool) at(i int) float64 {
	rest := cursor(p)
	rest.take(8 * i)
	return rest.float()
}

// quantile is ClickHouse's quantileExact, or Null if the pool is too small to disclose.
func (p sortedPool) quantile(level float64) float64 {
	n := len(p)/8 - 1
	if p.at(0) < metric.MinPeers || n < 1 {
		return Null
	}
	return p.at(1 + min(n-1, int(level*float64(n))))
}

// statistics returns the end of a peer row.
func (r Readout) statistics(pool sortedPool) []byte {
	b := make([]byte, 0, 128)
	b = appendMember(b, "p25", pool.quantile(0.25))
	b = appendMember(b, "median", pool.quantile(0.5))
	b = appendMember(b, "p75", pool.quantile(0.75))
	b = appendMember(b, "min", pool.quantile(0))
	b = appendMember(b, "max", pool.quantile(1))
	b = appendMember(b, "n", pool.at(0))
	if r.View.Quantiles != nil {
		b = append(b, `,"quantiles":[`...)
		for _, level := range r.View.Quantiles {
			b = append(appendMember(appendNumber(append(comma(b), `{"level":`...), level), "value", pool.quantile(level)), '}')
		}
		b = append(b, ']')
	}
	return append(b, '}')
}
