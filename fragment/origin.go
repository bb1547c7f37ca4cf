package fragment

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
)

// Origin computes what the cache lacks.
type Origin interface {
	// Load returns a result for each of the batch's wants.
	Load(ctx context.Context, batch Batch) map[*Want]Result
}

// Batch is some work for an Origin, all of one tenant.
type Batch struct {
	Caller Caller
	// Request is what the wants come from. A background build has none.
	Request *metric.Request
	// HasAbsences says that an absence_context in the upstream's replies is a view of its own.
	HasAbsences bool
	Wants       []*Want
	Pin         epoch.Pin
	Purpose     Purpose
	// Memory is to be charged the results, and for a while what it takes to make them. It may be nil.
	Memory *flow.Account
	// Urgent is set for a background build. It reports whether requests keep missing what is being built.
	Urgent func() bool
}

// Purpose says what becomes of a batch's results.
type Purpose int

const (
	// ForReply results go into one reply.
	ForReply Purpose = iota
	// ForCache results are also stored under the epochs of the pin.
	ForCache
	// ForLater results are stored, and no request joins their batch. The work should be gentle.
	ForLater
)

// Want asks for one view: for some entities, or as a population.
type Want struct {
	Route    *Route
	IDs      []string
	Everyone bool
}

// Result is what an origin has for one want. Exactly one of its first four fields is set.
type Result struct {
	// ByEntity has a fragment for each id, if the view is per entity and not wanted for everyone.
	ByEntity map[string]Fragment
	// Whole is the fragment of any other want.
	Whole Fragment
	// Substitute is the view that the upstream sent in place of the one that it failed to compute.
	Substitute Fragment
	Err        error

	// Private results are for this caller alone, and for this once.
	Private bool
	// Authorized says that the origin has let the caller see every entity of the request.
	Authorized bool
}

// Bytes is the size of its fragments.
func (r Result) Bytes() int {
	bytes := len(r.Whole) + len(r.Substitute)
	for _, fragment := range r.ByEntity {
		bytes += len(fragment)
	}
	return bytes
}

// FailAll gives every want the same error.
func FailAll(wants []*Want, err error) map[*Want]Result {
	results := make(map[*Want]Result, len(wants))
	for _, want := range wants {
		results[want] = Result{Err: err}
	}
	return results
}

// What an Origin can fail with, beside epoch.ErrMoved, ErrOddReply and the errors of package metric.
var (
	// ErrUnreachable says that the upstream gave no complete reply.
	ErrUnreachable = errors.New("the analytics service gave no complete reply")
	// ErrUnbuildable says that a population would fail again on the same data, as when it is too large.
	ErrUnbuildable = errors.New("the population cannot be built")
	// ErrCrowded says that other builds had the memory that a population needed.
	ErrCrowded = errors.New("too many populations are being built at once")
)

// Verdict is an upstream's refusal, to be passed on to the caller.
type Verdict struct {
	Status int
	Header http.Header
	Body   []byte
}

func (v *Verdict) Error() string { return fmt.Sprintf("the upstream answered %d", v.Status) }
