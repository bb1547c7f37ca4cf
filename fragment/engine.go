// Package fragment answers a request from fragments, in four stages: it plans
// the request, looks its fragments up, loads the missing ones from an origin,
// and renders the reply. Engine.Plan and Engine.Answer tell the whole story.
package fragment

import (
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
)

// Options configures an Engine.
type Options struct {
	Router Router
	Epochs *epoch.Reader
	Cache  *cache.Cache
	// Caching is false if every request is to be computed.
	Caching      bool
	MaxStaleness time.Duration
	// EpochPatience is how long a reading of epochs may take and always be waited for.
	EpochPatience time.Duration
	Timeout       time.Duration // of all the work for one request
	// MaxKeys is the number of fragments above which a request skips the cache.
	MaxKeys int
	// MemoBytes is the memory for whole replies.
	MemoBytes int
	Log       *slog.Logger
	Registry  prometheus.Registerer
}

// Engine answers requests. It is safe for concurrent use.
type Engine struct {
	options  Options
	cache    *cache.Cache
	memo     memo
	registry *Registry
	counts   counts

	missHistory  missHistory
	computeTimes computeTimes
	aside        *semaphore.Weighted // of the builds that requests have started

	// Background builds are slow on purpose, so they claim their keys apart and no request ever joins one.
	requests, builds flow.Claims[*batchResult]
	// refreshes counts the requests that were computed anew on the caller's demand.
	refreshes atomic.Uint64
}

// New returns an Engine.
func New(o Options) *Engine {
	return &Engine{
		options:  o,
		cache:    o.Cache,
		memo:     newMemo(o.MemoBytes, o.Registry),
		registry: newRegistry(time.Now),
		counts:   newCounts(o.Registry),

		missHistory:  newMissHistory(),
		computeTimes: newComputeTimes(),
		aside:        semaphore.NewWeighted(asideAtOnce),
	}
}

// Caller is whom a request is made for.
type Caller struct {
	Tenant string
	// Header holds the credentials that go with requests to the upstream.
	Header http.Header
}

// Ask is one asking of a plan.
type Ask struct {
	Plan   *Plan
	Caller Caller
	// Pin brings the version of the data to answer from. Present gives the usual one.
	Pin epoch.Ticket
	// Authorize returns nil if the caller may see all of the plan's entities. It is called at most once.
	Authorize func(context.Context) error
	// Admit, if set, returns when the asking may use an origin. Memory, if set, is charged what that sends and the reply.
	Admit  func(context.Context) error
	Memory *flow.Account
	// Refresh computes everything anew.
	Refresh bool
	// Arrived is when the request did. An asking without one never waits for a background build.
	Arrived time.Time
}

// Internal is the Authorize of an asking whose reply goes to no caller.
func Internal(context.Context) error { return nil }

// Answer is a reply and how it came about. Beside an error it has only the misses and the times.
type Answer struct {
	Reply  *Reply
	Status Status
	Misses []MissCause
	// The time spent waiting for epochs, for the cache and for the origin.
	EpochTime, CacheTime, OriginTime time.Duration
}

// Answer serves what is known and computes the rest. Trouble with the cache or
// with epochs is never its error: it computes everything then.
func (e *Engine) Answer(ctx context.Context, ask Ask) (Answer, error) {
	// Our own SQL runs only for a caller who may see its result. An upstream makes that check by itself,
	// but will not be asked for a hit, so a likely one is checked while the epochs are read.
	permit := &permit{authorize: ask.Authorize}
	if !ask.Plan.originAuthorizes || e.likelyHit(ask) {
		if err := permit.require(ctx); err != nil {
			return Answer{}, err
		}
	}
	began := time.Now()
	basis := e.readBasis(ctx, ask)
	epochTime := time.Since(began)

	answer, found := e.repeat(ask, basis)
	var err error
	if found {
		err = ask.Memory.Charge(flow.Replying, len(answer.Reply.Body))
	} else {
		answer, err = e.compose(ctx, ask, basis, permit)
	}
	answer.EpochTime = epochTime
	if err == nil {
		err = permit.require(ctx)
	}
	if err != nil {
		answer.Reply = nil
		return answer, err
	}
	e.registry.noteUse(ask.Plan, answer.Reply)
	return answer, nil
}

// compose makes a new reply from fragments.
func (e *Engine) compose(ctx context.Context, ask Ask, basis basis, permit *permit) (Answer, error) {
	ctx, cancel := e.Limit(ctx)
	defer cancel()
	if err := checkCursors(ask.Plan, basis); err != nil {
		return Answer{}, err
	}
	began := time.Now()
	known, err := e.lookUp(ctx, ask, basis)
	if err != nil {
		return Answer{}, err
	}
	answer := Answer{CacheTime: time.Since(began), Misses: e.missHistory.explain(known, ask.Refresh)}

	complete, err := e.load(ctx, ask, known, permit)
	answer.OriginTime = time.Since(began) - answer.CacheTime
	if err != nil {
		return answer, err
	}

	answer.Reply, err = e.render(complete, ask.Memory)
	if err != nil {
		return answer, err
	}
	answer.Status = e.status(ask, complete, answer.Reply)
	answer.Misses = amend(answer.Misses, complete, answer.Status)
	if err := confirmCursors(ctx, ask.Plan, basis, answer.Status); err != nil {
		return answer, err
	}
	if answer.Status != Hit && answer.Status != Partial {
		e.computeTimes.note(ask.Plan, answer.OriginTime)
	}
	e.memo.set(ask.Plan, answer.Reply)
	return answer, nil
}

// permit knows whether a caller has been authorized.
type permit struct {
	authorize func(context.Context) error
	granted   bool
}

func (p *permit) require(ctx context.Context) error {
	if p.granted {
		return nil
	}
	err := p.authorize(ctx)
	p.granted = err == nil
	return err
}

// basis is the state of the world that one asking goes by.
type basis struct {
	pin epoch.Pin
	// noEpochs is why the pin has none, if it has none.
	noEpochs  error
	signals   *cache.Stamps
	refreshes uint64
	// staleAt is when a reply that cannot be checked against epochs gets older than MaxStaleness allows.
	staleAt time.Time
}

func (e *Engine) readBasis(ctx context.Context, ask Ask) basis {
	refreshes := e.refreshes.Load()
	staleAt := time.Now().Add(e.options.MaxStaleness)
	pin, err := ask.Pin(ctx)
	return basis{pin: pin, noEpochs: err, signals: e.cache.Signals().Known(ctx), refreshes: refreshes, staleAt: staleAt}
}

var errTimeout = &metric.LimitError{Limit: "the request ran past its limit of twice --query-timeout"}

// Limit bounds a request's work by Timeout.
func (e *Engine) Limit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, e.options.Timeout, errTimeout)
}

// Drain waits until what has been computed is handed to the cache, or ctx ends.
func (e *Engine) Drain(ctx context.Context) {
	_ = e.requests.Drain(ctx)
	_ = e.builds.Drain(ctx)
}
