package fragment

import (
	"context"
	"errors"
	"slices"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/flow"
)

// load returns a sheet on which every piece is done. That is the known one with
// its gaps filled, unless old and new results turn out not to belong together.
func (e *Engine) load(ctx context.Context, ask Ask, known *sheet, permit *permit) (*sheet, error) {
	l := loader{engine: e, ask: ask, permit: permit}
	var s *sheet
	var err error
	if ask.Refresh && known.bypass == NoBypass {
		s, err = l.refresh(ctx, known)
	} else {
		s, err = l.complete(ctx, known, reuse)
	}
	if err != nil || s.openEnvelopes() {
		return s, err
	}
	// The upstream's members around the rows differ between fragments. One call agrees with itself.
	s, err = l.complete(ctx, newSheet(s.plan, s.basis, s.bypass), recompute)
	if err != nil || s.openEnvelopes() {
		return s, err
	}
	return nil, ErrOddReply
}

// loader fills sheets for one caller.
type loader struct {
	engine *Engine
	ask    Ask
	permit *permit
}

// freshness says whether results that others computed will do.
type freshness int

const (
	reuse freshness = iota
	recompute
	// recomputeAndConfirm also waits to learn whether the results belong to the pin.
	recomputeAndConfirm
)

// complete fills a sheet. If the new results cannot be tied to its pin, it computes a
// whole sheet without keys instead, so it ends however often a table changes.
func (l loader) complete(ctx context.Context, s *sheet, freshness freshness) (*sheet, error) {
	bypass, err := l.fill(ctx, s, freshness)
	if err != nil || bypass == NoBypass {
		return s, err
	}
	s = newSheet(s.plan, s.basis, bypass)
	_, err = l.fill(ctx, s, recompute)
	return s, err
}

// sharedRounds is how often an asking relies on others' batches before it computes what is left by itself.
const sharedRounds = 2

// fill returns when no slot is missing, or with the reason to give the sheet up.
func (l loader) fill(ctx context.Context, s *sheet, freshness freshness) (Bypass, error) {
	if freshness == reuse {
		l.engine.awaitBuilds(ctx, s, l.ask.Arrived)
		l.engine.awaitAside(ctx, s, l.ask.Arrived)
	}
	end := l.engine.registry.noteLoad(s)
	bypass, err := l.loadRounds(ctx, s, freshness)
	end(err == nil)
	return bypass, err
}

// loadRounds usually takes one round. A further one is needed when a population, or another caller's batch, has failed.
func (l loader) loadRounds(ctx context.Context, s *sheet, freshness freshness) (Bypass, error) {
	for round := 0; ; round++ {
		missing := l.engine.choose(s)
		if len(missing) == 0 {
			return NoBypass, nil
		}
		sharing := flow.Share
		if freshness != reuse || round >= sharedRounds {
			sharing = flow.Alone
		}
		bypass, err := l.loadOnce(ctx, s, missing, sharing, freshness)
		if err != nil || bypass != NoBypass {
			return bypass, err
		}
	}
}

// loadOnce claims the missing slots that nobody is computing, starts one batch
// for them, and waits for that and for the batches that have the others.
func (l loader) loadOnce(
	ctx context.Context, s *sheet, missing []*slot, sharing flow.Sharing, freshness freshness,
) (Bypass, error) {
	e := l.engine
	if err := l.ask.Memory.Charge(flow.Loading, slotBytes*len(missing)); err != nil {
		return NoBypass, err
	}
	if l.ask.Admit != nil {
		if err := l.ask.Admit(ctx); err != nil {
			return NoBypass, err
		}
	}
	if !e.originWillAuthorize(s, missing) {
		if err := l.permit.require(ctx); err != nil {
			return NoBypass, err
		}
	}
	e.counts.waiters.Inc()
	defer e.counts.waiters.Dec()
	member := e.requests.Join(ctx, keysOf(missing), sharing)
	defer member.Leave()

	if member.Own != nil {
		own := ownedBy(member, missing)
		j := newJob(s, l.ask.Caller, own, freshness)
		j.batch.Memory = l.ask.Memory
		j.batch.Memory.Hold()
		go e.runBatch(member.Own, j)
		wholeReply := member.OnlyOwn() && s.empty() && freshness != recomputeAndConfirm
		bypass, err := l.takeOwn(ctx, s, member.Own, own, wholeReply)
		if err != nil || bypass != NoBypass {
			return bypass, err
		}
	}
	return e.takeOthers(ctx, s, member, missing)
}

// originWillAuthorize reports whether an upstream is about to be asked for every entity, with the caller's token.
func (e *Engine) originWillAuthorize(s *sheet, missing []*slot) bool {
	unclaimed := map[*Route]int{}
	for _, slot := range missing {
		if !slot.route.Authorizes || e.requests.Has(slot.key) {
			continue
		}
		unclaimed[slot.route]++
		if slot.scope == allRequested || unclaimed[slot.route] == len(s.plan.request.IDs) {
			return true
		}
	}
	return false
}

func keysOf(slots []*slot) []string {
	keys := make([]string, len(slots))
	for i, s := range slots {
		keys[i] = s.key
	}
	return keys
}

func ownedBy(member *flow.Membership[*batchResult], slots []*slot) []*slot {
	var own []*slot
	for i, claim := range member.Claims {
		if claim.Batch == member.Own {
			own = append(own, slots[i])
		}
	}
	return own
}

// takeOwn waits for the asking's own batch and puts its results on the sheet.
// wholeReply says that nothing else will be on the sheet.
func (l loader) takeOwn(
	ctx context.Context, s *sheet, batch *flow.Batch[*batchResult], slots []*slot, wholeReply bool,
) (Bypass, error) {
	result, err := batch.WaitPublished(ctx)
	if err != nil {
		return NoBypass, err
	}
	l.permit.granted = l.permit.granted || result.authorized
	if result.moved {
		return EpochMoved, nil
	}
	if err := result.failure(slots); err != nil {
		return NoBypass, err
	}
	for _, slot := range slots {
		outcome := result.bySlot[slot]
		s.take(slot, outcome)
		wholeReply = wholeReply && outcome.computed
	}
	// Fresh rows may stand beside others only if the pin held. Otherwise:
	//  1. person A is a hit at epoch 1;  2. the table changes;  3. person B is computed from the new rows.
	// A reply that is all fresh is what an uncached one would be, so it need not wait to find out.
	if wholeReply || s.bypass != NoBypass {
		s.unconfirmed = true
		return NoBypass, nil
	}
	if _, err := batch.WaitFinished(ctx); err != nil {
		return NoBypass, err
	}
	return bypassFor(result.doubt), nil
}

// bypassFor turns the error of a pin's Confirm into a reason to do without the cache.
func bypassFor(doubt error) Bypass {
	switch {
	case doubt == nil:
		return NoBypass
	case errors.Is(doubt, epoch.ErrMoved):
		return EpochMoved
	default:
		return EpochUnavailable
	}
}

func (s *sheet) take(slot *slot, outcome outcome) {
	slot.fragment = outcome.fragment
	slot.computed = outcome.computed
	slot.givenUp = outcome.err != nil && slot.scope == everyone
	s.private = s.private || outcome.private
	if outcome.substitute != nil {
		at := slices.IndexFunc(s.pieces, func(p piece) bool { return &p.Route == slot.route })
		s.pieces[at].substitute = outcome.substitute
	}
}

// takeOthers waits for other callers' batches. A slot stays missing if its result
// failed, is private or did not hold, since none of that is this caller's concern.
func (e *Engine) takeOthers(ctx context.Context, s *sheet, member *flow.Membership[*batchResult], slots []*slot) (Bypass, error) {
	var spoiled bool
	for i, claim := range member.Claims {
		if claim.Batch == member.Own {
			continue
		}
		result, err := claim.Batch.WaitFinished(ctx)
		if err != nil {
			return NoBypass, err
		}
		spoiled = spoiled || errors.Is(result.doubt, epoch.ErrMoved)
		if outcome := result.byKey[slots[i].key]; result.doubt == nil && outcome.shareable() {
			slots[i].fragment = outcome.fragment
			slots[i].computed = outcome.computed && !claim.Late
			e.counts.shared.Inc()
		}
	}
	// If what moved is one of this sheet's tables too, a further round under its pin would be in vain.
	if spoiled && errors.Is(s.basis.pin.Confirm(ctx, s.plan.reads), epoch.ErrMoved) {
		return EpochMoved, nil
	}
	return NoBypass, nil
}
