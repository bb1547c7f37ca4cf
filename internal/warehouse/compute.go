package warehouse

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
	"github.com/metricache/metricache/internal/table"
)

// outcome is a task's tables, or the reason that it has none.
type outcome struct {
	task
	tables []table.Table
	err    error
}

// target is one table to build. Several tasks can be read out of the same.
type target struct {
	query.Want
	maxRows, maxBytes int
	optional          bool // no request depends on it
	builder           *table.Builder
}

// meter is a table.Meter.
type meter struct{ *flow.Account }

func (m meter) Charge(bytes int) error { return m.Account.Charge(flow.Loading, bytes) }

// compute makes one pass for some tasks.
func (o *Origin) compute(ctx context.Context, batch fragment.Batch, tasks []task) []outcome {
	targets, targetsOf := o.targetsFor(tasks)
	wants := make([]query.Want, len(targets))
	for i, t := range targets {
		wants[i] = t.Want
		t.builder = table.NewBuilder(t.View, t.maxRows, t.maxBytes)
		t.builder.Meter = meter{batch.Memory}
		if t.optional || batch.Purpose == fragment.ForLater {
			t.builder.Shared = o.optional
		}
		defer t.builder.Release()
	}
	compiler, compilerErr := o.compilerFor(ctx, batch, tasks)
	var statements sync.WaitGroup
	for _, statement := range compiler.Compile(wants) {
		statements.Go(func() {
			err := compilerErr
			if err == nil {
				err = flow.Protect(func() error { return o.run(ctx, batch, statement, targets) })
			}
			if err == nil {
				return
			}
			for _, output := range statement.Outputs {
				targets[output.Want].builder.Fail(err)
			}
		})
	}
	statements.Wait()

	tables := make(map[*target]table.Table, len(targets))
	errs := make(map[*target]error, len(targets))
	for _, t := range targets {
		tables[t], errs[t] = t.builder.Table()
		t.builder.Release()
		errs[t] = cmp.Or(errs[t], batch.Memory.Charge(flow.Loading, len(tables[t])))
	}
	outcomes := make([]outcome, len(tasks))
	for i, task := range tasks {
		outcomes[i].task = task
		for _, t := range targetsOf[i] {
			outcomes[i].tables = append(outcomes[i].tables, tables[t])
			outcomes[i].err = cmp.Or(outcomes[i].err, errs[t])
		}
	}
	return outcomes
}

// targetsFor returns the tables to build, and those that each task is read out of.
func (o *Origin) targetsFor(tasks []task) (all []*target, byTask [][]*target) {
	byTask = make([][]*target, len(tasks))
	for i, task := range tasks {
		for _, basis := range basisOf(task, tasks) {
			t := o.newTarget(task, basis)
			if at := slices.IndexFunc(all, t.sameCohorts); at >= 0 {
				// The list must be as long as the least limited of its readers allows.
				all[at].maxBytes = max(all[at].maxBytes, t.maxBytes)
				t = all[at]
			} else {
				all = append(all, t)
			}
			byTask[i] = append(byTask[i], t)
		}
	}
	return all, byTask
}

func (o *Origin) newTarget(task task, basis query.Want) *target {
	view := task.view
	t := &target{Want: basis, maxRows: math.MaxInt, maxBytes: o.options.ResultBytes}
	switch {
	case task.want.Everyone:
		t.maxBytes = o.options.PopulationBytes
		t.optional = view.Kind != metric.PeriodView && view.Kind != metric.CohortsView // peer views need those two
	case view.PerEntity(), view.Page != nil, view.Kind == metric.TopView:
	default:
		t.maxRows = metric.MaxRows
	}
	return t
}

func (t *target) sameCohorts(other *target) bool {
	bothCohorts := t.View.Kind == metric.CohortsView && other.View.Kind == metric.CohortsView
	return bothCohorts && t.View.CohortKey == other.View.CohortKey
}

// basisOf is what a task is read out of. Period values ride along with a
// peer view of the same metric, which reads everyone's from the table anyway.
func basisOf(t task, all []task) []query.Want {
	peersOfSameMetric := func(other task) bool {
		return other.view.Kind == metric.PeerView && other.view.Metric == t.view.Metric && other.view.Period == t.view.Period
	}
	if t.view.Kind == metric.PeriodView && slices.ContainsFunc(all, peersOfSameMetric) {
		return []query.Want{{View: t.view}}
	}
	return query.Want{View: t.view, IDs: t.want.IDs}.Basis()
}
