package auth

import (
	"sync"
	"time"
)

// Insight's identity service takes this many requests a second, and this many more at once, unless an operator raises that.
const (
	presumedRate  = 50
	presumedBurst = 100
)

const (
	// A check gathers more people for up to this long as the presumed limit nears, or as one that has been hit does.
	briefGather = 10 * time.Millisecond
	longGather  = 100 * time.Millisecond
	// A check that so many requests share has little to gain from a brief wait.
	crowd = 8
	// evidenceLasts is how long a 429, or the lack of one that was due, says something about the limit.
	evidenceLasts = 5 * time.Minute
)

// pace follows how near the service's rate limit is. Only a 429 tells of it, so it counts our own requests.
type pace struct {
	mu        sync.Mutex
	spent     float64 // of the burst
	updated   time.Time
	throttled time.Time // the last 429
	overdrawn time.Time // when we last went far past the presumed limit without one
}

func (p *pace) refill(now time.Time) {
	p.spent = max(0, p.spent-presumedRate*now.Sub(p.updated).Seconds())
	p.updated = now
}

// note counts one request.
func (p *pace) note(now time.Time, throttled bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refill(now)
	p.spent++
	switch {
	case throttled:
		p.spent = presumedBurst
		p.throttled = now
	case p.spent > 1.5*presumedBurst:
		p.spent = presumedBurst
		p.overdrawn = now
	}
}

// gatherTime is how long so many requests should wait for more. It is zero until a quarter of the burst is spent.
func (p *pace) gatherTime(now time.Time, requests int) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refill(now)
	nearness := min(1, max(0, (p.spent/presumedBurst-0.25)*2))
	switch {
	case now.Sub(p.throttled) < evidenceLasts && p.throttled.After(p.overdrawn):
		return time.Duration(nearness * float64(longGather))
	case now.Sub(p.overdrawn) < evidenceLasts, requests >= crowd:
		return 0
	default:
		return time.Duration(nearness * float64(briefGather))
	}
}
