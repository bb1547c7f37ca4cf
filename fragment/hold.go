package fragment

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
)

// Hold is the tables as they were at one moment. A request under it is keyed by
// the epochs of then, so it shares fragments with every request that saw the same.
type Hold struct {
	ID     string
	AsOf   time.Time
	MaxLag time.Duration
	Epochs epoch.Snapshot
	// Clones says what to read in place of each relation, and Problems why there is nothing.
	Clones   map[query.Relation]query.Relation
	Problems map[query.Relation]string
}

// Owner is whom a hold belongs to.
type Owner struct{ Tenant, Subject string }

// The ways for a hold to be refused.
var (
	ErrNoHold       = errors.New("the hold is unknown, released or expired")
	ErrTooManyHolds = errors.New("the tenant has as many holds as the limit allows (--max-holds); release one")
	ErrHoldMoved    = errors.New("the hold was advanced or released while the request ran")
)

// covers returns a *metric.Violation if the request would read anything of the present.
func (h *Hold) covers(compiler query.Compiler, request *metric.Request) error {
	for i, selection := range request.Metrics {
		problem := ""
		if selection.Metric == nil {
			problem = "only the analytics service can compute it"
		}
		for _, view := range selection.Views {
			for _, read := range compiler.Reads(view) {
				if read.Relation.Name == "" {
					problem = "its source is observation_sql"
				} else if _, held := h.Clones[read.Relation]; !held {
					problem = "it reads " + read.Relation.Name + ", and " + cmp.Or(h.Problems[read.Relation], "that is newer than the hold")
				}
			}
		}
		if problem != "" {
			return &metric.Violation{Field: fmt.Sprintf("metrics[%d]", i), Description: fmt.Sprintf("metric %.100q cannot be held: %s", selection.Key, problem), Reason: "NOT_HOLDABLE"}
		}
	}
	return nil
}
