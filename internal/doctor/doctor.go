// Package doctor checks a deployment's surroundings and prints the fix for each finding.
package doctor

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/internal/server"
)

// doctor prints findings as they come.
type doctor struct {
	config   *config.Config
	stack    *server.Stack
	out      io.Writer
	failures int
}

const fixFlags = "set the flag that is named; docs/configuration.md lists them all"

// Run makes every check that the settings allow, and returns how many failed.
func Run(ctx context.Context, c config.Config, out io.Writer) int {
	d := &doctor{config: &c, out: out}
	if d.passes("configuration", c.CheckServing(), fixFlags) {
		d.ok("configuration", c.Mode())
	}
	c.LogLevel = "error"
	c.RedisTimeout = max(c.RedisTimeout, time.Second)
	d.stack = server.New(&c)
	defer d.stack.Close()
	if d.stack.Upstream != nil {
		d.checkUpstream(ctx)
	}
	if c.PassThrough() {
		return d.failures
	}
	if c.Caching() && d.passes("Redis", d.stack.OpenCache(), fixFlags) {
		d.checkRedis(ctx)
	}
	catalogErr := d.stack.OpenCatalog()
	if d.passes("catalog", catalogErr, "mend that line; docs/catalog.md has the format") && len(c.Catalog) > 0 {
		d.ok("catalog", fmt.Sprint(len(d.stack.Catalog.Current().Metrics), " metrics"))
	}
	if c.ClickhouseURL != "" && d.passes("ClickHouse", d.stack.OpenClickHouse(), fixFlags) {
		d.checkClickHouse(ctx)
	}
	d.checkAuth(ctx)
	if d.stack.Upstream != nil {
		d.checkCredential(ctx)
	}
	return d.failures
}

// passes reports whether err is nil, and notes a failure if it is not.
func (d *doctor) passes(subject string, err error, fix string) bool {
	if err != nil {
		d.fail(subject, err.Error(), fix)
	}
	return err == nil
}

func (d *doctor) print(level, subject, finding, fix string) {
	indented := strings.ReplaceAll(strings.TrimSpace(finding), "\n", "\n      ")
	_, _ = fmt.Fprintf(d.out, "%-4s  %s: %s\n", level, subject, indented)
	if fix != "" {
		_, _ = fmt.Fprintf(d.out, "      Fix: %s\n", fix)
	}
}

// ok notes something that is as it should be.
func (d *doctor) ok(subject, finding string) { d.print("ok", subject, finding, "") }

// warn notes something that works, at a cost.
func (d *doctor) warn(subject, finding, fix string) { d.print("warn", subject, finding, fix) }

// fail notes something that keeps requests from being answered or cached.
func (d *doctor) fail(subject, finding, fix string) {
	d.failures++
	d.print("FAIL", subject, finding, fix)
}
