// Package admin serves the admin port's status page. It shows nothing about any person.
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

// Page is the status page. Set the exported fields and run Record.
type Page struct {
	Version, Mode string
	Metrics       prometheus.Gatherer
	Checks        []Check
	// Epochs and Relations are nil if caching is off, and Maintenance if nothing is maintained.
	Epochs      *epoch.Reader
	Relations   func() []epoch.Relation
	Maintenance func() []Fact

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
	v := view{Version: p.Version, Mode: p.Mode, Health: make([]health, len(p.Checks))}
	var probes sync.WaitGroup
	for i, check := range p.Checks {
		probes.Go(func() {
			v.Health[i].Name = check.Name
			if err := check.Probe(ctx); err != nil {
				v.Health[i].Trouble = err.Error()
			}
		})
	}
	if p.Epochs != nil {
		v.Relations = p.relations(ctx)
	}
	if p.Maintenance != nil {
		v.Maintenance = p.Maintenance()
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

func (p *Page) relations(ctx context.Context) (rows []relation) {
	names := p.Relations()
	snapshot, err := p.Epochs.Ask(names, 0).Wait(ctx)
	for _, name := range names {
		row := relation{Name: name.String()}
		switch e := snapshot[name]; {
		case err != nil:
			row.Trouble = "its epoch cannot be read"
		case e.Uncacheable != "":
			row.Trouble = e.Uncacheable
		default:
			row.Epoch, row.Age = fmt.Sprintf("%x", e.Whole[:6]), time.Since(e.Since).Round(time.Second).String()
		}
		rows = append(rows, row)
	}
	return rows
}
