package fragment

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/internal/query"
)

// sharedFills is how often a run relies on others' flights before it flies alone.
const sharedFills = 2

// fill computes missing slots, or waits for the flights that already do. It
// starts its own flight before it waits, so overlapping requests cannot
// deadlock. Slots whose flight was another's and failed stay missing.
func (r *run) fill(ctx context.Context, missing []*slot) error {
	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	claims, own, all := r.flights.board(missing, !r.Refresh && r.fills < sharedFills, cancel)
	defer r.flights.leave(all)
	r.counts.waiters.Inc()
	defer r.counts.waiters.Dec()
	r.fills++
	if own == nil {
		cancel()
	} else {
		call := Call{Request: r.Plan.Request, Header: r.Header, Epochs: r.epochs, Hold: r.Hold, Background: r.background, PopulationBytes: r.PopulationBytes}
		r.flying.RLock()
		go r.fly(detached, own, r.Plan, call, r.Refresh)
		if err := r.await(ctx, own, len(all) == 1); err != nil {
			return err
		}
	}
	for i, c := range claims {
		if c.flight != own {
			if err := wait(ctx, c.flight.done); err != nil {
				return err
			}
			if !c.flight.shareable() {
				continue
			}
			r.counts.shared.Inc()
		}
		missing[i].fragment, missing[i].computed = c.slot.fragment, c.slot.computed && !c.late
	}
	return nil
}

func wait(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// await waits for the run's own flight. A reply made of that flight's rows alone
// is what an uncached one would be, so it need not wait for the epochs to be
// read again. Beside anything older, the rows count only if the epochs held.
func (r *run) await(ctx context.Context, own *flight, alone bool) error {
	if err := wait(ctx, own.computed); err != nil {
		return err
	}
	if errors.Is(own.err, ErrMoved) {
		return unverified(epochMoved)
	}
	if own.err != nil {
		return own.err
	}
	r.private = r.private || own.private
	mixed := !alone || r.background || slices.ContainsFunc(own.slots, func(s *slot) bool { return !s.computed || s.id == everyone && s.fragment.kind() != resultKind })
	for _, p := range r.pieces {
		mixed = mixed || slices.ContainsFunc(slices.Concat(p.basis, p.own), func(s *slot) bool { return !s.missing() })
	}
	if r.unchecked = !mixed; r.unchecked {
		return nil
	}
	if err := wait(ctx, own.done); err != nil || own.unverified == "" {
		return err
	}
	return own.unverified
}

// fly computes a flight's slots and stores them if the epochs have not moved.
func (e *Engine) fly(ctx context.Context, f *flight, plan *Plan, call Call, refresh bool) {
	defer e.flying.RUnlock()
	defer e.flights.land(f)
	var entries []cache.Entry
	if call.Epochs != nil {
		release := func() {}
		if !refresh {
			release = e.lookAgain(ctx, f.slots)
		}
		// Stored before it lands, so a later request finds either the flight or the entries.
		defer func() { e.Cache.Store(entries, release) }()
	}
	slots := slices.DeleteFunc(slices.Clone(f.slots), func(s *slot) bool { return !s.missing() })
	if len(slots) > 0 {
		f.private, f.err = e.compute(ctx, call, slots)
	}
	e.flights.approach(f)
	if len(slots) == 0 || f.err != nil || call.Epochs == nil {
		return
	}
	if f.unverified = e.verify(context.WithoutCancel(ctx), plan, call); f.unverified != "" {
		e.counts.discarded.WithLabelValues(string(f.unverified)).Inc()
	}
	for _, s := range slots {
		if s.key != "" && f.shareable() && !slices.Equal(s.fragment, NoPopulationYet) {
			entries = append(entries, cache.Entry{Key: s.key, Value: s.fragment})
		}
	}
}

// lookAgain picks up what was stored since the slots were found missing. It
// first waits for any replica that is computing the same.
func (e *Engine) lookAgain(ctx context.Context, slots []*slot) (release func()) {
	var keys []string
	for _, s := range slots {
		if s.fragment = e.Cache.Recall(s.key); s.missing() && s.key != "" {
			keys = append(keys, s.key)
		}
	}
	if len(keys) == 0 {
		return func() {}
	}
	// Requests for different people meet at the populations that they need.
	if slots[0].id == everyone {
		keys = keys[:1]
	}
	release = e.Cache.Lease(ctx, TenantKeys(slots[0].view.Tenant)+"lease:{"+EntitiesDigest(keys)+"}")
	e.fetch(ctx, slots) // not counted: the first look was
	return release
}

// compute has the origin fill slots, in which those of one view are adjacent.
func (e *Engine) compute(ctx context.Context, call Call, slots []*slot) (private bool, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	for i, s := range slots {
		if i == 0 || s.view != slots[i-1].view || slots[i-1].id == everyone {
			call.Wants = append(call.Wants, query.Want{View: s.view})
		}
		switch want := &call.Wants[len(call.Wants)-1]; s.id {
		case everyone:
			e.counts.builds.WithLabelValues(string(s.view.Kind)).Inc()
			e.demand.Invalidate(s.key) // if it is evicted, it must earn its price again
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

// verify reads the epochs again after computing. Any part of the plan counts,
// because an old hit may not stand beside new rows.
func (e *Engine) verify(ctx context.Context, plan *Plan, call Call) unverified {
	if call.Hold != nil { // clones do not change
		return ""
	}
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
