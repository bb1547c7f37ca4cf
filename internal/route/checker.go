package route

import (
	"context"
	"math"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/upstream"
)

// CheckerOptions configures a Checker.
type CheckerOptions struct {
	Sidecar *Sidecar
	Engine  *fragment.Engine
	Client  *upstream.Client
	// Share is that of the replies that are compared.
	Share float64
}

// Checker compares a share of the replies with the upstream's, one at a time and off the request.
type Checker struct {
	options  CheckerOptions
	seen     atomic.Uint64
	samples  chan sample
	outcomes *prometheus.CounterVec
}

type sample struct {
	plan   *fragment.Plan
	caller fragment.Caller
}

// NewChecker returns a Checker. Call its Run.
func NewChecker(o CheckerOptions) *Checker {
	c := &Checker{options: o, samples: make(chan sample, 1)}
	c.outcomes = promauto.With(o.Sidecar.options.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "metricache_verifications_total", Help: "Replies that were compared with the upstream's.",
	}, []string{"outcome"})
	c.outcomes.WithLabelValues("disagreed")
	return c
}

// Offer takes note of an answered request. It never waits.
func (c *Checker) Offer(plan *fragment.Plan, caller fragment.Caller, _ fragment.Status) {
	if c.options.Share == 0 || c.seen.Add(1)%uint64(math.Round(1/c.options.Share)) != 0 {
		return
	}
	for _, route := range plan.Routes() {
		if route.Uncacheable != "" {
			return
		}
	}
	if !slices.ContainsFunc(plan.Request().Views(), (*metric.View).NeedsOwnSQL) {
		select {
		case c.samples <- sample{plan, caller}:
		default:
		}
	}
}

// Run compares until ctx ends.
func (c *Checker) Run(ctx context.Context) {
	for {
		select {
		case s := <-c.samples:
			c.outcomes.WithLabelValues(c.check(ctx, s)).Inc()
		case <-ctx.Done():
			return
		}
	}
}

func (c *Checker) check(ctx context.Context, s sample) string {
	o := c.options.Sidecar.options
	mark := o.Definitions.Mark()
	pin, err := c.options.Engine.Present(s.plan)(ctx)
	if err != nil {
		return "skipped"
	}
	authorized := func(context.Context) error { return nil }
	ours, err := c.options.Engine.Answer(ctx, fragment.Ask{Plan: s.plan, Caller: s.caller, Pin: epoch.Ready(pin), Authorize: authorized})
	if err != nil {
		return "skipped"
	}
	theirs, err := c.options.Client.Results(ctx, s.caller, s.plan.Request().Body())
	if err != nil || theirs.Status != http.StatusOK {
		return "skipped"
	}
	differences, err := Compare(ours.Reply.Body, theirs.Body)
	if err == nil && len(differences) == 0 {
		return "agreed"
	}
	if err != nil || pin.Confirm(ctx, s.plan.Reads()) != nil {
		return "skipped"
	}
	outcome := "skipped"
	for _, d := range differences {
		if o.Definitions.BuiltInSince(ctx, mark, s.caller, []string{d.Metric}) {
			o.Log.Error("a metric disagrees with the upstream and is forwarded from now on", "metric", d.Metric, "difference", d.Path)
			_ = o.Signals.Raise(ctx, c.options.Sidecar.distrustSignal(d.Metric))
			outcome = "disagreed"
		}
	}
	return outcome
}
