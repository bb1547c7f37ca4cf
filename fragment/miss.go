package fragment

import (
	"slices"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/metric"
)

// MissCause says why one metric of a request was not a hit.
type MissCause struct {
	// Metric is its position in the request.
	Metric int
	// Reason is one of those below, or a Bypass.
	Reason string
	// Detail names the table, or says in a clause what keeps the metric from being cached. It is never a caller's text.
	Detail string
}

// The reasons for a MissCause that are no Bypass.
const (
	FirstAsked    = "first_request"
	TableChanged  = "table_changed"
	NewRevision   = "new_revision"
	StillLearning = "learning"
	AskedAnew     = "no_cache"
	FailedView    = "failed_view"
)

// Cacheable reports whether a repeat of the request could have been a hit.
func (m MissCause) Cacheable() bool {
	return m.Reason == FirstAsked || m.Reason == TableChanged || m.Reason == NewRevision || m.Reason == AskedAnew
}

// lastMiss is the version under which a view last missed, and what had changed before that.
type lastMiss struct {
	digest         string
	at             time.Time
	reason, detail string
}

// missHistory tells a view that is new from one whose results have been outdated.
type missHistory struct {
	byView *otter.Cache[PopulationID, lastMiss]
}

func newMissHistory() missHistory {
	return missHistory{otter.Must(&otter.Options[PopulationID, lastMiss]{MaximumSize: mostPopulations})}
}

// explain returns a MissCause for each unfinished piece of a sheet that has just been looked up.
func (h missHistory) explain(s *sheet, refresh bool) []MissCause {
	var misses []MissCause
	for i := range s.pieces {
		p := &s.pieces[i]
		if p.View.Kind == metric.AbsenceView || p.done() && !refresh {
			continue
		}
		miss := MissCause{Metric: p.position.Metric}
		switch {
		case s.bypass != NoBypass && s.bypass != Uncacheable:
			miss.Reason = string(s.bypass)
		case p.Pending:
			miss.Reason = StillLearning
		case !p.version.cacheable():
			miss.Reason = string(Uncacheable)
			miss.Detail = whyUncacheable(&p.Route, s.basis.pin.Epochs())
		case refresh:
			miss.Reason = AskedAnew
		default:
			miss.Reason, miss.Detail = h.whatChanged(p, s.basis.pin.Epochs())
		}
		misses = append(misses, miss)
	}
	return misses
}

func (h missHistory) whatChanged(p *piece, epochs epoch.Snapshot) (reason, table string) {
	last, known := h.byView.GetIfPresent(p.ID())
	if last.digest == p.version.digest {
		return last.reason, last.detail
	}
	next := lastMiss{digest: p.version.digest, at: time.Now(), reason: FirstAsked}
	if known {
		next.reason = NewRevision
		for _, read := range p.Reads {
			if epochs[read.Relation].Since.After(last.at) {
				next.reason = TableChanged
				next.detail = read.Relation.String()
			}
		}
	}
	h.byView.Set(p.ID(), next)
	return next.reason, next.detail
}

// whyUncacheable returns an empty string if a route's results can be stored.
func whyUncacheable(route *Route, epochs epoch.Snapshot) string {
	if route.Uncacheable != "" {
		return route.Uncacheable
	}
	for _, read := range route.Reads {
		if _, hasEpoch := epochs.Content(read); hasEpoch {
			continue
		}
		if e := epochs[read.Relation]; e != nil && e.Uncacheable != "" {
			return read.Relation.String() + ": " + e.Uncacheable
		}
		return read.Relation.String() + ": its replicas do not agree"
	}
	return ""
}

// amend corrects the misses of a look-up by what loading them has shown.
func amend(misses []MissCause, complete *sheet, status Status) []MissCause {
	if status == Hit { // it waited for a build
		return nil
	}
	if complete.bypass == EpochMoved || complete.bypass == EpochUnavailable {
		misses = nil
		for i := range complete.plan.request.Metrics {
			misses = append(misses, MissCause{Metric: i, Reason: string(complete.bypass)})
		}
	}
	for _, p := range complete.pieces {
		if p.substitute != nil && p.View.Kind != metric.AbsenceView {
			misses = slices.Insert(misses, 0, MissCause{Metric: p.position.Metric, Reason: FailedView})
		}
	}
	return misses
}
