package route

import (
	"context"
	"time"
)

const (
	// A metric that has differed so many times, each within strikeLasts of the last or of a suspension, keeps differing.
	strikesToSuspend  = 3
	strikeLasts       = 10 * time.Minute
	longestSuspension = time.Hour
)

// strikes counts how often one metric has differed.
type strikes struct {
	count int
	last  time.Time
	// until is when the metric is cached again. The signal that says so lasts less long, so that it ends if this replica does.
	until, signalled time.Time
}

// strike notes that a metric has differed. One that keeps differing is forwarded, for twice as long each time.
func (c *Checker) strike(ctx context.Context, key string) {
	now := time.Now()
	s := c.strikes[key]
	if s == nil || now.Sub(s.last) > strikeLasts && now.Sub(s.until) > strikeLasts {
		s = &strikes{}
		c.strikes[key] = s
	}
	s.count++
	s.last = now
	if s.count < strikesToSuspend {
		return
	}
	length := min(suspensionLasts<<min(s.count-strikesToSuspend, 8), longestSuspension)
	s.until = now.Add(length)
	c.options.Sidecar.options.Log.Error("a metric keeps differing from the upstream, and is forwarded for a while",
		"metric", key, "for", length.String())
	c.signalSuspension(ctx, key, s)
}

func (c *Checker) signalSuspension(ctx context.Context, key string, s *strikes) {
	s.signalled = time.Now()
	_ = c.options.Sidecar.options.Signals.Raise(ctx, c.options.Sidecar.suspendPrefix()+key)
}

// extendSuspensions raises the signals again that would end too early.
func (c *Checker) extendSuspensions(ctx context.Context) {
	for key, s := range c.strikes {
		signalEnds := s.signalled.Add(suspensionLasts)
		if s.until.After(signalEnds) && time.Until(signalEnds) < suspensionLasts/4 {
			c.signalSuspension(ctx, key, s)
		}
	}
}
