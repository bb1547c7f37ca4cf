package upstream

import (
	"bytes"
	"slices"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

// packIntoCalls groups wants into few lists, each of which one request can ask for.
func packIntoCalls(wants []*fragment.Want) [][]*fragment.Want {
	var calls [][]*fragment.Want
	for _, want := range wants {
		at := slices.IndexFunc(calls, func(call []*fragment.Want) bool { return fitOneRequest(append(slices.Clip(call), want)) })
		if at < 0 {
			at = len(calls)
			calls = append(calls, nil)
		}
		calls[at] = append(calls[at], want)
	}
	return calls
}

// fitOneRequest reports whether a request for all of wants gives each the result that its key names.
// A request has each metric once, and a view that minds its company must have exactly its own.
func fitOneRequest(wants []*fragment.Want) bool {
	byMetric := map[string][]byte{}
	company := map[string]bool{}
	for _, want := range wants {
		route := want.Route
		for i, view := range append([]*metric.View{route.View}, route.Company...) {
			spelled := metric.RequestFor(nil, view).Body()
			if other, taken := byMetric[view.Metric.Key]; taken && !bytes.Equal(other, spelled) {
				return false
			}
			byMetric[view.Metric.Key] = spelled
			if i > 0 || route.IsCompany {
				company[view.Metric.Key] = true
			}
		}
	}
	hasStrangers := func(want *fragment.Want) bool {
		return want.Route.MindsCompany && len(company) != 1+len(want.Route.Company)
	}
	return len(byMetric) <= metric.MaxMetrics && !slices.ContainsFunc(wants, hasStrangers)
}

// viewsOfCall returns the views of the request for wants that fit one: their own, and their company.
func viewsOfCall(wants []*fragment.Want) []*metric.View {
	if view := wants[0].Route.View; view.Kind == metric.AbsenceView { // the cheapest view brings the absences
		return []*metric.View{view.As(metric.PeriodView)}
	}
	var views []*metric.View
	for _, want := range wants {
		views = append(views, want.Route.View)
	}
	for _, want := range wants {
		for _, other := range want.Route.Company {
			sameMetric := func(view *metric.View) bool { return view.Metric.Key == other.Metric.Key }
			if !slices.ContainsFunc(views, sameMetric) {
				views = append(views, other)
			}
		}
	}
	return views
}
