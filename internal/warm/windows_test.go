package warm

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

func TestWindowsEndYesterdayAndHaveTwins(t *testing.T) {
	for _, c := range [][3]string{
		{"week", "2026-10-22", "2026-10-15/2026-10-21 2026-10-08/2026-10-14"},
		{"month", "2026-10-22", "2026-09-22/2026-10-21 2026-08-22/2026-09-21 2026-08-23/2026-09-21"},
		{"month", "2027-04-01", "2027-03-01/2027-03-31 2027-02-01/2027-02-28 2027-01-29/2027-02-28"},
		{"quarter", "2027-01-01", "2026-10-01/2026-12-31 2026-07-01/2026-09-30"},
		{"year", "2027-01-02", "2026-01-02/2027-01-01 2025-01-02/2026-01-01"},
	} {
		today, _ := time.Parse(time.DateOnly, c[1])
		var got []string
		for _, period := range Windows(c[:1], today) {
			got = append(got, period.Span().From+"/"+period.Span().To)
		}
		if strings.Join(got, " ") != c[2] {
			t.Errorf("the %s on %s is %v", c[0], c[1], got)
		}
	}
}

func newMaintainer(t *testing.T, names ...string) *Maintainer {
	catalog, err := metric.ParseCatalog(metric.File{Content: []byte(
		"{sources: [{source: {key: s, source_ref: t}}], metrics: [{metric_key: m, source_key: s, computation: sum, inputs: [{measure_key: x}]}]}")})
	if err != nil {
		t.Fatal(err)
	}
	registry := prometheus.NewRegistry()
	return New(Options{
		Engine: fragment.New(fragment.Options{Registry: registry}), Catalog: func() *metric.Catalog { return catalog },
		Names: names, Tenants: []string{"t"}, Zone: time.FixedZone("", 9*60*60), Registry: registry,
	})
}

func lastDays(populations []fragment.Population) (days []string) {
	for _, p := range populations {
		days = append(days, p.View().Period.Span().To)
	}
	return days
}

func TestTomorrowsWindowsAreWantedBeforeLocalMidnight(t *testing.T) {
	m := newMaintainer(t, "week")
	for minute, want := range map[int]string{
		0:  "[2026-10-21 2026-10-14]",
		45: "[2026-10-21 2026-10-14 2026-10-22 2026-10-15]",
		61: "[2026-10-22 2026-10-15]",
	} {
		if got := fmt.Sprint(lastDays(m.targets(time.Date(2026, 10, 22, 14, minute, 0, 0, time.UTC)))); got != want {
			t.Errorf("%d minutes past 23:00 there: %s", minute, got)
		}
	}
}

func TestMostUsedComeFirstAndUnreadOnesAreDropped(t *testing.T) {
	m, populations := newMaintainer(t), newMaintainer(t, "week").targets(time.Now())
	m.Used(populations)
	m.Used(populations[1:])
	want := lastDays(populations)
	slices.Reverse(want)
	if got := lastDays(m.targets(time.Now())); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := m.targets(time.Now().Add(forgetAfter + time.Minute)); len(got) > 0 {
		t.Errorf("%d are still kept", len(got))
	}
}
