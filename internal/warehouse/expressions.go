package warehouse

import (
	"context"
	"slices"

	"github.com/maypok86/otter/v2"

	"github.com/metricache/metricache/internal/metric"
)

// A mapped source's expressions can call now(), or read another table, and its results then have no epoch.
// Only ClickHouse can tell, and a route may not wait for that. So the first load asks, and stores nothing unless all is well.

// mappedSources returns those whose expressions shape a view.
func mappedSources(view *metric.View) []*metric.Source {
	var sources []*metric.Source
	for _, basis := range view.Basis() {
		for _, m := range basis.Metrics() {
			source := m.Source
			if basis.Kind == metric.CohortsView {
				source = m.Cohorts
			}
			if source != nil && source.Mapping != nil {
				sources = append(sources, source)
			}
		}
	}
	return sources
}

// knownProblem returns why a view's expressions keep it from being cached, as far as that is known.
func (o *Origin) knownProblem(view *metric.View) string {
	for _, source := range mappedSources(view) {
		if problem, _ := o.problems.GetIfPresent(source); problem != "" {
			return problem
		}
	}
	return ""
}

// JudgeExpressions returns why a source's expressions keep it from being cached, or an empty string.
func (o *Origin) JudgeExpressions(ctx context.Context, source *metric.Source) (string, error) {
	return o.problems.Get(ctx, source, otter.LoaderFunc[*metric.Source, string](o.analyse))
}

func (o *Origin) analyse(ctx context.Context, source *metric.Source) (string, error) {
	selection := o.compiler.Expressions(source)
	if selection == "" {
		return "", nil
	}
	problem, err := o.options.Client.WhyUnsteady(ctx, selection)
	if problem != "" {
		problem = "an expression of " + source.Key + " " + problem
	}
	return problem, err
}

// mayStore reports whether a view's expressions are known to depend on nothing but their table's rows.
func (o *Origin) mayStore(ctx context.Context, view *metric.View) bool {
	return !slices.ContainsFunc(mappedSources(view), func(source *metric.Source) bool {
		problem, err := o.JudgeExpressions(ctx, source)
		return problem != "" || err != nil
	})
}
