package insight

import (
	"context"
	"slices"

	"github.com/metricache/metricache/internal/dev/rig"
)

// Knobs makes a Server misbehave. The zero value is a healthy service.
type Knobs struct {
	// Failing views are answered with an error view, whose text depends on the caller's role.
	Failing []MetricView
	// NotReady views are answered with a not_ready view.
	NotReady []MetricView
	// AbsencesFail makes the query for absence_context fail, which a reply shows only as an empty list.
	AbsencesFail bool
	// OtherRelease doubles the values of code.commits, though no table has changed.
	OtherRelease bool
	// ReadsClock is the key of a metric whose SQL calls today(). Its values stay the same.
	ReadsClock string
	// MaxIDs, unless it is 0, makes a request for more people fail with a 500.
	MaxIDs int
	// Throttled answers every valid metric-results request with a 429.
	Throttled bool
	// OnRequest sees every valid metric-results request before anything else is done for it.
	// It may block, but must return once ctx is done.
	OnRequest func(ctx context.Context, call Call)
}

// MetricView names one kind of view, such as "peer", of one metric.
type MetricView struct {
	Metric string
	Kind   string
}

// Call is a request, as Knobs.OnRequest sees it.
type Call struct {
	rig.Caller
	IDs  []string // none for a tenant
	Body []byte
}

// Set replaces all the knobs. A request in flight keeps those that it arrived under.
func (s *Server) Set(knobs Knobs) {
	knobs.Failing = slices.Clone(knobs.Failing)
	knobs.NotReady = slices.Clone(knobs.NotReady)
	s.knobs.Store(&knobs)
}
