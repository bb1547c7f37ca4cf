package fragment

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
)

// Origin computes what the cache lacks.
type Origin interface {
	Compute(ctx context.Context, call Call) (Computed, error)
}

// Call is one batch of work for an Origin.
type Call struct {
	// Request is what the wants come from, and Header its caller's headers.
	Request *metric.Request
	Header  http.Header
	Wants   []query.Want
	// Epochs is what the result will be stored under, if it will be.
	Epochs epoch.Snapshot
	// Hold, if set, is what to read in place of the present.
	Hold *Hold
	// Background work has no caller, and should be gentle.
	Background bool
	// PopulationBytes is the size past which a want for everyone gives NoPopulation.
	PopulationBytes int
}

// Computed holds fragments for each want: one for each id if the view is per
// entity, and otherwise one. For everyone, that one is a population.
type Computed struct {
	Fragments [][]Fragment
	// Private results are for this caller alone, and for this once.
	Private bool
}

// What an Origin can fail with, beside the errors of package metric.
var (
	// ErrMoved says that a table is no longer the one in Call.Epochs.
	ErrMoved = errors.New("a table changed while it was read")
	// ErrForward says that the upstream's reply cannot be split, so the caller's request should go to it whole.
	ErrForward = errors.New("the upstream's reply does not hold what was asked")
	// ErrUnreachable says that the upstream gave no complete reply.
	ErrUnreachable = errors.New("the analytics service gave no complete reply")
)

// Verdict is an upstream's refusal, to be passed on to the caller.
type Verdict struct {
	Status int
	Header http.Header
	Body   []byte
}

func (v *Verdict) Error() string { return fmt.Sprintf("the upstream answered %d", v.Status) }
