package warm

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

// oneMetric routes every view to a population of its own.
type oneMetric struct{ catalog *metric.Catalog }

func (r oneMetric) Catalog() *metric.Catalog { return r.catalog }
func (oneMetric) Policy() metric.Policy      { return metric.Policy{} }
func (oneMetric) HasAbsences() bool          { return false }

func (oneMetric) Route(view *metric.View, _ []*metric.View) fragment.Route {
	probe := epoch.DigestOf(string(metric.RequestFor(nil, view).Body()))
	return fragment.Route{Populations: []fragment.Route{{View: view, Probe: probe}}}
}

var (
	commits = &metric.Metric{Key: "commits", EntityType: metric.Person, Source: &metric.Source{}}
	tokyo   = time.FixedZone("", 9*60*60)
	evening = time.Date(2026, 10, 22, 23, 0, 0, 0, tokyo)
)

func newTargets(windows []string, uses ...fragment.Use) *targets {
	routes := oneMetric{&metric.Catalog{Metrics: map[string]*metric.Metric{"commits": commits}}}
	return &targets{
		options: Options{Routes: func(string) fragment.Routes { return routes }, Windows: windows, Tenants: []string{"t"}, Zone: tokyo},
		allUses: func() []fragment.Use { return slices.Clone(uses) },
	}
}

func useOf(from, to string, requests int) fragment.Use {
	first, _ := time.Parse(time.DateOnly, from)
	last, _ := time.Parse(time.DateOnly, to)
	view := &metric.View{Kind: metric.PeriodView, Tenant: "t", Metric: commits, Period: metric.Days(first, last)}
	return fragment.Use{View: view, Kind: view.Kind, Requests: requests, Last: evening}
}

func (t *targets) expect(test *testing.T, after time.Duration, want string) {
	test.Helper()
	var got []string
	for _, target := range t.list(evening.Add(after).UTC()) {
		view := target.route.View
		got = append(got, view.Period.Span().From[5:]+".."+view.Period.Span().To[5:]+view.Relay.CompareTo.To)
	}
	if fmt.Sprint(got) != want {
		test.Errorf("%s after 23:00 there: got %v, want %s", after, got, want)
	}
}

func TestTomorrowsWindowsAreWantedBeforeLocalMidnight(t *testing.T) {
	week := newTargets([]string{"week"})
	week.expect(t, 0, "[10-15..10-21 10-08..10-14]")
	week.expect(t, 45*time.Minute, "[10-15..10-21 10-08..10-14 10-16..10-22 10-09..10-15]")
	week.expect(t, 61*time.Minute, "[10-16..10-22 10-09..10-15]")
}

func TestMostUsedComeFirstAndOthersAreDropped(t *testing.T) {
	used := newTargets(nil, useOf("2026-01-01", "2026-01-31", 3), useOf("2026-02-01", "2026-02-28", 9), useOf("2026-03-01", "2026-03-31", 2))
	used.expect(t, 0, "[02-01..02-28 01-01..01-31]")
	used.expect(t, 2*time.Hour, "[02-01..02-28 01-01..01-31]")
	used.expect(t, forgetAfter+time.Minute, "[]")
}

func TestWindowThatEndsYesterdayRollsOn(t *testing.T) {
	month := useOf("2026-09-22", "2026-10-21", 5)
	month.View.Relay.CompareTo = metric.Span{From: "2026-08-22", To: "2026-09-21"}
	rolling := newTargets(nil, month, useOf("2026-10-12", "2026-10-21", 4), useOf("2026-10-02", "2026-10-11", 3))
	rolling.expect(t, 45*time.Minute,
		"[09-22..10-212026-09-21 09-23..10-222026-09-22 10-12..10-21 10-13..10-22 10-02..10-11 10-03..10-12]")
	rolling.expect(t, 58*time.Hour, "[09-25..10-242026-09-24 10-15..10-24 10-05..10-14]")
}
