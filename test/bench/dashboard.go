package main

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/metric"
)

// dashboard builds the screens of Insight's dashboard from a site's own listing of metrics.
type dashboard struct {
	people []string // shuffled
	last   time.Time
	twins  bool
	// sections holds the keys of each part of a person's page, and mixed takes from them in turn.
	sections [][]string
	mixed    []string
	charted  []string // the first ranks the repositories
}

type listedMetric struct {
	Key          string   `json:"metric_key"`
	EntityType   string   `json:"entity_type"`
	Dimensions   []string `json:"dimensions"`
	Enabled      bool     `json:"is_enabled"`
	Origin       string   `json:"origin"`
	SchemaStatus string   `json:"schema_status"`
}

func (m listedMetric) onPersonPage() bool {
	available := m.Enabled && m.SchemaStatus != "error"
	return available && m.Origin == "builtin" && cmp.Or(m.EntityType, "person") == "person" // not every release names it
}

// readDashboard takes its metrics from the listing of the analytics service at url.
func readDashboard(s *site, url string) dashboard {
	var listing struct {
		Metrics []listedMetric `json:"metrics"`
	}
	check(json.Unmarshal(s.get(url, "/v1/metric-definitions"), &listing))
	d := dashboard{people: slices.Clone(s.people), twins: s.twins}
	rand.New(rand.NewPCG(7, 7)).Shuffle(len(d.people), reflect.Swapper(d.people))
	// Ten days back, so that a month spans two partitions as it mostly does.
	d.last = must(time.Parse(time.DateOnly, s.sql("SELECT max(metric_date) - 10 FROM "+s.table)))

	slices.SortFunc(listing.Metrics, func(a, b listedMetric) int { return cmp.Compare(a.Key, b.Key) })
	var keys []string
	for _, m := range listing.Metrics {
		if !m.onPersonPage() {
			continue
		}
		keys = append(keys, m.Key)
		if strings.HasSuffix(m.Key, ".commits") {
			d.charted = slices.Insert(d.charted, 0, m.Key)
		} else if slices.Contains(m.Dimensions, "repository") {
			d.charted = append(d.charted, m.Key)
		}
	}
	if len(d.charted) == 0 {
		check(errors.New("the listing has no available metric with repositories"))
	}
	d.sections = sectionsOf(keys)
	for i := range keys {
		for _, section := range d.sections {
			if i < len(section) {
				d.mixed = append(d.mixed, section[i])
			}
		}
	}
	return d
}

// sectionsOf returns the dashboard's five families of metrics. Other metrics are cut into five equal runs.
func sectionsOf(keys []string) [][]string {
	var sections [][]string
	for _, family := range slices.Sorted(maps.Keys(groupSizes)) {
		members := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !strings.HasPrefix(key, family+".") })
		if len(members) > 0 {
			sections = append(sections, firstOf(members, groupSizes[family]))
		}
	}
	if len(sections) > 0 {
		return sections
	}
	return slices.Collect(slices.Chunk(keys, (len(keys)+4)/5))
}

func (d *dashboard) keepOnly(keys []string) {
	unknown := func(key string) bool { return !slices.Contains(keys, key) }
	d.mixed = slices.DeleteFunc(d.mixed, unknown)
	for i, section := range d.sections {
		d.sections[i] = slices.DeleteFunc(section, unknown)
	}
}

func firstOf(keys []string, most int) []string { return keys[:min(most, len(keys))] }

// days is the window of so many days that ends back days before the last.
func (d dashboard) days(count, back int) metric.Span {
	return metric.Days(d.last.AddDate(0, 0, 1-count-back), d.last.AddDate(0, 0, -back)).Span()
}

func requestFor(ids []string, period metric.Span, keys []string, views ...string) []byte {
	var metrics []string
	for _, key := range keys {
		metrics = append(metrics, rig.Metric(key, views...))
	}
	return rig.Request(ids, period, metrics...)
}

// twoMonths asks for a month's period and peer views, and for the month before: in the same request, or in a twin.
func (d dashboard) twoMonths(ids, keys []string, twinViews ...string) [][]byte {
	month := requestFor(ids, d.days(30, 0), keys, rig.Period, rig.Peer)
	if d.twins {
		return [][]byte{month, requestFor(ids, d.days(30, 30), keys, twinViews...)}
	}
	return [][]byte{rig.CompareTo(month, d.days(30, 30))}
}

func (d dashboard) one(n int) []string { return []string{d.people[n%len(d.people)]} }

func (d dashboard) person(n int) [][]byte {
	headline := firstOf(d.mixed, 9)
	requests := d.twoMonths(d.one(n), headline, rig.Period, rig.Peer)
	requests = append(requests, requestFor(d.one(n), d.days(280, 0), headline, `{"view":"timeseries","bucket":"month"}`))
	for _, section := range d.sections {
		requests = append(requests, d.twoMonths(d.one(n), section, rig.Period)...)
	}
	return requests
}

func (d dashboard) roster(n int) [][]byte {
	var ids []string
	for _, i := range rand.New(rand.NewPCG(5, uint64(n))).Perm(len(d.people))[:min(40, len(d.people))] {
		ids = append(ids, d.people[i])
	}
	slices.Sort(ids)
	return d.twoMonths(ids, firstOf(d.mixed, 17), rig.Period)
}

func (d dashboard) chart(n int) [][]byte {
	series := fmt.Sprintf(`{"view":"timeseries","bucket":"week","dimensions":["repository"],`+
		`"group_limit":{"count":10,"rank_by_metric":%q,"include_remainder":true}}`, d.charted[0])
	return [][]byte{requestFor(d.one(n), d.days(30, 0), firstOf(d.charted, 4), rig.Period, series)}
}
