package fragment

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/flow"
)

// job is what one batch has to do. It outlives its caller, so it works on copies of the caller's slots.
type job struct {
	batch     Batch // without its wants
	slots     []*slot
	originals map[*slot]*slot
	// reads is what the pin must still hold for: all that the caller's reply reads, not only these slots.
	reads     []epoch.Read
	freshness freshness
}

func newJob(s *sheet, caller Caller, slots []*slot, freshness freshness) job {
	j := job{
		batch: Batch{Caller: caller, Request: s.plan.request, HasAbsences: s.plan.hasAbsences, Pin: s.basis.pin, Purpose: ForCache},
		reads: s.plan.reads, freshness: freshness, originals: make(map[*slot]*slot, len(slots)),
	}
	if s.bypass != NoBypass {
		j.batch.Purpose = ForReply
	}
	for _, original := range slots {
		duplicate := new(*original)
		j.slots = append(j.slots, duplicate)
		j.originals[duplicate] = original
	}
	return j
}

// outcome is what a batch has for one slot.
type outcome struct {
	fragment   Fragment
	substitute Fragment
	err        error
	computed   bool // by an origin, and not found in the cache
	private    bool
}

func (o outcome) shareable() bool { return o.fragment != nil && !o.private }

// batchResult is published once the origins have answered. doubt may be read only once the batch is finished.
type batchResult struct {
	bySlot     map[*slot]outcome  // for the caller who started the batch
	byKey      map[string]outcome // for the others
	authorized bool
	moved      bool // an origin found a table that is not the pin's
	took       time.Duration
	doubt      error
}

// failure returns the error that ends the request of the caller who started the batch.
// Beside a population that failed, none does: the few who were asked for may well succeed without it.
func (r *batchResult) failure(slots []*slot) error {
	var first error
	for _, s := range slots {
		err := r.bySlot[s].err
		if err != nil && s.scope == everyone {
			return nil
		}
		if first == nil {
			first = err
		}
	}
	return first
}

// runBatch computes a job's slots, and stores them if the pin has held.
func (e *Engine) runBatch(batch *flow.Batch[*batchResult], j job) {
	defer batch.Finish()
	ctx := batch.Context()
	release := func() {}
	if j.freshness == reuse && j.batch.Purpose != ForReply {
		release = e.leaseAndLookAgain(ctx, j)
	}
	result, computed := e.compute(ctx, j)
	batch.Publish(result)

	var entries []cache.Entry
	if (len(computed) > 0 || result.moved) && j.batch.Purpose != ForReply {
		entries, result.doubt = e.confirm(ctx, j, result, computed)
	}
	// They are stored before the batch finishes, so a later request finds either the batch or the entries.
	e.cache.Store(entries, func() {
		release()
		j.batch.Memory.Release()
	})
}

// leaseAndLookAgain picks up what was stored since the slots were found missing. It first waits
// for any replica that is computing the same, and returns the release of its own lease.
func (e *Engine) leaseAndLookAgain(ctx context.Context, j job) (release func()) {
	e.fromMemory(j.slots)
	wanted := stillWanted(j.slots)
	if len(wanted) == 0 {
		return func() {}
	}
	// Requests for different people meet at the populations that they need.
	if wanted[0].scope == everyone {
		wanted = wanted[:1]
	}
	lease := "lease:{"
	if j.batch.Purpose == ForLater { // so that no request waits for another replica's background build
		lease = "build-lease:{"
	}
	release = e.cache.Leases().Take(ctx, TenantKeys(j.batch.Caller.Tenant)+lease+EntitiesDigest(keysOf(wanted))+"}")
	e.fromRedis(ctx, j.slots)
	return release
}

// compute has the origins fill the slots that are still missing. It also returns those that they did fill.
func (e *Engine) compute(ctx context.Context, j job) (*batchResult, []*slot) {
	wants, wantOf := wantsFor(j)
	began := time.Now()
	results := e.callOrigins(ctx, j.batch, wants)
	took := time.Since(began)

	result := &batchResult{bySlot: map[*slot]outcome{}, byKey: map[string]outcome{}, took: took}
	if ctx.Err() == nil {
		e.registry.noteOwnLoads(results, took)
	}
	expires := began.Add(e.cache.TTL() + time.Second - 1) // a fragment keeps whole seconds
	var computed []*slot
	for _, s := range j.slots {
		o := outcome{fragment: s.fragment}
		if s.missing() {
			loaded := results[wantOf[s]]
			o = loaded.outcomeFor(s)
			o.fragment.expireBy(expires)
			result.authorized = result.authorized || loaded.Authorized
			result.moved = result.moved || errors.Is(o.err, epoch.ErrMoved)
			if s.scope == everyone && ctx.Err() == nil {
				e.counts.builds.WithLabelValues(string(s.route.View.Kind)).Inc()
				e.registry.noteBuild(s, took, o)
			}
		}
		if o.computed {
			computed = append(computed, s)
		}
		result.bySlot[j.originals[s]] = o
		result.byKey[s.key] = o
	}
	e.counts.computed.Add(float64(len(computed)))
	return result, computed
}

// wantsFor gathers the missing slots of each view into one want.
func wantsFor(j job) ([]*Want, map[*slot]*Want) {
	var wants []*Want
	wantOf := map[*slot]*Want{}
	byRoute := map[*Route]*Want{}
	for _, s := range j.slots {
		if !s.missing() {
			continue
		}
		want := byRoute[s.route]
		if want == nil {
			want = &Want{Route: s.route, Everyone: s.scope == everyone}
			byRoute[s.route] = want
			wants = append(wants, want)
		}
		switch s.scope {
		case oneEntity:
			want.IDs = append(want.IDs, s.id)
		case allRequested:
			want.IDs = j.batch.Request.IDs
		}
		wantOf[s] = want
	}
	return wants, wantOf
}

// callOrigins gives each origin its wants, side by side. A panic fails only that origin's wants.
func (e *Engine) callOrigins(ctx context.Context, batch Batch, wants []*Want) map[*Want]Result {
	byOrigin := map[Origin][]*Want{}
	for _, want := range wants {
		byOrigin[want.Route.Origin] = append(byOrigin[want.Route.Origin], want)
	}
	all := make(map[*Want]Result, len(wants))
	var mu sync.Mutex
	var calls sync.WaitGroup
	for origin, wants := range byOrigin {
		calls.Go(func() {
			results := e.callOrigin(ctx, origin, batch, wants)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(all, results)
		})
	}
	calls.Wait()
	return all
}

func (e *Engine) callOrigin(ctx context.Context, origin Origin, batch Batch, wants []*Want) map[*Want]Result {
	batch.Wants = wants
	began := time.Now()
	var results map[*Want]Result
	err := flow.Protect(func() error {
		results = origin.Load(ctx, batch)
		return nil
	})
	if err != nil {
		results = FailAll(wants, err)
	}
	label := "ok"
	if slices.ContainsFunc(wants, func(want *Want) bool { return results[want].Err != nil }) {
		label = "error"
	}
	e.counts.originTime.WithLabelValues(label).Observe(time.Since(began).Seconds())
	return results
}

var errLeftOut = errors.New("the origin left a fragment out")

func (r Result) outcomeFor(s *slot) outcome {
	o := outcome{fragment: r.Whole, substitute: r.Substitute, private: r.Private || r.Substitute != nil, computed: true}
	if s.scope == oneEntity {
		o.fragment = r.ByEntity[s.id]
	}
	switch {
	case r.Err != nil:
		return outcome{err: r.Err}
	case o.fragment == nil && o.substitute == nil:
		return outcome{err: errLeftOut}
	}
	return o
}

// confirm returns the entries to store, or the reason that the results may not belong to the pin.
func (e *Engine) confirm(ctx context.Context, j job, result *batchResult, computed []*slot) ([]cache.Entry, error) {
	doubt := flow.Protect(func() error { return j.batch.Pin.Confirm(ctx, j.reads) })
	if result.moved {
		doubt = epoch.ErrMoved
	}
	if errors.Is(doubt, epoch.ErrMoved) && j.batch.Purpose == ForCache {
		e.options.Epochs.NoteSpoiled(j.batch.Pin, j.reads, result.took)
	}
	if doubt != nil {
		e.counts.discarded.WithLabelValues(string(bypassFor(doubt))).Inc()
		return nil, doubt
	}
	past := j.batch.Pin.Epochs().Differs(e.options.Epochs.Latest(), j.reads)
	var entries []cache.Entry
	for _, s := range computed {
		if o := result.byKey[s.key]; s.key != "" && o.shareable() {
			entries = append(entries, cache.Entry{Key: s.key, Value: o.fragment, Splittable: s.scope == everyone, Past: past})
		}
	}
	return entries, nil
}
