// Package doctor checks a deployment and its surroundings, and gives the fix for each finding.
// The doctor command makes all of the checks. The status page makes the quick ones, and judges the traffic.
package doctor

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/api/admin"
	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/internal/server"
)

// doctor makes checks, and tells of each finding as it comes.
type doctor struct {
	config *config.Config
	stack  *server.Stack
	tell   func(admin.Finding)
}

const fixFlags = "set the flag that is named; docs/configuration.md lists them all"

// What a finding means for users.
const (
	everyRequestFails = "dashboards show errors in place of numbers"
	someRequestsFail  = "the charts that need this show an error"
	slowButRight      = "numbers are right, but as slow as without the cache"
	notShared         = "numbers are right, but each replica computes its own, and a restart loses them"
)

// Run makes every check that the settings allow, and returns how many failed. tenants are some that should have rows.
func Run(ctx context.Context, c config.Config, tenants []string, out io.Writer) int {
	failures := 0
	told := map[string]bool{}
	d := &doctor{config: &c, tell: func(f admin.Finding) {
		if told[f.Subject+f.Problem] { // by the running server
			return
		}
		told[f.Subject+f.Problem] = true
		if f.Level == admin.Fail {
			failures++
		}
		printFinding(out, f)
	}}
	if d.passes("configuration", c.CheckServing(), fixFlags) {
		d.ok("configuration", c.Mode())
	}
	c.LogLevel = "error"
	c.RedisTimeout = max(c.RedisTimeout, time.Second)
	d.stack = server.New(&c)
	defer d.stack.Close()
	running := d.askServer(ctx)
	if d.stack.Upstream != nil {
		d.checkUpstream(ctx)
	}
	if c.PassThrough() {
		return failures
	}
	if c.Caching() && d.passes("Redis", d.stack.OpenCache(), fixFlags) {
		d.checkRedis(ctx)
	}
	catalogErr := d.stack.OpenCatalog()
	if d.passes("catalog", catalogErr, fixCatalog) && len(c.Catalog) > 0 {
		d.ok("catalog", fmt.Sprint(len(d.stack.Catalog.Current().Metrics), " metrics"))
	}
	if c.ClickhouseURL != "" && d.passes("ClickHouse", d.stack.OpenClickHouse(), fixFlags) {
		d.checkClickHouse(ctx, expectedTenants{named: slices.Concat(tenants, c.MaintainTenant), asking: running.Tenants})
	}
	d.checkAuth(ctx)
	if d.stack.Upstream != nil {
		d.checkCredential(ctx, slices.Concat(tenants, c.MaintainTenant))
	}
	return failures
}

func printFinding(out io.Writer, f admin.Finding) {
	problem := f.Problem
	if f.Cause != nil {
		problem += ": " + f.Cause.Error()
	}
	const indent = "\n      "
	text := fmt.Sprintf("%-4s  %s: %s", f.Level, f.Subject, strings.ReplaceAll(strings.TrimSpace(problem), "\n", indent))
	if f.Effect != "" {
		text += indent + "For users: " + f.Effect
	}
	if f.Fix != "" {
		text += indent + "Fix: " + f.Fix
	}
	_, _ = fmt.Fprintln(out, text)
}

// passes reports whether err, which is one of our own, is nil. It notes a failure if it is not.
func (d *doctor) passes(subject string, err error, fix string) bool {
	if err != nil {
		d.fail(subject, err.Error(), fix)
	}
	return err == nil
}

// ok notes something that is as it should be.
func (d *doctor) ok(subject, finding string) {
	d.tell(admin.Finding{Level: admin.OK, Subject: subject, Problem: finding})
}

// warn notes something that works, at a cost.
func (d *doctor) warn(subject, problem, fix string) {
	d.tell(admin.Finding{Level: admin.Warn, Subject: subject, Problem: problem, Fix: fix})
}

// fail notes something that keeps requests from being answered or cached.
func (d *doctor) fail(subject, problem, fix string) { d.failWith("", subject, problem, nil, fix) }

// failWith is fail with what that means for users, and with another system's error if there is one.
func (d *doctor) failWith(effect, subject, problem string, cause error, fix string) {
	d.tell(admin.Finding{
		Level: admin.Fail, Subject: subject, Problem: problem, Cause: cause, Fix: fix,
		Effect: effect, FailsRequests: effect == everyRequestFails || effect == someRequestsFail,
	})
}
