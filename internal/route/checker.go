package route

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/upstream"
)

const (
	// A view that is in use is checked this long after its first hit or its last check. That leaves
	// half a minute for the checks that are ahead of it.
	checkAfter = 30 * time.Second
	// inUseFor is how long after its last hit a view counts as in use. A caller's token lasts about as long.
	inUseFor = 3 * time.Minute
	// A trial that settled nothing is made again after this long at first, and twice as long each time.
	firstRetrial   = 500 * time.Millisecond
	longestRetrial = 10 * time.Minute
	checkPoll      = time.Second
)

// CheckerOptions configures a Checker.
type CheckerOptions struct {
	Sidecar *Sidecar
	Engine  *fragment.Engine
	Client  *upstream.Client
	Learner *Learner
	Queries *flow.Fair // whose other users come first
	// Share is that of all replies which is checked at once, beside the regular checks.
	Share float64
}

// Checker compares what we serve with the upstream's own answers, one request at a time and off the caller's path.
type Checker struct {
	options CheckerOptions
	offered atomic.Uint64
	urgent  chan func(context.Context)

	mu       sync.Mutex
	watched  map[subject]*watched
	retrials map[trial]retrial
	early    []early
	// restUntil is when Share may draw the next sample.
	restUntil time.Time

	strikes map[string]*strikes // by metric; only Run uses it
}

// sample is a request that was answered.
type sample struct {
	plan   *fragment.Plan
	caller fragment.Caller
}

// watched is one kind of view of one metric, with its latest sample.
type watched struct {
	sample sample
	used   time.Time
	due    time.Time
}

type retrial struct {
	at    time.Time
	pause time.Duration
}

// NewChecker returns a Checker. Call its Run.
func NewChecker(o CheckerOptions) *Checker {
	return &Checker{
		options: o, urgent: make(chan func(context.Context), 16),
		watched: map[subject]*watched{}, retrials: map[trial]retrial{}, strikes: map[string]*strikes{},
	}
}

// Offer takes note of a request that was answered. It never waits.
func (c *Checker) Offer(plan *fragment.Plan, caller fragment.Caller, status fragment.Status) {
	s := sample{plan, caller}
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, route := range plan.Routes() {
		// What the upstream has just computed needs no check.
		fromUpstream := route.Authorizes && status != fragment.Hit && status != fragment.Partial
		if checkable(route) && !fromUpstream {
			c.watch(route.View, s, now)
		}
	}
	if status != fragment.Hit {
		c.noteEarly(s, now)
	}
	if c.options.Sidecar.options.OwnSQL {
		c.queueTrials(s, now)
	}
	share := c.options.Share
	drawn := share > 0 && c.offered.Add(1)%uint64(math.Round(1/share)) == 0
	if drawn && len(c.urgent) == 0 && now.After(c.restUntil) {
		c.restUntil = now.Add(checkAfter)
		c.queue(func(ctx context.Context) { c.checkDrawn(ctx, s) })
	}
}

// checkDrawn checks all of a sample, and then rests. Hits can come far faster than the upstream could check even a small share.
func (c *Checker) checkDrawn(ctx context.Context, s sample) {
	const restShare = 10
	began := time.Now()
	c.check(ctx, s, func(*metric.View) bool { return true })
	c.mu.Lock()
	defer c.mu.Unlock()
	c.restUntil = time.Now().Add(restShare * time.Since(began))
}

// checkable reports whether a view is cached and the upstream can be asked for it.
func checkable(route *fragment.Route) bool {
	return route.Uncacheable == "" && !route.View.NeedsOwnSQL() && route.View.Kind != metric.AbsenceView
}

func watchKey(view *metric.View) subject { return subject{string(view.Kind), view.Metric.Key} }

func (c *Checker) watch(view *metric.View, s sample, now time.Time) {
	w := c.watched[watchKey(view)]
	if w == nil {
		w = &watched{due: now.Add(checkAfter)}
		c.watched[watchKey(view)] = w
	}
	w.sample = s
	w.used = now
}

func (c *Checker) queue(work func(context.Context)) bool {
	select {
	case c.urgent <- work:
		return true
	default:
		return false
	}
}

// queueTrials has our own SQL tried on the views of a sample that it has not earned yet. The caller holds mu.
func (c *Checker) queueTrials(s sample, now time.Time) {
	sidecar := c.options.Sidecar
	r, known := sidecar.tenants.GetIfPresent(s.caller.Tenant)
	if !known {
		return
	}
	var views []*metric.View
	for _, route := range s.plan.Routes() {
		view := route.View
		if !route.Authorizes || view.NeedsUpstream() || view.NeedsOwnSQL() {
			continue
		}
		t := r.trialOf(view)
		if !r.inputs.learned.agreed[t] && now.After(c.retrials[t].at) && r.standing(view) == onTrial {
			views = append(views, view)
		}
	}
	work := func(ctx context.Context) {
		sidecar.try(ctx, r, c.callerFor(ctx, s), fewOf(s.plan.Request().IDs, views), views)
	}
	if len(views) == 0 || !c.queue(work) {
		return
	}
	for _, view := range views {
		t := r.trialOf(view)
		pause := min(max(firstRetrial, 2*c.retrials[t].pause), longestRetrial)
		c.retrials[t] = retrial{at: now.Add(pause), pause: pause}
	}
}

// callerFor returns whom to ask the upstream as for a sample: the service if that has a token, or else the sample's caller.
func (c *Checker) callerFor(ctx context.Context, s sample) fragment.Caller {
	service, err := c.options.Sidecar.options.Service(ctx, s.caller.Tenant)
	if err != nil || service.Header.Get("Authorization") == "" {
		return s.caller
	}
	return service
}

// fewOf cuts a long list of ids short, if that leaves the views' rows as they are.
func fewOf(ids []string, views []*metric.View) []string {
	const few = 50
	if slices.ContainsFunc(views, func(view *metric.View) bool { return !view.PerEntity() }) {
		return ids
	}
	return ids[:min(len(ids), few)]
}

// Run checks until ctx ends.
func (c *Checker) Run(ctx context.Context) {
	ticks := time.Tick(checkPoll)
	for {
		select {
		case <-ctx.Done():
			return
		case work := <-c.urgent:
			work(ctx)
		case <-ticks:
			c.checkDue(ctx)
			c.extendSuspensions(ctx)
			c.repeatEarly(ctx)
		}
	}
}

func (c *Checker) checkDue(ctx context.Context) {
	for ctx.Err() == nil {
		s, due := c.takeDue(time.Now())
		if len(due) == 0 {
			return
		}
		c.check(ctx, s, func(view *metric.View) bool { return due[watchKey(view)] })
	}
}

// takeDue returns the sample of the view that is longest overdue, and all of its views that are due or nearly so.
func (c *Checker) takeDue(now time.Time) (sample, map[subject]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var first *watched
	for _, w := range c.watched {
		if now.Sub(w.used) > inUseFor {
			w.sample = sample{} // it holds a token. The view is overdue when it is next hit.
		}
		if w.sample.plan != nil && !w.due.After(now) && (first == nil || w.due.Before(first.due)) {
			first = w
		}
	}
	if first == nil {
		return sample{}, nil
	}
	due := map[subject]bool{}
	for _, route := range first.sample.plan.Routes() {
		key := watchKey(route.View)
		if w := c.watched[key]; w != nil && checkable(route) && w.due.Sub(now) < checkAfter/4 {
			w.due = now.Add(checkAfter)
			due[key] = true
		}
	}
	return first.sample, due
}
