package fragment

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/metric"
	"github.com/metricache/metricache/query"
)

// sharedFills is how often a run relies on others' flights before it flies alone.
const sharedFills = 2

// fill computes missing slots, or waits for the flights that already do. It
// starts its own flight before it waits, so overlapping requests cannot
// deadlock. Slots whose flight was another's and failed stay missing.
func (r *run) fill(ctx context.Context, missing []*slot) error {
	if r.unverified != "" {
		return r.unverified
	}
	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	claims, own, all := r.flights.board(missing, !r.Refresh && r.fills < sharedFills, cancel)
	defer r.flights.leave(all)
	r.counts.waiters.Inc()
	defer r.counts.waiters.Dec()
	r.fills++
	if own == nil {
		cancel()
	} else {
		call := Call{Request: r.Plan.Request, Header: r.Header.Clone(), Epochs: r.epochs, PopulationBytes: r.PopulationBytes}
		go r.fly(detached, own, r.Plan, call, r.Refresh)
		if err := r.await(ctx, own, len(all) == 1); err != nil {
			return err
		}
	}
	for i, c := range claims {
		if c.flight != own {
			if err := wait(ctx, c.flight); err != nil {
				return err
			}
			if !c.flight.shareable() {
				continue
			}
			r.counts.shared.Inc()
		}
		missing[i].fragment, missing[i].computed = c.slot.fragment, c.slot.computed || c.flight != own
	}
	return nil
}

func wait(ctx context.Context, f *flight) error {
	select {
	case <-f.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// await waits for the run's own flight. Rows that may be newer than the run's
// epochs can be served, but only if nothing older stands beside them.
func (r *run) await(ctx context.Context, own *flight, alone bool) error {
	if err := wait(ctx, own); err != nil {
		return err
	}
	if errors.Is(own.err, ErrMoved) {
		return unverified(epochMoved)
	}
	if own.err != nil {
		return own.err
	}
	r.private, r.unverified = r.private || own.private, own.unverified
	if own.unverified == "" {
		return nil
	}
	mixed := !alone || slices.ContainsFunc(own.slots, func(s *slot) bool { return !s.computed })
	for _, p := range r.pieces {
		mixed = mixed || slices.ContainsFunc(slices.Concat(p.basis, p.own), func(s *slot) bool { return !s.missing() })
	}
	if mixed {
		return own.unverified
	}
	return nil
}

// fly computes a flight's slots and stores them if the epochs have not moved.
func (e *Engine) fly(ctx context.Context, f *flight, plan *Plan, call Call, refresh bool) {
	var entries []cache.Entry
	release := func() {}
	defer func() {
		if cause := recover(); cause != nil {
			f.err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		// Stored before it lands, so a later request finds either the flight or the entries.
		if call.Epochs != nil {
			e.Cache.Store(entries, release)
		}
		e.flights.land(f)
	}()
	if call.Epochs != nil && !refresh {
		release = e.lookAgain(ctx, f.slots)
	}
	slots := slices.DeleteFunc(slices.Clone(f.slots), func(s *slot) bool { return !s.missing() })
	if len(slots) == 0 {
		return
	}
	if f.private, f.err = e.compute(ctx, call, slots); f.err != nil || call.Epochs == nil {
		return
	}
	if f.unverified = e.verify(ctx, plan, call); !f.shareable() {
		return
	}
	for _, s := range slots {
		if s.key != "" {
			entries = append(entries, cache.Entry{Key: s.key, Value: s.fragment})
		}
	}
}

// lookAgain picks up what was stored since the slots were found missing. For
// expensive work it first waits for any replica that is doing the same.
func (e *Engine) lookAgain(ctx context.Context, slots []*slot) (release func()) {
	const cheapEntities = 8
	var keys []string
	expensive := len(slots) > cheapEntities
	for _, s := range slots {
		if s.fragment = e.Cache.Recall(s.key); s.missing() && s.key != "" {
			keys = append(keys, s.key)
			expensive = expensive || s.id == everyone || s.view.Kind != metric.PeriodView
		}
	}
	if !expensive || len(keys) == 0 {
		return func() {}
	}
	// Requests for different people meet at the populations that they need.
	if slots[0].id == everyone {
		keys = keys[:1]
	}
	release = e.Cache.Lease(ctx, TenantKeys(slots[0].view.Tenant)+"lease:{"+EntitiesDigest(keys)+"}")
	e.fetch(ctx, slots)
	return release
}

// compute has the origin fill slots, in which those of one view are adjacent.
func (e *Engine) compute(ctx context.Context, call Call, slots []*slot) (private bool, err error) {
	for i, s := range slots {
		if i == 0 || s.view != slots[i-1].view || slots[i-1].id == everyone {
			call.Wants = append(call.Wants, query.Want{View: s.view})
			e.countDemand(s)
		}
		switch want := &call.Wants[len(call.Wants)-1]; s.id {
		case everyone:
		case "":
			want.IDs = call.Request.IDs
		default:
			want.IDs = append(want.IDs, s.id)
		}
	}
	began := time.Now()
	computed, err := e.Origin.Compute(ctx, call)
	if err != nil {
		e.counts.originTime.WithLabelValues("error").Observe(time.Since(began).Seconds())
		return false, err
	}
	e.counts.originTime.WithLabelValues("ok").Observe(time.Since(began).Seconds())
	e.counts.computed.Add(float64(len(slots)))
	for i, fragment := range slices.Concat(computed.Fragments...) {
		slots[i].fragment, slots[i].computed = fragment, true
	}
	if !filled(slots) {
		return false, errors.New("the origin left fragments out")
	}
	return computed.Private, nil
}

// countDemand notes a query for a few entities, or starts over when their population is built.
func (e *Engine) countDemand(s *slot) {
	if s.id == everyone {
		e.counts.builds.WithLabelValues(string(s.view.Kind)).Inc()
		e.demand.Invalidate(s.key)
	} else if s.wouldSave != "" {
		queries, _ := e.demand.SetIfAbsent(s.wouldSave, new(atomic.Int32))
		queries.Add(1)
	}
}

// verify reads the epochs again after computing. Any part of the plan counts,
// because an old hit may not stand beside new rows.
func (e *Engine) verify(ctx context.Context, plan *Plan, call Call) unverified {
	after, err := e.Epochs.Ask(plan.relations, 0).Wait(ctx)
	if err != nil {
		return epochUnavailable
	}
	for i := range plan.parts {
		p := &plan.parts[i]
		for _, probe := range append([]probe{p.probe}, p.basis...) {
			if e.version(&probe, after) != e.version(&probe, call.Epochs) {
				return epochMoved
			}
		}
	}
	return ""
}
