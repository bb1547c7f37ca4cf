package server

import (
	"context"
	"fmt"
	"slices"

	"github.com/metricache/metricache/api/admin"
	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/warm"
)

// statusPage returns the page, and starts to record its history.
func (s *Stack) statusPage(running started, version string) *admin.Page {
	o := admin.PageOptions{Version: version, Mode: running.mode, Metrics: s.registry}
	if running.caching {
		o.Epochs = s.Epochs
		o.Relations = s.relationsInUse
		if s.config.RedisURL != cache.MemoryOnly {
			o.Checks = append(o.Checks, admin.Check{Name: "Redis", Probe: s.Cache.Ping})
		}
	}
	if s.ClickHouse != nil {
		o.Checks = append(o.Checks, admin.Check{Name: "ClickHouse", Probe: s.pingClickHouse})
	}
	if s.Upstream != nil {
		o.Checks = append(o.Checks, admin.Check{Name: "Upstream", Probe: s.Upstream.Ping})
	}
	if running.maintainer != nil {
		o.Maintenance = func() []admin.Fact { return maintenanceFacts(running.maintainer.Progress()) }
	}
	page := admin.NewPage(o)
	s.loops.Go("history", page.Record)
	return page
}

// relationsInUse adds those that the upstream is known to read to the catalog's.
func (s *Stack) relationsInUse() []epoch.Relation {
	relations := s.Relations()
	if s.sidecar == nil {
		return relations
	}
	for _, relation := range s.sidecar.knowledge.Relations(context.Background()) {
		if !slices.Contains(relations, relation) {
			relations = append(relations, relation)
		}
	}
	return relations
}

func (s *Stack) pingClickHouse(ctx context.Context) error {
	_, err := s.ClickHouse.Texts(ctx, "health", "SELECT ''")
	return err
}

func maintenanceFacts(p warm.Progress) []admin.Fact {
	return []admin.Fact{
		{Name: "Ready", Value: fmt.Sprint(p.Ready, " of ", p.Ready+p.Queued+p.Settling+p.Skipped)},
		{Name: "Queued", Value: fmt.Sprint(p.Queued)},
		{Name: "Waiting for a table to settle", Value: fmt.Sprint(p.Settling)},
		{Name: "Skipped: no epoch, no room, or a failed build", Value: fmt.Sprint(p.Skipped)},
	}
}
