package route

import (
	"github.com/metricache/metricache/internal/metric"
)

// SampleViews returns one of each view that a metric supports, in groups that fit one request each.
func SampleViews(m *metric.Metric, tenant string, period metric.Period) [][]*metric.View {
	view := func(kind metric.Kind, bucket metric.Bucket, dimensions ...string) *metric.View {
		return &metric.View{Kind: kind, Tenant: tenant, Metric: m, Period: period, Bucket: bucket, Dimensions: dimensions}
	}
	plain := []*metric.View{view(metric.PeriodView, ""), view(metric.TimeseriesView, metric.Week)}
	if m.CohortKey != "" && m.EntityType == metric.Person {
		plain = append(plain, view(metric.PeerView, ""))
	}
	if m.Computation.HasHistogram() {
		plain = append(plain, view(metric.HistogramView, ""))
	}
	if len(m.Dimensions) == 0 {
		return [][]*metric.View{plain}
	}
	limited := view(metric.TimeseriesView, metric.Month, m.Dimensions[len(m.Dimensions)-1])
	limited.Limit = &metric.GroupLimit{Count: 3, RankBy: m, Remainder: true}
	return [][]*metric.View{plain, {view(metric.BreakdownView, "", m.Dimensions[0]), limited}}
}
