// Package admin serves the admin port: the probes, the metrics and the status page. It shows nothing about any person.
package admin

import (
	"context"
	_ "embed"
	"html/template"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/metricache/metricache/api/traffic"
	"github.com/metricache/metricache/internal/metric"
)

// Report is what the page shows beside the traffic.
type Report struct {
	Findings []Finding
	Tables   []Table
	// Learned says which tables the upstream reads for which metrics, and Maintenance how far the background builds are.
	Learned, Maintenance []Fact
}

// Fact is one line of a list.
type Fact struct{ Name, Value string }

// Table is a relation that results depend on.
type Table struct {
	Name string
	// Changed is zero if that is not known.
	Changed time.Time
	// Uncached is why its results are not stored, if they are not.
	Uncached string
}

// PageOptions says what the status page shows.
type PageOptions struct {
	Version, Mode string
	Traffic       *traffic.Recorder
	// Probe asks the other systems, and Observe looks only at this process.
	Probe   func(context.Context) Report
	Observe func(traffic.Summary) []Finding
}

// NewPage returns a Page.
func NewPage(o PageOptions) *Page { return &Page{options: o} }

// Page is the status page.
type Page struct {
	options PageOptions
	probing singleflight.Group // so that many readers cost the other systems no more than one
}

const probeTime = 2500 * time.Millisecond

// view is what the template gets.
type view struct {
	Version, Mode string
	Report
	Traffic traffic.Summary
	Verdict string
	// Troubles are the findings behind the verdict, the worst first. Checks are the others.
	Troubles, Checks []Finding
	Charts           []chart
}

func (p *Page) view() view {
	probed, _, _ := p.probing.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), probeTime)
		defer cancel()
		return p.options.Probe(ctx), nil
	})
	now := time.Now()
	v := view{Version: p.options.Version, Mode: p.options.Mode, Report: probed.(Report), Traffic: p.options.Traffic.Summary(now)}
	v.Findings = slices.Concat(v.Findings, p.options.Observe(v.Traffic))
	slices.SortStableFunc(v.Findings, func(a, b Finding) int { return a.verdict() - b.verdict() })
	worst := allWell
	for _, f := range v.Findings {
		worst = min(worst, f.verdict())
		if f.verdict() == allWell {
			v.Checks = append(v.Checks, f)
		} else {
			v.Troubles = append(v.Troubles, f)
		}
	}
	v.Verdict = verdicts[worst]
	v.Charts = charts(v.Traffic.History)
	return v
}

var (
	//go:embed page.html
	source string
	//go:embed refresh.js
	refreshScript []byte

	page = template.Must(template.New("").Funcs(helpers).Parse(source))
)

func (p *Page) serveHTML(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'self'; connect-src 'self'")
	_ = page.Execute(w, p.view()) // it fails only if the reader left
}

func serveScript(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/javascript")
	_, _ = w.Write(refreshScript)
}

func (p *Page) serveJSON(w http.ResponseWriter, _ *http.Request) {
	v := p.view()
	status := Status{Verdict: v.Verdict, Findings: v.Findings}
	for _, request := range v.Traffic.Recent {
		if digest := TenantDigest(request.Tenant); request.Tenant != "" && !slices.Contains(status.Tenants, digest) {
			status.Tenants = append(status.Tenants, digest)
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(metric.Marshal(status))
}
