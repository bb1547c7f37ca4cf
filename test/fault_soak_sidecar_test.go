package test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/dev/insight"
	"github.com/metricache/metricache/internal/flow"
)

// The default sidecar, with a stand-in for Insight. Every person's commits add up to the number of changes so far.
func TestFaultSoakOfASidecar(t *testing.T) {
	const clients = 8
	later := newWorldOf(t, soakPeople, 1).reshaped(soakPeople).withStandIn()
	addressed := func(table string, value int64) string {
		return fmt.Sprintf("INSERT INTO %s (tenant_id, source_key, entity_type, entity_id, metric_date, measure_key, value) "+
			"SELECT tenant_id, 'code', 'person', email, arrayJoin([toDate('2026-09-15'), toDate('2026-10-15')]), 'commits', %d "+
			"FROM class_people", table, value)
	}
	later.sql("TRUNCATE code_observations", addressed("code_observations", 0))
	redis := later.redis()
	link := later.link(redis.address)
	flags := append(later.serviceFlags(), "--redis-url=redis://"+link.address, defaultRedisTimeout)
	replicas := []*server{
		later.sidecar(flags...).server.with("Authorization", later.lead),
		later.sidecar(flags...).server.with("Authorization", later.lead),
	}
	s := &soak{world: later.world, metrics: []string{"code.commits"}, pause: *soakPause}
	s.start(clients, replicas...)
	s.disturb(redis, link, addressed, func(step int64) {
		later.sql("SYSTEM FLUSH LOGS")
		knobs := insight.Knobs{}
		if step%11 == 5 {
			knobs.OnRequest = func(ctx context.Context, _ insight.Call) { flow.Sleep(ctx, 300*time.Millisecond) }
		}
		later.standIn.Set(knobs)
	})
}
