package query

import (
	"reflect"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/metric"
)

// Two views with one digest would share their results, so every field that can change one must change the other.
func TestEveryFieldOfAViewChangesItsDigest(t *testing.T) {
	day := time.Date(2026, 9, 1, 0, 0, 0, 0, time.UTC)
	sum := testMetrics["sum"]
	median := testMetrics["median"]
	oneDay := metric.Days(day, day)
	series := *timeseries("sum", metric.Day, by("a"), during(oneDay))
	plain := func(kind metric.Kind) metric.View { return *newView(kind, "sum") }
	changes := map[string]struct {
		base   metric.View
		values []any
	}{
		"Kind":   {plain(""), []any{metric.PeriodView, metric.PeerView, metric.TopView, metric.HistogramView}},
		"Tenant": {series, []any{"a", "b"}},
		"Metric": {series, []any{sum, median}},
		"Period": {series, []any{
			oneDay,
			metric.Days(day.AddDate(500, 0, 0), day.AddDate(500, 0, 0)),
			metric.Days(day.AddDate(600, 0, 0), day.AddDate(600, 0, 0)),
			metric.Days(day, day.AddDate(0, 0, 1)),
			metric.Period{Start: day, End: oneDay.End, Instants: true},
		}},
		"Filters": {series, []any{
			[]metric.Filter(nil),
			[]metric.Filter{{Dimension: "a", Values: []string{"x", "y"}}},
			[]metric.Filter{{Dimension: "a", Values: []string{`x" "y`}}},
			[]metric.Filter{{Dimension: "b", Values: []string{"x", "y"}}},
		}},
		"CohortKey":  {plain(metric.PeerView), []any{"", "a", "b"}},
		"Bucket":     {series, []any{metric.Minute, metric.FiveMinutes, metric.Hour, metric.Day, metric.Week, metric.Month}},
		"Dimensions": {series, []any{[]string(nil), []string{"a"}, []string{"a", "b"}, []string{"b", "a"}}},
		"Limit": {series, []any{
			(*metric.GroupLimit)(nil),
			&metric.GroupLimit{Count: 1, RankBy: sum},
			&metric.GroupLimit{Count: 2, RankBy: sum},
			&metric.GroupLimit{Count: 1, RankBy: median},
			&metric.GroupLimit{Count: 1, RankBy: sum, Remainder: true},
		}},
		"Auto":      {series, []any{false, true}},
		"WithParts": {*timeseries("ratio", metric.Day), []any{false, true}},
		"Quantiles": {plain(metric.PeerView), []any{[]float64(nil), []float64{0.5}, []float64{0.5, 0.9}}},
		"Top": {plain(metric.TopView), []any{
			metric.Top{Count: 1}, metric.Top{Count: 2}, metric.Top{Count: 1, Lowest: true},
		}},
	}
	for field := range reflect.TypeFor[metric.View]().Fields() {
		change := changes[field.Name]
		digests := map[[16]byte]bool{}
		for _, value := range change.values {
			reflect.ValueOf(&change.base).Elem().FieldByName(field.Name).Set(reflect.ValueOf(value))
			digests[Compiler{TenantScope: true}.Digest(&change.base)] = true
		}
		// A page enters the key beside the digest, so that a cursor can name the view whatever the page.
		// Our SQL does not read what is only relayed.
		if field.Name != "Page" && field.Name != "Relay" && len(digests) < max(2, len(change.values)) {
			t.Errorf("%d values of %s give %d digests", len(change.values), field.Name, len(digests))
		}
	}
}
