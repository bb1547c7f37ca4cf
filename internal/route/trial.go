package route

import (
	"context"
	"errors"
	"regexp"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

// outcome is how a comparison with the upstream went.
type outcome string

const (
	agreed    outcome = "agreed"
	disagreed outcome = "disagreed"
	skipped   outcome = "skipped"
)

// trialResult is the outcome for one view.
type trialResult struct {
	outcome outcome
	path    string // of the difference
	// valueless says that it was skipped because both had only nulls, and err that it was for an error.
	valueless bool
	err       error
}

// try has both origins compute some views of one request, and records where our SQL agreed and where it did not.
func (s *Sidecar) try(
	ctx context.Context, r *routes, caller fragment.Caller, ids []string, views []*metric.View,
) map[*metric.View]trialResult {
	o := s.options
	batch := fragment.Batch{Caller: caller, Request: metric.RequestFor(ids, views...), HasAbsences: r.HasAbsences()}
	var reads []epoch.Read
	for _, view := range views {
		route := r.toUpstream(view, nil)
		reads = append(reads, route.Reads...)
		batch.Wants = append(batch.Wants, &fragment.Want{Route: &route, IDs: ids})
	}
	// For the cache, both origins make sure of what they have read: no swapped table, and no custom metric.
	batch.Purpose = fragment.ForCache
	pin, pinErr := o.Epochs.Present(epoch.RelationsOf(reads), 0)(ctx)
	batch.Pin = pin
	theirs := o.Upstream.Load(ctx, batch)
	results := map[*metric.View]trialResult{}
	if err := theirs[batch.Wants[0]].Err; err != nil { // the caller may not even see these entities
		for _, view := range views {
			results[view] = trialResult{outcome: skipped, err: err}
		}
		return results
	}
	ours := o.Warehouse.Load(ctx, batch)
	held := pinErr == nil && sameData(ctx, pin, reads)

	for _, want := range batch.Wants {
		view := want.Route.View
		result := judge(ids, ours[want], theirs[want])
		if result.outcome == disagreed && !held {
			result = trialResult{outcome: skipped}
		}
		results[view] = result
		switch result.outcome {
		case agreed:
			o.Knowledge.add(ctx, r.inputs.learned.revision, fact{Agreed: r.trialOf(view)})
		case disagreed:
			s.bar(ctx, r, view.Metric, result.path)
		}
	}
	return results
}

// sameData reports whether all who have read since a pin was taken have read the same rows.
func sameData(ctx context.Context, pin epoch.Pin, reads []epoch.Read) bool {
	return !pin.Epochs().Disputed(reads) && pin.Confirm(ctx, reads) == nil
}

// bar leaves a metric to the upstream for the rest of its revision, on every replica.
func (s *Sidecar) bar(ctx context.Context, r *routes, m *metric.Metric, path string) {
	s.options.Log.Error("our SQL disagrees with the upstream, which computes the metric from now on", "metric", m.Key, "difference", path)
	s.options.Knowledge.add(ctx, r.inputs.learned.revision, fact{Disagreed: r.trialOfMetric(m)})
}

// hasValue finds a number in a result. A peer row counts only with its statistics.
var hasValue = regexp.MustCompile(`"(value|total|median|count)":-?\d`)

func judge(ids []string, ours, theirs fragment.Result) trialResult {
	if _, missing := errors.AsType[*metric.MissingRelationError](ours.Err); missing && theirs.Substitute == nil {
		return trialResult{outcome: disagreed, path: "its table"}
	}
	if ours.Err != nil || theirs.Private || theirs.Substitute != nil {
		return trialResult{outcome: skipped, err: ours.Err}
	}
	pairs := [][2]fragment.Fragment{{ours.Whole, theirs.Whole}}
	if ours.ByEntity != nil {
		pairs = nil
		for _, id := range ids {
			pairs = append(pairs, [2]fragment.Fragment{ours.ByEntity[id], theirs.ByEntity[id]})
		}
	}
	anyValue := false
	for _, pair := range pairs {
		if pair[1].Enveloped() {
			return trialResult{outcome: disagreed, path: "the members around its view"}
		}
		our, _ := pair[0].JSON()
		their, _ := pair[1].JSON()
		if d := metric.Differ("view", our, their); d != nil {
			return trialResult{outcome: disagreed, path: d.Path}
		}
		anyValue = anyValue || hasValue.Match(their)
	}
	if !anyValue {
		return trialResult{outcome: skipped, valueless: true}
	}
	return trialResult{outcome: agreed}
}
