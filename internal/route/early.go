package route

import (
	"context"
	"slices"
	"time"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

const (
	mostEarly  = 64
	earlyLasts = time.Minute
)

// early is a request that came before the log had shown its views, so that its results could not be stored.
// It is asked once more when they can be, and is then a hit for whoever comes back to it.
type early struct {
	sample
	views []*metric.View // that were not shown
	came  time.Time
}

// noteEarly keeps a sample that came too early, unless populations will answer it. The caller holds mu.
func (c *Checker) noteEarly(s sample, now time.Time) {
	var views []*metric.View
	for _, route := range s.plan.Routes() {
		if route.Pending && len(route.Populations) == 0 {
			views = append(views, route.View)
		}
	}
	if len(views) > 0 && len(c.early) < mostEarly {
		c.early = append(c.early, early{s, views, now})
	}
}

// repeatEarly asks again for early requests, for a moment and only while no caller needs the upstream.
func (c *Checker) repeatEarly(ctx context.Context) {
	engine := c.options.Engine
	for began := time.Now(); time.Since(began) < checkPoll && c.options.Queries.Idle(); {
		s, found := c.takeEarly(time.Now())
		if !found {
			return
		}
		request := s.plan.Request()
		caller := c.callerFor(ctx, s)
		views := slices.DeleteFunc(request.Views(), (*metric.View).Opaque)
		plan, err := engine.Plan(ctx, caller, metric.RequestFor(request.IDs, views...).Body(), fragment.AnyOrigin)
		if err == nil {
			_, _ = engine.Answer(ctx, fragment.Ask{Plan: plan, Caller: caller, Pin: engine.Present(plan), Authorize: fragment.Internal})
		}
	}
}

// takeEarly returns the oldest early request whose views the log has shown by now.
func (c *Checker) takeEarly(now time.Time) (sample, bool) {
	learned := c.options.Sidecar.options.Knowledge.latest()
	notShown := func(view *metric.View) bool { return !learned.dependenciesOf(view).shown }
	c.mu.Lock()
	defer c.mu.Unlock()
	c.early = slices.DeleteFunc(c.early, func(e early) bool { return now.Sub(e.came) > earlyLasts })
	at := slices.IndexFunc(c.early, func(e early) bool { return !slices.ContainsFunc(e.views, notShown) })
	if at < 0 {
		return sample{}, false
	}
	s := c.early[at].sample
	c.early = slices.Delete(c.early, at, at+1)
	return s, true
}
