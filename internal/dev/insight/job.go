package insight

import (
	"context"
	"encoding/json/jsontext"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/metric"
)

// job computes the reply to one valid request.
type job struct {
	options Options
	knobs   *Knobs
	caller  rig.Caller
	request *request
}

// outcome is a computed view, or the reason why there is none.
type outcome struct {
	body jsontext.Value
	rows int // as the size limit counts them
	err  error
}

// valuesView is any view whose rows are called values.
type valuesView[Row any] struct {
	Kind       string   `json:"view"`
	Dimensions []string `json:"dimensions,omitempty"`
	Values     []Row    `json:"values"`
}

func valuesOutcome[Row any](v *view, values []Row) outcome {
	body := metric.Marshal(valuesView[Row]{Kind: v.Kind, Dimensions: v.Dimensions, Values: values})
	return outcome{body: body, rows: len(values)}
}

// entities returns the ids whose rows were asked for.
func (j *job) entities() []string {
	if j.request.Entity.Type == tenantEntity {
		return []string{j.caller.Tenant}
	}
	return j.request.Entity.IDs
}

// computeViews runs a query for each view. Period views of one source share theirs, and so do peer views.
func (j *job) computeViews(ctx context.Context) map[*view]outcome {
	outcomes := map[*view]outcome{}
	for _, v := range j.request.views() {
		if _, done := outcomes[v]; done {
			continue
		}
		switch v.Kind {
		case periodView:
			j.periods(ctx, j.batchOf(v), outcomes)
		case peerView:
			j.peers(ctx, j.batchOf(v), outcomes)
		case timeseriesView:
			outcomes[v] = j.timeseries(ctx, v)
		case breakdownView:
			outcomes[v] = j.breakdown(ctx, v)
		case rollupView:
			outcomes[v] = j.rollup(ctx, v)
		case histogramView:
			outcomes[v] = j.histogram(ctx, v)
		case unattributedView:
			outcomes[v] = j.unattributed(ctx, v)
		}
	}
	return outcomes
}
