package server

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/metricache/metricache/api/admin"
	"github.com/metricache/metricache/api/traffic"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/warm"
)

// Examiner makes the checks that the status page shows.
type Examiner interface {
	// Probe asks the other systems.
	Probe(ctx context.Context) []admin.Finding
	// Observe judges the server's own traffic and state.
	Observe(traffic.Summary) []admin.Finding
}

func (s *Stack) statusPage(running started, version string, examiner Examiner) *admin.Page {
	probe := func(ctx context.Context) admin.Report {
		var report admin.Report
		var tables sync.WaitGroup
		if running.caching {
			tables.Go(func() { report.Tables = s.tables(ctx) })
			report.Learned = s.learnedFacts(ctx)
		}
		if running.maintainer != nil {
			report.Maintenance = maintenanceFacts(running.maintainer.Progress())
		}
		report.Findings = examiner.Probe(ctx)
		tables.Wait()
		return report
	}
	return admin.NewPage(admin.PageOptions{
		Version: version, Mode: running.mode, Traffic: s.traffic, Probe: probe, Observe: examiner.Observe,
	})
}

// State is what only a running server knows of itself.
type State struct {
	// Misconfigured is why every request passes through, and BadCatalog why the catalog's files are not in use.
	Misconfigured, BadCatalog error
	// NoToken is why the authenticator last refused us, unless it has given a token since.
	NoToken error
	// LogGrant is the statement that would let us read the query log, if we may not.
	LogGrant string
}

// State may be called once the stack serves.
func (s *Stack) State() State {
	state := State{Misconfigured: s.misconfigured}
	if s.Catalog != nil {
		state.BadCatalog = s.Catalog.failure()
	}
	if s.credential != nil {
		state.NoToken = s.credential.Refusal()
	}
	if s.sidecar != nil && s.sidecar.knowledge.LogClosed() {
		state.LogGrant = s.NewQueryLog().Grant()
	}
	return state
}

// relationsInUse adds those that the upstream is known to read to the catalog's.
func (s *Stack) relationsInUse(ctx context.Context) []epoch.Relation {
	relations := s.Relations()
	if s.sidecar == nil {
		return relations
	}
	for _, relation := range s.sidecar.knowledge.Relations(ctx) {
		if !slices.Contains(relations, relation) {
			relations = append(relations, relation)
		}
	}
	return relations
}

func (s *Stack) tables(ctx context.Context) []admin.Table {
	relations := s.relationsInUse(ctx)
	epochs, err := s.Epochs.Read(ctx, relations)
	changes, _ := s.ClickHouse.LastChanges(ctx, epochs) // without them the page shows a dash
	var tables []admin.Table
	for _, relation := range relations {
		table := admin.Table{Name: relation.String(), Changed: changes[relation], Uncached: "its epoch cannot be read"}
		if err == nil {
			table.Uncached = epochs[relation].Uncacheable
		}
		tables = append(tables, table)
	}
	return tables
}

// learnedFacts lists the metrics that read the same relations together.
func (s *Stack) learnedFacts(ctx context.Context) []admin.Fact {
	if s.sidecar == nil {
		return nil
	}
	readers := map[string][]string{}
	for key, reads := range s.sidecar.knowledge.Describe(ctx) {
		readers[reads] = append(readers[reads], key)
	}
	var facts []admin.Fact
	for _, reads := range slices.Sorted(maps.Keys(readers)) {
		facts = append(facts, admin.Fact{Name: reads, Value: "for " + strings.Join(slices.Sorted(slices.Values(readers[reads])), ", ")})
	}
	if len(facts) == 0 {
		return []admin.Fact{{Name: "Nothing is learned yet.", Value: "ClickHouse's query log shows it a few seconds after the first requests."}}
	}
	return facts
}

func maintenanceFacts(p warm.Progress) []admin.Fact {
	return []admin.Fact{
		{Name: "Ready", Value: fmt.Sprint(p.Ready, " of ", p.Ready+p.Queued+p.Settling+p.Skipped)},
		{Name: "Queued", Value: fmt.Sprint(p.Queued)},
		{Name: "Waiting for a table to settle", Value: fmt.Sprint(p.Settling)},
		{Name: "Skipped: no epoch, no room, or a failed build", Value: fmt.Sprint(p.Skipped)},
	}
}
