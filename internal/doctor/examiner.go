package doctor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/metricache/metricache/api/admin"
	"github.com/metricache/metricache/api/traffic"
	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/internal/server"
)

// Examiner is the server.Examiner of a stack that serves.
type Examiner struct {
	config *config.Config
	stack  *server.Stack
}

// NewExaminer returns one that looks at the stack only when it is asked to.
func NewExaminer(c *config.Config, stack *server.Stack) Examiner { return Examiner{c, stack} }

// Probe makes the quick checks side by side.
func (e Examiner) Probe(ctx context.Context) []admin.Finding {
	var checks []func(*doctor, context.Context)
	if e.stack.Upstream != nil {
		checks = append(checks, (*doctor).checkUpstream)
	}
	if !e.config.PassThrough() && e.stack.State().Misconfigured == nil {
		checks = append(checks, (*doctor).checkAuth, (*doctor).checkTables)
		if e.config.Caching() {
			checks = append(checks, (*doctor).checkRedis)
		}
		if e.stack.Upstream != nil {
			checks = append(checks, func(d *doctor, ctx context.Context) { d.checkCredential(ctx, nil) })
		}
	}
	findings := make([][]admin.Finding, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() { findings[i] = e.collect(func(d *doctor) { check(d, ctx) }) })
	}
	running.Wait()
	return slices.Concat(findings...)
}

// Observe judges what only the server itself knows.
func (e Examiner) Observe(summary traffic.Summary) []admin.Finding {
	findings := e.collect(func(d *doctor) {
		d.checkState(e.stack.State())
		d.checkTraffic(summary.Recent, time.Now())
	})
	for i := range findings {
		findings[i].Seen = true
	}
	return findings
}

func (e Examiner) collect(check func(*doctor)) []admin.Finding {
	var findings []admin.Finding
	check(&doctor{config: e.config, stack: e.stack, tell: func(f admin.Finding) { findings = append(findings, f) }})
	return findings
}

const fixCatalog = "mend that line; docs/catalog.md has the format"

func (d *doctor) checkState(state server.State) {
	switch {
	case state.Misconfigured != nil:
		d.failWith(slowButRight, "settings", "every request passes through, because "+state.Misconfigured.Error(), nil,
			"see that Insight's Secrets have that value, or set it yourself; then restart the pod")
		return
	case !d.config.Caching():
		d.failWith(slowButRight, "settings", "caching is turned off", nil, "set --redis-url, and neither --cache=false nor --ttl=0")
	case d.stack.Cache.OverBudget():
		d.failWith(notShared, "Redis", "it takes no more of our writes, because --redis-budget is used up", nil,
			"raise --redis-budget, if its container has the room")
	}
	if state.BadCatalog != nil {
		d.failWith("your last edit of the catalog has no effect", "catalog", "it failed to reload: "+state.BadCatalog.Error(), nil, fixCatalog)
	}
	if state.LogGrant != "" && len(d.stack.Catalog.Current().Metrics) == 0 {
		d.failWith(slowButRight, "query log", logDenied, nil, state.LogGrant)
	}
	if state.NoToken != nil {
		d.failWith("first visits are as slow as without the cache", "service credential", "the authenticator gives no token for it", nil, fixCredential)
	}
}
