package warm

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

const (
	// forgetAfter spans a long weekend.
	forgetAfter = 4 * 24 * time.Hour
	mostUsed    = 4096
	// A population keeps its filters in memory, so one with more than a dashboard would send is not followed.
	mostFilterBytes = 4096
	aheadOfMidnight = 30 * time.Minute
)

// use is how a population has been read.
type use struct {
	population fragment.Population
	reads      int
	last       time.Time
}

// Used takes note that a request was read out of populations.
func (m *Maintainer) Used(populations []fragment.Population) {
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastRead = now
	for _, p := range populations {
		u := m.uses[p.ID()]
		if u == nil {
			// Twice the limit leaves room for newcomers until targets drops the least used.
			if len(m.uses) >= 2*mostUsed || len(p.View().Filters) > 0 && len(metric.Marshal(p.View().Filters)) > mostFilterBytes {
				continue
			}
			u = &use{population: p}
			m.uses[p.ID()] = u
		}
		u.reads, u.last = u.reads+1, now
	}
}

// targets lists what to keep built, most wanted first: what is in use, then the windows.
func (m *Maintainer) targets(now time.Time) (targets []fragment.Population) {
	m.mu.Lock()
	// Reads fade as the last one recedes, so that the favourites of a past day make way.
	worth := func(u *use) float64 { return float64(u.reads) / (1 + now.Sub(u.last).Hours()/24*float64(u.reads)) }
	for _, u := range slices.SortedFunc(maps.Values(m.uses), func(a, b *use) int { return cmp.Compare(worth(b), worth(a)) }) {
		if now.Sub(u.last) > forgetAfter || len(targets) == mostUsed {
			delete(m.uses, u.population.ID())
		} else {
			targets = append(targets, u.population)
		}
	}
	m.mu.Unlock()
	return append(targets, m.windows(now)...)
}

// windows returns the populations of every catalog metric for today's windows, and for tomorrow's as midnight nears.
func (m *Maintainer) windows(now time.Time) []fragment.Population {
	catalog, periods := m.Catalog(), Windows(m.Names, now.In(m.Zone))
	for _, period := range Windows(m.Names, now.Add(aheadOfMidnight).In(m.Zone)) {
		if !slices.Contains(periods, period) {
			periods = append(periods, period)
		}
	}
	if catalog == m.windowed.catalog && slices.Equal(periods, m.windowed.periods) {
		return m.windowed.populations
	}
	m.windowed.catalog, m.windowed.periods, m.windowed.populations = catalog, periods, nil
	for _, period := range periods {
		for _, tenant := range m.Tenants {
			for _, definition := range catalog.Sorted() {
				view := &metric.View{Kind: metric.PeerView, Tenant: tenant, Metric: definition, Period: period}
				if !m.Policy.TenantPeers && definition.EntityType == metric.Person {
					view.CohortKey = definition.CohortKey
				}
				if definition.Source.SQL == "" && (definition.EntityType == metric.Person || m.Policy.TenantMetrics) {
					m.windowed.populations = append(m.windowed.populations, m.Engine.Populations(view)...)
				}
			}
		}
	}
	return m.windowed.populations
}
