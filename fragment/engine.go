package fragment

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/maypok86/otter/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
)

// Options configures an Engine.
type Options struct {
	Origin   Origin
	Compiler query.Compiler
	Epochs   *epoch.Reader
	Cache    *cache.Cache // nil turns caching off
	// Revision is part of every key: it names whatever else decides the origin's results.
	Revision     string
	MaxStaleness time.Duration
	Timeout      time.Duration // of all the work for one request
	// MaxKeys is the number of fragments above which a request skips the cache.
	MaxKeys int
	// PopulationBytes caps one population. Zero means that the origin builds none.
	PopulationBytes int
	// Used, if set, hears of the populations that requests are read out of.
	Used     func([]Population)
	Registry prometheus.Registerer
}

// Engine answers requests. It is safe for concurrent use.
type Engine struct {
	Options
	flights flights
	demand  *otter.Cache[string, demand] // by the population's key
	flying  sync.RWMutex                 // read-locked by each flight
	counts  counts
}

// New returns an Engine.
func New(o Options) *Engine {
	return &Engine{
		Options: o,
		flights: flights{byKey: map[string]claim{}},
		demand:  otter.Must(&otter.Options[string, demand]{MaximumSize: 10_000}),
		counts:  newCounts(o.Registry),
	}
}

// Settle waits until what has been computed is handed to the cache, or ctx ends.
func (e *Engine) Settle(ctx context.Context) {
	landed := make(chan struct{})
	go func() {
		e.flying.Lock()
		defer e.flying.Unlock()
		close(landed)
	}()
	_ = wait(ctx, landed)
}

var errTimeout = &metric.LimitError{Limit: "the request ran past its limit of twice --query-timeout"}

// Limit bounds a request's work by Timeout.
func (e *Engine) Limit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, e.Timeout, errTimeout)
}

// Ask is one asking of a plan, by a caller who may see its entities.
type Ask struct {
	Plan   *Plan
	Epochs epoch.Ticket // from Begin
	Hold   *Hold        // if set, it takes the place of Epochs
	Header http.Header
	// Refresh computes everything anew and stores it.
	Refresh bool
	// Previous is an earlier reply to the plan, to be returned if it still holds.
	Previous *Reply
	// Foreign waits for the results of the plan's foreign metrics, in order.
	Foreign func() ([]jsontext.Value, error)
}

// Reply is the body of an answer. It never changes.
type Reply struct {
	Body []byte

	epochs  []epoch.Digest // of the plan's relations; nil if a part of it has none
	checked bool           // it is known to belong to them
	purges  uint64
	expires time.Time

	populations []Population
	noted       atomic.Int64 // when Used last heard of them, in Unix seconds
}

// Reusable reports whether the reply is worth passing as Ask.Previous.
func (r *Reply) Reusable() bool { return r.checked }

// HasEpochs reports whether Unchanged can hold for the reply.
func (r *Reply) HasEpochs() bool { return r.epochs != nil }

// Status says how a reply came about, as the parameters of a Cache-Status header.
type Status string

// The statuses. Bypass gives the others.
const (
	Hit       Status = "hit"
	Partial   Status = "fwd=partial"
	Miss      Status = "fwd=miss"
	Refreshed Status = "fwd=request"
)

// Answer is a reply and how it came about.
type Answer struct {
	*Reply
	Status Status
	// The time spent waiting for epochs, for the cache and for the origin.
	EpochTime, CacheTime, OriginTime time.Duration
}

// Begin starts to read the plan's epochs, so that the caller can check permissions meanwhile.
func (e *Engine) Begin(plan *Plan) epoch.Ticket { return e.Epochs.Ask(plan.relations, e.MaxStaleness) }

// Answer serves what is known and computes the rest. Trouble with the cache or
// with epochs is never its error: it computes everything then.
func (e *Engine) Answer(ctx context.Context, ask Ask) (Answer, error) {
	if ask.Hold != nil {
		if err := ask.Hold.covers(e.Compiler, ask.Plan.Request); err != nil {
			return Answer{}, err
		}
		ask.Epochs = epoch.Ready(ask.Hold.Epochs)
	}
	began := time.Now()
	epochs, err := ask.Epochs.Wait(ctx)
	waited := time.Since(began)
	if err == nil && !ask.Refresh && ask.Previous != nil && ask.Previous.checked && e.stillHolds(ask.Previous, ask.Plan, epochs) {
		e.counts.replyHits.Inc()
		e.noteUse(ask.Previous, began)
		return Answer{Reply: ask.Previous, Status: Hit, EpochTime: waited}, nil
	}
	ctx, cancel := e.Limit(ctx)
	defer cancel()
	r := run{Engine: e, Ask: ask, answer: Answer{EpochTime: waited}}
	if ask.Plan.paged {
		return r.answerPage(ctx, epochs, err)
	}
	return r.answerUnder(ctx, epochs, err)
}

// answerUnder answers under epochs, or without the cache if they are unavailable.
func (r *run) answerUnder(ctx context.Context, epochs epoch.Snapshot, unavailable error) (Answer, error) {
	switch {
	case ctx.Err() != nil:
		return r.answer, context.Cause(ctx)
	case r.Cache == nil:
		return r.bypass(ctx, "disabled")
	case r.Plan.tooMany:
		return r.bypass(ctx, "too_many_keys")
	case unavailable != nil:
		return r.bypass(ctx, epochUnavailable)
	}
	r.epochs = epochs
	err := r.complete(ctx)
	if errors.Is(err, errExtrasDiffer) {
		r.Refresh = true // one call to the origin agrees with itself
		if err = r.complete(ctx); r.answer.Status == Refreshed {
			r.answer.Status = Miss
		}
	}
	if reason, ok := errors.AsType[unverified](err); ok {
		return r.bypass(ctx, string(reason))
	}
	return r.answer, err
}

// unverified is the reason that computed rows cannot be tied to the request's epochs.
type unverified string

func (u unverified) Error() string { return string(u) }

const (
	epochMoved       = "epoch_moved"
	epochUnavailable = "epoch_unavailable"
	uncacheable      = "uncacheable"
)

// bypass computes the whole request and stores nothing, so it ends however often a table changes.
func (r *run) bypass(ctx context.Context, reason string) (Answer, error) {
	r.epochs = nil
	err := r.complete(ctx)
	r.answer.Status = r.Bypass(reason)
	return r.answer, err
}

// Bypass counts a request that did without the cache, and returns its status.
func (e *Engine) Bypass(reason string) Status {
	e.counts.bypasses.WithLabelValues(reason).Inc()
	return Status("fwd=bypass; detail=" + reason)
}

// Unchanged reports whether a reply's tables are, right now, as they were when it was made.
func (e *Engine) Unchanged(ctx context.Context, plan *Plan, reply *Reply) bool {
	epochs, err := e.Epochs.Ask(plan.relations, 0).Wait(ctx)
	return err == nil && e.stillHolds(reply, plan, epochs)
}

func (e *Engine) stillHolds(reply *Reply, plan *Plan, epochs epoch.Snapshot) bool {
	if !reply.HasEpochs() || reply.purges != e.Cache.Purges() || time.Now().After(reply.expires) {
		return false
	}
	for i, relation := range plan.relations {
		if epochs[relation].Whole != reply.epochs[i] {
			return false
		}
	}
	return true
}
