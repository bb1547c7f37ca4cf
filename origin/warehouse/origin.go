// Package warehouse computes fragments with our own SQL on ClickHouse.
package warehouse

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/limit"
	"github.com/metricache/metricache/metric"
	"github.com/metricache/metricache/population"
	"github.com/metricache/metricache/query"
)

// maxTableBytes caps a result that is needed whatever its size, such as the values of all peers.
const maxTableBytes = 64 << 20

// Origin is a fragment.Origin.
type Origin struct {
	Client   *Client
	Compiler query.Compiler
	Queries  *limit.Fair
}

// Compute runs as few queries as the wants allow, side by side.
func (o *Origin) Compute(ctx context.Context, call fragment.Call) (fragment.Computed, error) {
	var wants []query.Want
	var builders []*population.Builder
	uses := make([][]int, len(call.Wants)) // for each want, its basis as indexes into wants
	for i, want := range call.Wants {
		maxRows, maxBytes := math.MaxInt, maxTableBytes
		if want.IDs == nil {
			maxBytes = call.PopulationBytes
		} else if !want.View.PerEntity() {
			maxRows = metric.MaxRows
		}
		for _, basis := range basisOf(want, call.Wants) {
			at := indexOfCohorts(wants, basis.View)
			if at < 0 {
				at = len(wants)
				wants, builders = append(wants, basis), append(builders, population.NewBuilder(basis.View, maxRows, maxBytes))
			}
			uses[i] = append(uses[i], at)
		}
	}
	if err := o.scanAll(ctx, call, wants, builders); err != nil {
		return fragment.Computed{}, err
	}
	tables, failures := make([]population.Table, len(wants)), make([]error, len(wants))
	for i := range builders {
		tables[i], failures[i] = builders[i].Table()
		builders[i] = nil
	}
	computed := fragment.Computed{Fragments: make([][]fragment.Fragment, len(call.Wants))}
	for i, want := range call.Wants {
		readout := population.Readout{View: want.View, IDs: want.IDs}
		var err error
		for _, at := range uses[i] {
			readout.Basis, err = append(readout.Basis, tables[at]), errors.Join(err, failures[at])
		}
		if computed.Fragments[i], err = fragments(readout, err); err != nil {
			return fragment.Computed{}, err
		}
	}
	return computed, nil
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

func (o *Origin) scanAll(ctx context.Context, call fragment.Call, wants []query.Want, builders []*population.Builder) error {
	compiler := o.Compiler
	compiler.Expect = map[query.Relation]map[query.Relation]string{}
	for relation, e := range call.Epochs {
		uuids := map[query.Relation]string{}
		for table, uuid := range e.Tables {
			uuids[query.Relation(table)] = uuid
		}
		compiler.Expect[query.Relation(relation)] = uuids
	}
	if call.Hold != nil {
		compiler.Expect, compiler.Instead = nil, call.Hold.Clones
	}
	client := o.Client
	if call.Background {
		client = client.OneThread()
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, statement := range compiler.Compile(wants) {
		group.Go(func() (err error) {
			if err := o.Queries.Acquire(ctx, call.Request.Tenant); err != nil {
				return err
			}
			defer o.Queries.Release(call.Request.Tenant)
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
				}
			}()
			switch err := scan(ctx, client, statement, wants, builders); {
			case code(err) == thrownOnPurpose && strings.Contains(err.Error(), query.Swapped):
				return fragment.ErrMoved
			case IsMissing(err) && call.Hold != nil:
				return fragment.ErrHoldMoved
			case IsMissing(err):
				return errors.Join(&metric.MissingRelationError{Metric: wants[statement.Outputs[0].Want].View.Metric.Key}, err)
			default:
				return err
			}
		})
	}
	return group.Wait()
}

// fragments turns a want's tables, or the failure to build them, into its fragments.
func fragments(readout population.Readout, err error) ([]fragment.Fragment, error) {
	var bodies [][]byte
	switch {
	case readout.IDs == nil && errors.Is(err, population.ErrTooBig):
		return []fragment.Fragment{fragment.TooBig}, nil
	case errors.Is(err, population.ErrTooBig):
		return nil, &metric.LimitError{Limit: fmt.Sprintf("a query returned more than the limit of %d MiB", maxTableBytes>>20)}
	case err == nil && readout.IDs == nil:
		bodies = [][]byte{readout.Basis[0]}
	case err == nil:
		bodies, err = readout.JSON()
	}
	if violation, ok := errors.AsType[*metric.Violation](err); ok {
		bodies = make([][]byte, 1)
		if readout.View.PerEntity() {
			bodies = make([][]byte, max(1, len(readout.IDs)))
		}
		refusals := make([]fragment.Fragment, len(bodies))
		for i := range refusals {
			refusals[i] = fragment.Refusal(violation)
		}
		return refusals, nil
	}
	results := make([]fragment.Fragment, len(bodies))
	for i, body := range bodies {
		results[i] = fragment.Result(body, nil)
	}
	return results, err
}
