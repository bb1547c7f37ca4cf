// Package warehouse computes fragments with our own SQL on ClickHouse.
package warehouse

import (
	"context"
	"errors"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/clickhouse"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
	"github.com/metricache/metricache/internal/table"
)

// Options configures an Origin.
type Options struct {
	Client       *clickhouse.Client
	Queries      *flow.Fair
	QueryTimeout time.Duration
	TenantScope  bool
	// Revision is part of every key.
	Revision string

	// PopulationBytes caps one population; with zero there are none. ResultBytes caps any other result.
	PopulationBytes, ResultBytes int
	// BuildBytes is shared by the populations being built that no request depends on.
	BuildBytes int
}

// Origin is a fragment.Origin.
type Origin struct {
	options  Options
	compiler query.Compiler
	optional *table.Allowance
	problems *otter.Cache[*metric.Source, string] // of the mapped sources that were analysed
	// These two are all that reaches ClickHouse for a batch.
	run       statementRunner
	needFinal func(context.Context, epoch.Relation) (bool, error)
}

// New returns an Origin.
func New(o Options) *Origin {
	origin := &Origin{
		options:  o,
		compiler: query.Compiler{Database: o.Client.Database(), TenantScope: o.TenantScope},
		optional: &table.Allowance{Limit: int64(o.BuildBytes)},
		problems: otter.Must(&otter.Options[*metric.Source, string]{MaximumSize: 10_000}),
	}
	origin.run = origin.runOnClickHouse
	origin.needFinal = o.Client.NeedFinal
	return origin
}

// Compiler is the one whose SQL the origin runs.
func (o *Origin) Compiler() query.Compiler { return o.compiler }

// Route describes a view as our own SQL computes it.
func (o *Origin) Route(view *metric.View) fragment.Route {
	route := o.describe(view)
	// The choice of a bucket, a page, a pool and a ranking by other rows each depend on who else is asked for.
	rankedApart := view.Limit != nil && !o.compiler.RanksOwnRows(view)
	if o.options.PopulationBytes == 0 || view.Auto || view.Page != nil || view.Pooled() || rankedApart {
		return route
	}
	var populations []fragment.Route
	for _, basis := range view.Basis() {
		if basis == view {
			populations = append(populations, route)
		} else {
			populations = append(populations, o.describe(basis))
		}
	}
	route.Populations = populations
	if view.Kind == metric.PeerView || view.Kind == metric.TopView {
		route.Builder = fragment.FirstRequest
	}
	return route
}

func (o *Origin) describe(view *metric.View) fragment.Route {
	route := fragment.Route{View: view, Origin: o, Probe: o.compiler.Digest(view), Revision: "warehouse " + o.options.Revision}
	route.Reads, route.Uncacheable = o.Reads(view)
	return route
}

// Reads returns the relations that a view reads. If it reads anything else, it also says what.
func (o *Origin) Reads(view *metric.View) (reads []epoch.Read, problem string) {
	problem = o.knownProblem(view)
	for _, read := range o.compiler.Reads(view) {
		if read.Relation.Name == "" {
			problem = "its source is observation_sql"
		} else {
			reads = append(reads, epoch.Read{Relation: epoch.Relation(read.Relation), First: read.First, Last: read.Last, Column: read.Column})
		}
	}
	return reads, problem
}

// Relations lists the relations that a catalog's metrics can read.
func (o *Origin) Relations(catalog *metric.Catalog, policy metric.Policy) []epoch.Relation {
	var sources, cohorts []epoch.Read
	for _, m := range catalog.Sorted() {
		if relation := o.compiler.Relation(m.Source); relation.Name != "" {
			sources = append(sources, epoch.Read{Relation: epoch.Relation(relation)})
		}
		if m.CohortKey != "" && m.EntityType == metric.Person && !policy.TenantPeers {
			cohorts = append(cohorts, epoch.Read{Relation: epoch.Relation(o.compiler.CohortsOf(m))})
		}
	}
	return epoch.RelationsOf(append(sources, cohorts...))
}

// task is a want, and the way in which it is being tried.
type task struct {
	want      *fragment.Want
	view      *metric.View // the want's, perhaps with a coarser bucket
	rankApart bool
}

// Load runs as few statements as the wants allow, side by side. A want gets a further
// pass if the data shows that it has to be computed in another way.
func (o *Origin) Load(ctx context.Context, batch fragment.Batch) map[*fragment.Want]fragment.Result {
	results := make(map[*fragment.Want]fragment.Result, len(batch.Wants))
	var pending []task
	for _, want := range batch.Wants {
		pending = append(pending, task{want: want, view: want.Route.View})
	}
	for len(pending) > 0 {
		var again []task
		for _, outcome := range o.compute(ctx, batch, pending) {
			if next, possible := outcome.anotherWay(); possible {
				again = append(again, next)
			} else {
				results[outcome.want] = charged(batch.Memory, o.resultOf(outcome))
			}
		}
		pending = again
	}
	for want, result := range results {
		result.Private = result.Err == nil && batch.Purpose != fragment.ForReply && !o.mayStore(ctx, want.Route.View)
		results[want] = result
	}
	return results
}

// anotherWay returns the task to try next, if the one that failed has any.
func (o outcome) anotherWay() (task, bool) {
	next := o.task
	if errors.Is(o.err, clickhouse.ErrManyGroups) {
		// A population of rankings can be had only in one pass.
		next.rankApart = true
		ranksEveryone := o.want.Everyone && o.view.Limit != nil
		return next, !o.rankApart && !ranksEveryone
	}
	if !o.view.Auto {
		return next, false
	}
	next.view = new(*o.view)
	untimed, isUntimed := errors.AsType[*untimedError](o.err)
	switch {
	case isUntimed && o.view.Bucket.Fine() && untimed.concerns(o.view):
		next.view.Bucket = metric.Day
	case errors.Is(o.err, metric.TooLarge) && o.view.Bucket != metric.Month:
		next.view.Bucket = o.view.Bucket.Coarser()
	default:
		return next, false
	}
	return next, true
}

// Sample returns some entities that have rows of a metric, and the last date of their rows.
func (o *Origin) Sample(ctx context.Context, tenant string, m *metric.Metric, count int) ([]string, time.Time, error) {
	var ids []string
	var last time.Time
	statement := o.compiler.Sample(tenant, m, count)
	var text string
	var date time.Time
	q := clickhouse.Query{Purpose: "sample", SQL: statement.SQL, Params: paramsOf(statement)}
	err := o.options.Client.Read(ctx, q, clickhouse.Row{&text, &date}, func() error {
		if id, ok := metric.ParseID(text); ok {
			ids = append(ids, id)
			if date.After(last) {
				last = date
			}
		}
		return nil
	})
	return ids, last, err
}
