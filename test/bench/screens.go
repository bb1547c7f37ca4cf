package main

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
)

// screens builds the requests of Insight's dashboard from any catalog.
type screens struct {
	tenant string
	people []string // shuffled
	tables []string
	last   time.Time
	// groups holds the metrics of each family, and mixed takes from them in turn.
	groups  [][]*metric.Metric
	mixed   []*metric.Metric
	charted []*metric.Metric
}

// groupSizes is how many metrics Insight's person page shows of each family.
var groupSizes = map[string]int{"tasks": 15, "git": 10, "collab": 19, "ai": 11, "wiki": 4}

func (b *bench) readScreens(catalog *metric.Catalog) screens {
	s := screens{tables: []string{query.CohortTable}}
	families := map[string][]*metric.Metric{}
	for _, m := range catalog.Sorted() {
		family, _, _ := strings.Cut(m.Key, ".")
		if m.EntityType != metric.Person || m.CohortKey == "" || m.Computation.Extended() || len(families[family]) == cmp.Or(groupSizes[family], 50) {
			continue
		}
		families[family] = append(families[family], m)
		if !slices.Contains(s.tables, m.Source.Table) {
			s.tables = append(s.tables, m.Source.Table)
		}
		if slices.Contains(m.Dimensions, "repository") {
			s.charted = append(s.charted, m)
		}
	}
	for _, family := range slices.Sorted(maps.Keys(families)) {
		s.groups = append(s.groups, families[family])
	}
	for i := range 50 {
		for _, group := range s.groups {
			if i < len(group) {
				s.mixed = append(s.mixed, group[i])
			}
		}
	}
	isCommits := func(m *metric.Metric) bool { return strings.HasSuffix(m.Key, ".commits") }
	if at := slices.IndexFunc(s.charted, isCommits); at > 0 {
		s.charted[0], s.charted[at] = s.charted[at], s.charted[0]
	}
	s.tenant = b.sql("SELECT tenant_id FROM " + query.CohortTable + " GROUP BY tenant_id ORDER BY count() DESC LIMIT 1")
	s.people = strings.Fields(b.sql("SELECT entity_id FROM " + query.CohortTable + " WHERE tenant_id = '" + s.tenant + "' ORDER BY cityHash64(entity_id)"))
	// Ten days back, so that a month spans two partitions as it mostly does.
	s.last = must(time.Parse(time.DateOnly, b.sql("SELECT max(metric_date) - 10 FROM "+s.tables[1])))
	return s
}

func (s screens) days(count, back int) metric.Span {
	return metric.Days(s.last.AddDate(0, 0, 1-count-back), s.last.AddDate(0, 0, -back)).Span()
}

func ask(ids []string, period metric.Span, metrics []*metric.Metric, most int, views ...string) []byte {
	var spelled []string
	for _, m := range metrics[:min(most, len(metrics))] {
		spelled = append(spelled, rig.Metric(m.Key, views...))
	}
	return rig.Request(ids, period, spelled...)
}

func (s screens) one(n int) []string { return []string{s.people[n%len(s.people)]} }

func (s screens) person(n int) [][]byte {
	ids, month, twin := s.one(n), s.days(30, 0), s.days(30, 30)
	requests := [][]byte{
		ask(ids, month, s.mixed, 9, rig.Period, rig.Peer),
		ask(ids, twin, s.mixed, 9, rig.Period, rig.Peer),
		ask(ids, s.days(280, 0), s.mixed, 9, `{"view":"timeseries","bucket":"month"}`),
	}
	for _, group := range s.groups {
		requests = append(requests, ask(ids, month, group, 50, rig.Period, rig.Peer), ask(ids, twin, group, 50, rig.Period))
	}
	return requests
}

func (s screens) roster(n int) [][]byte {
	var ids []string
	for _, i := range rand.New(rand.NewPCG(5, uint64(n))).Perm(len(s.people))[:min(40, len(s.people))] {
		ids = append(ids, s.people[i])
	}
	slices.Sort(ids)
	return [][]byte{ask(ids, s.days(30, 0), s.mixed, 17, rig.Period, rig.Peer), ask(ids, s.days(30, 30), s.mixed, 17, rig.Period)}
}

func (s screens) chart(n int) [][]byte {
	return [][]byte{ask(s.one(n), s.days(30, 0), s.charted, 4, rig.Period, fmt.Sprintf(
		`{"view":"timeseries","bucket":"week","dimensions":["repository"],"group_limit":{"count":10,"rank_by_metric":%q,"include_remainder":true}}`, s.charted[0].Key))}
}
