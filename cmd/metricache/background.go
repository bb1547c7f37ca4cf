package main

import (
	"context"
	"fmt"
	"time"
	_ "time/tzdata" // the image has no zone files

	"github.com/metricache/metricache/api/admin"
	"github.com/metricache/metricache/internal/hold"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/warm"
)

// startMaintenance keeps populations built until ctx ends, if the engine has any.
func (s *stack) startMaintenance(ctx context.Context) error {
	zone, err := time.LoadLocation(s.MaintainZone)
	if err != nil {
		return blame("--maintain-zone", err)
	}
	tenants := make([]string, len(s.MaintainTenant))
	for i, text := range s.MaintainTenant {
		var ok bool
		if tenants[i], ok = metric.ParseID(text); !ok {
			return fmt.Errorf("--maintain-tenant: %q is not a UUID", text)
		}
	}
	if s.engine.PopulationBytes > 0 {
		s.maintainer = warm.New(warm.Options{
			Engine: s.engine, Queries: s.queries, Catalog: s.catalog.Load, Policy: s.policy(),
			Names: s.Maintain, Tenants: tenants, Zone: zone, Log: s.log, Registry: s.registry,
		})
		s.engine.Used = s.maintainer.Used
		go s.maintainer.Run(ctx)
	}
	return nil
}

func (s *stack) maintenanceFacts() []admin.Fact {
	p := s.maintainer.Progress()
	return []admin.Fact{
		{Name: "Ready", Value: fmt.Sprint(p.Ready, " of ", p.Ready+p.Queued+p.Settling+p.Skipped)},
		{Name: "Queued", Value: fmt.Sprint(p.Queued)},
		{Name: "Waiting for a table to settle", Value: fmt.Sprint(p.Settling)},
		{Name: "Skipped: no epoch, no room, or a failed build", Value: fmt.Sprint(p.Skipped)},
	}
}

func (s *stack) keeper() *hold.Keeper {
	return hold.New(hold.Options{
		Client: s.clickhouse.OneThread(), Database: s.HoldDatabase, Epochs: s.engine.Epochs, Relations: s.relations,
		MaxLag: s.HoldMaxLag, Idle: s.HoldIdle, PerTenant: s.MaxHolds, Log: s.log, Registry: s.registry,
	})
}
