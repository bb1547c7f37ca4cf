package warehouse

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/clickhouse"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/table"
)

// resultOf turns a task's tables, or the failure to build them, into its fragments.
func (o *Origin) resultOf(outcome outcome) fragment.Result {
	if outcome.want.Everyone {
		return o.populationOf(outcome)
	}
	view := outcome.view
	ids := outcome.want.IDs
	var bodies [][]byte
	err := outcome.err
	if err == nil {
		bodies, err = table.Readout{View: view, IDs: ids, Basis: outcome.tables}.JSON()
	}
	pageTooBig := errors.Is(err, table.ErrTooBig) && view.Page != nil
	switch {
	case errors.Is(err, metric.TooLarge) || pageTooBig:
		return fragment.Result{Whole: fragment.Refusal(metric.TooLarge)}
	case err != nil:
		return fragment.Result{Err: o.explain(err, view)}
	case !view.PerEntity():
		return fragment.Result{Whole: fragment.JSON(bodies[0], fragment.Wrapping{})}
	}
	byEntity := make(map[string]fragment.Fragment, len(ids))
	for i, id := range ids {
		byEntity[id] = fragment.JSON(bodies[i], fragment.Wrapping{})
	}
	return fragment.Result{ByEntity: byEntity}
}

// charged returns a result once its bytes are counted, or else the reason that they cannot be.
func charged(memory *flow.Account, result fragment.Result) fragment.Result {
	if err := memory.Charge(flow.Loading, result.Bytes()); err != nil {
		return fragment.Result{Err: err}
	}
	return result
}

func (o *Origin) populationOf(outcome outcome) fragment.Result {
	err := outcome.err
	if err == nil && len(outcome.tables[0]) > o.options.PopulationBytes { // a shared table can pass the cap
		err = table.ErrTooBig
	}
	_, untimed := errors.AsType[*untimedError](err)
	switch {
	case err == nil:
		return fragment.Result{Whole: fragment.Values(outcome.tables[0])}
	case errors.Is(err, table.ErrCrowded) || errors.Is(err, flow.ErrCrowded):
		return fragment.Result{Err: fragment.ErrCrowded}
	case untimed || errors.Is(err, table.ErrTooBig) || clickhouse.IsTooLarge(err):
		return fragment.Result{Err: errors.Join(fragment.ErrUnbuildable, err)}
	default:
		return fragment.Result{Err: err}
	}
}

// explain adds what the caller may know of an error.
func (o *Origin) explain(err error, view *metric.View) error {
	limit := func(format string, args ...any) error {
		return errors.Join(&metric.LimitError{Limit: fmt.Sprintf(format, args...)}, err)
	}
	untimed, isUntimed := errors.AsType[*untimedError](err)
	profile, isProfiles := errors.AsType[*clickhouse.ProfileError](err)
	switch {
	case isProfiles:
		return limit("%s", profile.Text)
	case isUntimed: // it is no stored refusal, since it may be due to another entity's rows
		field := "period"
		if view.Bucket.Fine() {
			field = "metrics.views.bucket"
		}
		return metric.Invalid(field, "metric %s has rows without observed_at, which fine buckets, instants and increase need",
			cmp.Or(untimed.metric, view.Metric.Key))
	case errors.Is(err, table.ErrTooBig):
		return limit("a query returned more than the limit of %d MiB", o.options.ResultBytes>>20)
	case errors.Is(err, clickhouse.ErrTimeout):
		return limit("a query ran past the limit of %s (--query-timeout)", o.options.QueryTimeout)
	case clickhouse.IsOutOfMemory(err):
		return limit("a query ran past its memory limit (--query-memory)")
	case clickhouse.IsMissing(err):
		return errors.Join(&metric.MissingRelationError{Metric: view.Metric.Key}, err)
	default:
		table := "the SQL of source " + view.Metric.Source.Key
		if relation := o.compiler.Relation(view.Metric.Source); relation.Name != "" {
			table = epoch.Relation(relation).String()
		}
		if view.Kind == metric.PeerView && view.CohortKey != "" {
			table += " or the cohort table"
		}
		return &metric.QueryError{Table: table, MissingColumn: clickhouse.MissingColumn(err), Err: err}
	}
}
