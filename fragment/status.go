package fragment

import (
	"slices"

	"github.com/metricache/metricache/internal/metric"
)

// Status says how a reply came about, as the parameters of a Cache-Status header.
type Status string

// The statuses. Engine.Bypassed gives the others.
const (
	Hit       Status = "hit"
	Partial   Status = "fwd=partial"
	Miss      Status = "fwd=miss"
	Refreshed Status = "fwd=request"
)

// Bypass is the reason that a request does without the cache.
type Bypass string

// The reasons. A ForwardError has further ones.
const (
	NoBypass         Bypass = ""
	Disabled         Bypass = "disabled"
	TooManyKeys      Bypass = "too_many_keys"
	Uncacheable      Bypass = "uncacheable"
	EpochMoved       Bypass = "epoch_moved"
	EpochUnavailable Bypass = "epoch_unavailable"
)

// NotUnderstood is the reason of a ForwardError for a request that we would refuse or do not know.
const NotUnderstood = "not_understood"

// Bypassed counts a request that did without the cache, and returns its status.
func (e *Engine) Bypassed(reason Bypass) Status {
	e.counts.bypasses.WithLabelValues(string(reason)).Inc()
	return Status("fwd=bypass; detail=" + reason)
}

func (e *Engine) status(ask Ask, s *sheet, reply *Reply) Status {
	var anyKnown, anyComputed, anyCacheable, anyUncacheable bool
	for i := range s.pieces {
		p := &s.pieces[i]
		known, computed := p.sources()
		anyComputed = anyComputed || computed
		// Every reply of an upstream brings the absences along, so knowing them saves nothing.
		if p.View.Kind != metric.AbsenceView {
			anyKnown = anyKnown || known
			anyCacheable = anyCacheable || p.version.cacheable()
			anyUncacheable = anyUncacheable || !p.version.cacheable()
		}
	}
	if anyCacheable && anyUncacheable && !reply.repeatable { // it can never be a hit, though its header tells of the rest
		e.Bypassed(Uncacheable)
	}
	switch {
	case reply.repeatable && !anyCacheable: // its tables keep changing, so it is kept only whole
		return Miss
	case s.bypass != NoBypass:
		return e.Bypassed(s.bypass)
	case !anyCacheable:
		return e.Bypassed(Uncacheable)
	case ask.Refresh:
		return Refreshed
	case !anyComputed:
		return Hit
	case anyKnown:
		return Partial
	default:
		return Miss
	}
}

// sources reports whether some of a finished piece was known, and whether some was computed.
func (p *piece) sources() (known, computed bool) {
	wasComputed := func(s *slot) bool { return s.computed }
	known = slices.ContainsFunc(p.own, func(s *slot) bool { return !s.missing() && !s.computed })
	if !p.readOut() {
		return known, slices.ContainsFunc(p.own, wasComputed)
	}
	built := slices.ContainsFunc(p.populations, wasComputed)
	return known || !built, built
}
