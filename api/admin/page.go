// Package admin serves the admin port: the probes, the metrics and the status page. It shows nothing about any person.
package admin

import (
	"context"
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/metricache/metricache/epoch"
)

// Check is a dependency and how to tell whether it is well. Its error must hold no secret.
type Check struct {
	Name  string
	Probe func(context.Context) error
}

// Fact is one line of progress.
type Fact struct{ Name, Value string }

// PageOptions says what the status page shows.
type PageOptions struct {
	Version, Mode string
	Metrics       prometheus.Gatherer
	Checks        []Check
	// Epochs and Relations are nil if caching is off, and Maintenance if nothing is maintained.
	Epochs      *epoch.Reader
	Relations   func() []epoch.Relation
	Maintenance func() []Fact
}

// NewPage returns a Page. Run its Record.
func NewPage(o PageOptions) *Page { return &Page{options: o} }

// Page is the status page.
type Page struct {
	options PageOptions
	mu      sync.Mutex
	history []sample
}

type view struct {
	Version, Mode string
	Totals        []Fact
	Charts        []chart
	Health        []health
	Relations     []relation
	Maintenance   []Fact
}

type health struct{ Name, Trouble string }

type relation struct{ Name, Epoch, Age, Trouble string }

var (
	//go:embed page.html
	source string
	page   = template.Must(template.New("").Parse(source))
)

const probeTime = 1500 * time.Millisecond

func (p *Page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), probeTime)
	defer cancel()
	v := view{Version: p.options.Version, Mode: p.options.Mode, Health: make([]health, len(p.options.Checks))}
	var probes sync.WaitGroup
	for i, check := range p.options.Checks {
		probes.Go(func() {
			v.Health[i].Name = check.Name
			if err := check.Probe(ctx); err != nil {
				v.Health[i].Trouble = err.Error()
			}
		})
	}
	if p.options.Epochs != nil {
		v.Relations = p.relations(ctx)
	}
	if p.options.Maintenance != nil {
		v.Maintenance = p.options.Maintenance()
	}
	probes.Wait()
	now := p.sample()
	p.mu.Lock()
	v.Charts = charts(append(slices.Clone(p.history), now))
	p.mu.Unlock()
	v.Totals = []Fact{
		{"Requests answered", fmt.Sprintf("%.0f", now.requests())},
		{"Hit rate", fmt.Sprintf("%.1f%%", 100*now.hits/max(1, now.requests()))},
		{"Time saved, estimated", now.saved().Round(100 * time.Millisecond).String()},
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:")
	_ = page.Execute(w, v) // it fails only if the reader left
}

func (p *Page) relations(ctx context.Context) []relation {
	var rows []relation
	names := p.options.Relations()
	snapshot, err := p.options.Epochs.Read(ctx, names)
	for _, name := range names {
		row := relation{Name: name.String()}
		switch e := snapshot[name]; {
		case err != nil:
			row.Trouble = "its epoch cannot be read"
		case e.Uncacheable != "":
			row.Trouble = e.Uncacheable
		default:
			row.Epoch = fmt.Sprintf("%x", e.Whole[:6])
			row.Age = time.Since(e.Since).Round(time.Second).String()
		}
		rows = append(rows, row)
	}
	return rows
}
