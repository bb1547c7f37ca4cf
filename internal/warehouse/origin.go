// Package warehouse computes fragments with our own SQL on ClickHouse.
package warehouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
	"github.com/metricache/metricache/internal/table"
)

// maxTableBytes caps a result that is needed whatever its size, such as the values of all peers.
const maxTableBytes = 64 << 20

// Origin is a fragment.Origin.
type Origin struct {
	Client   *Client
	Compiler query.Compiler
	Queries  *flow.Fair

	// Optional counts the memory of the populations being built that a request could do without.
	Optional atomic.Int64
}

// Compute runs as few queries as the wants allow, side by side. It runs them
// again while an automatic bucket turns out too fine, which only the data can show.
func (o *Origin) Compute(ctx context.Context, call fragment.Call) (fragment.Computed, error) {
	for compiler := o.Compiler; ; {
		readouts, failures, err := o.gather(ctx, compiler, call)
		_, limited := errors.AsType[*metric.LimitError](err)
		switch {
		case errors.Is(err, errManyGroups) && slices.ContainsFunc(call.Wants, ranksEveryone):
			return o.computeWithout(ctx, call, ranksEveryone)
		case errors.Is(err, errManyGroups):
			compiler.RankApart = true
			continue
		case (limited || code(err) != 0) && !call.Background && slices.ContainsFunc(call.Wants, forEveryone):
			return o.computeWithout(ctx, call, forEveryone)
		case err != nil:
			return fragment.Computed{}, err
		}
		if wants, changed := coarsen(call.Wants, failures); changed {
			call.Wants = wants
			continue
		}
		computed := fragment.Computed{Fragments: make([][]fragment.Fragment, len(call.Wants))}
		for i := range readouts {
			if computed.Fragments[i], err = fragments(readouts[i], failures[i]); err != nil {
				break
			}
		}
		return computed, err
	}
}

func forEveryone(want query.Want) bool { return want.IDs == nil }

func ranksEveryone(want query.Want) bool { return forEveryone(want) && want.View.Limit != nil }

// optional reports whether want is a population that no peer view needs.
func optional(want query.Want) bool {
	return forEveryone(want) && want.View.Kind != metric.PeriodView && want.View.Kind != metric.CohortsView
}

// computeWithout gives up populations of a call that failed. The entities that were
// asked for may well succeed, as they would with no cache. An optional population
// is given up for its epoch, so that no more requests wait for it to fail.
func (o *Origin) computeWithout(ctx context.Context, call fragment.Call, givenUp func(query.Want) bool) (fragment.Computed, error) {
	all := call.Wants
	call.Wants = slices.DeleteFunc(slices.Clone(all), givenUp)
	computed, err := o.Compute(ctx, call)
	for i, want := range all {
		if err == nil && givenUp(want) {
			none := fragment.NoPopulationYet
			if optional(want) {
				none = fragment.NoPopulation
			}
			computed.Fragments = slices.Insert(computed.Fragments, i, []fragment.Fragment{none})
		}
	}
	return computed, err
}

// coarsen gives each want whose automatic bucket has failed the next one that could work.
func coarsen(wants []query.Want, failures []error) (_ []query.Want, changed bool) {
	wants = slices.Clone(wants)
	for i, want := range wants {
		view := *want.View
		untimed, _ := errors.AsType[*untimedError](failures[i])
		switch {
		case !view.Auto:
		case untimed != nil && view.Bucket.Fine() && (untimed.key == "" || untimed.key == view.Metric.Key || view.Limit != nil && untimed.key == view.Limit.RankBy.Key):
			view.Bucket = metric.Day
		case errors.Is(failures[i], metric.TooLarge) && view.Bucket != metric.Month:
			view.Bucket = view.Bucket.Coarser()
		}
		if view.Bucket != want.View.Bucket {
			wants[i].View, changed = &view, true
		}
	}
	return wants, changed
}

// gather computes the tables of each want, or the reason that it has none.
func (o *Origin) gather(ctx context.Context, compiler query.Compiler, call fragment.Call) ([]table.Readout, []error, error) {
	var wants []query.Want
	var builders []*table.Builder
	uses := make([][]int, len(call.Wants)) // for each want, its basis as indexes into wants
	for i, want := range call.Wants {
		maxRows, maxBytes := math.MaxInt, maxTableBytes
		if forEveryone(want) {
			maxBytes = call.PopulationBytes
		} else if !want.View.PerEntity() && want.View.Page == nil && want.View.Kind != metric.TopView {
			maxRows = metric.MaxRows
		}
		for _, basis := range basisOf(want, call.Wants) {
			at := indexOfCohorts(wants, basis.View)
			if at < 0 {
				at = len(wants)
				wants, builders = append(wants, basis), append(builders, table.NewBuilder(basis.View, maxRows, maxBytes))
				if optional(want) {
					builders[at].Shared = &o.Optional
				}
				defer builders[at].Release()
			}
			uses[i] = append(uses[i], at)
		}
	}
	if err := o.scanAll(ctx, compiler, call, wants, builders); err != nil {
		return nil, nil, err
	}
	tables, errs := make([]table.Table, len(wants)), make([]error, len(wants))
	for i := range builders {
		tables[i], errs[i] = builders[i].Table()
		builders[i].Release()
	}
	readouts, failures := make([]table.Readout, len(call.Wants)), make([]error, len(call.Wants))
	for i, want := range call.Wants {
		readouts[i] = table.Readout{View: want.View, IDs: want.IDs}
		for _, at := range uses[i] {
			readouts[i].Basis, failures[i] = append(readouts[i].Basis, tables[at]), cmp.Or(failures[i], errs[at])
		}
	}
	return readouts, failures, nil
}

// basisOf is want.Basis, except that period values ride along with a peer view
// that reads everyone's from the same table anyway.
func basisOf(want query.Want, all []query.Want) []query.Want {
	for _, other := range all {
		if want.View.Kind == metric.PeriodView && other.View.Kind == metric.PeerView && other.View.Metric == want.View.Metric {
			return []query.Want{{View: want.View}}
		}
	}
	return want.Basis()
}

// indexOfCohorts finds the want that already asks for the same cohorts as view.
func indexOfCohorts(wants []query.Want, view *metric.View) int {
	for i, want := range wants {
		if view.Kind == metric.CohortsView && want.View.Kind == view.Kind && want.View.CohortKey == view.CohortKey {
			return i
		}
	}
	return -1
}

// fragments turns a want's tables, or the failure to build them, into its fragments.
func fragments(readout table.Readout, err error) ([]fragment.Fragment, error) {
	var bodies [][]byte
	view := readout.View
	untimed, _ := errors.AsType[*untimedError](err)
	switch {
	case errors.Is(err, table.ErrCrowded):
		return []fragment.Fragment{fragment.NoPopulationYet}, nil
	case readout.IDs == nil && err != nil: // those who are asked for may do better than everyone
		return []fragment.Fragment{fragment.NoPopulation}, nil
	case readout.IDs == nil:
		bodies = [][]byte{readout.Basis[0]}
	case untimed != nil: // not stored, since it may be due to another entity's rows
		field := map[bool]string{true: "metrics.views.bucket", false: "period"}[view.Bucket.Fine()]
		return nil, metric.Invalid(field, "metric %s has rows without observed_at, which fine buckets, instants and increase need", cmp.Or(untimed.key, view.Metric.Key))
	case err == nil:
		bodies, err = readout.JSON()
	}
	if errors.Is(err, metric.TooLarge) || errors.Is(err, table.ErrTooBig) && view.Page != nil {
		return []fragment.Fragment{fragment.Refusal(metric.TooLarge)}, nil
	}
	if err != nil {
		return nil, &metric.LimitError{Limit: fmt.Sprintf("a query returned more than the limit of %d MiB", maxTableBytes>>20)}
	}
	results := make([]fragment.Fragment, len(bodies))
	for i, body := range bodies {
		results[i] = fragment.Result(body, nil)
	}
	return results, nil
}
