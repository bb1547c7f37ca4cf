package route

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

// check asks both the cache and the upstream for some views of a sample, and mends what differs.
func (c *Checker) check(ctx context.Context, s sample, chosen func(*metric.View) bool) {
	var views []*metric.View
	for _, route := range s.plan.Routes() {
		if checkable(route) && chosen(route.View) {
			views = append(append(views, route.View), route.Company...)
		}
	}
	views = slices.DeleteFunc(s.plan.Request().Views(), func(view *metric.View) bool { return !slices.Contains(views, view) })
	if len(views) > 0 {
		request := metric.RequestFor(fewOf(s.plan.Request().IDs, views), views...)
		c.options.Sidecar.outcomes.WithLabelValues(string(c.compare(ctx, c.callerFor(ctx, s), request))).Inc()
	}
}

func (c *Checker) compare(ctx context.Context, caller fragment.Caller, request *metric.Request) outcome {
	engine := c.options.Engine
	sidecar := c.options.Sidecar.options
	mark := sidecar.Definitions.Mark()
	plan, err := engine.Plan(ctx, caller, request.Body(), fragment.AnyOrigin)
	if err != nil {
		return skipped
	}
	pin, err := sidecar.Epochs.Present(epoch.RelationsOf(plan.Reads()), 0)(ctx)
	if err != nil {
		return skipped
	}
	ours, err := engine.Answer(ctx, fragment.Ask{Plan: plan, Caller: caller, Pin: epoch.Ready(pin), Authorize: fragment.Internal})
	if err != nil {
		return skipped
	}
	began := time.Now()
	theirs, err := c.options.Client.Results(ctx, caller, request.Body())
	if err != nil || theirs.Status != http.StatusOK {
		return skipped
	}
	c.options.Learner.NoteCall(began, nil) // the same numbers may come from other tables now
	differences, err := Compare(ours.Reply.Body, theirs.Body)
	differences = slices.DeleteFunc(differences, provesNothing)
	if err == nil && len(differences) == 0 {
		return agreed
	}
	var keys []string
	for _, selection := range request.Metrics {
		keys = append(keys, selection.Metric.Key)
	}
	if err != nil || !sameData(ctx, pin, plan.Reads()) || !sidecar.Definitions.BuiltInSince(ctx, mark, caller, keys) {
		return skipped
	}
	for _, d := range differences {
		c.mend(ctx, caller, plan, d)
	}
	return disagreed
}

// provesNothing reports whether a difference may be due to a query that failed.
func provesNothing(d Difference) bool {
	emptyAbsences := d.Metric == string(metric.AbsenceView) && (d.Ours == "0 items" || d.Theirs == "0 items")
	return d.Failed || emptyAbsences
}

// mend drops the entries of what differs. A member beside the metrics is stored with all of them.
func (c *Checker) mend(ctx context.Context, caller fragment.Caller, plan *fragment.Plan, d Difference) {
	sidecar := c.options.Sidecar
	concerned := map[string]bool{}
	ownSQL := map[*metric.Metric]bool{}
	aboutOneSubject := false
	for _, route := range plan.Routes() {
		aboutOneSubject = aboutOneSubject || route.View.Subject() == d.Metric
	}
	for _, route := range plan.Routes() {
		if !aboutOneSubject || route.View.Subject() == d.Metric {
			concerned[route.View.Subject()] = true
			ownSQL[route.View.Metric] = ownSQL[route.View.Metric] || !route.Authorizes
		}
	}
	for m, computedByUs := range ownSQL {
		if r, err := sidecar.current(ctx, caller); computedByUs && err == nil {
			sidecar.bar(ctx, r, m, d.Path)
		}
	}
	for name := range concerned {
		sidecar.options.Log.Error("stored results differ from the upstream's on equal epochs, and are dropped on every replica",
			"metric", name, "difference", d.Path)
		c.options.Engine.Drop(ctx, name)
		c.strike(ctx, name)
	}
}
