package test

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
	"github.com/metricache/metricache/internal/table"
	"github.com/metricache/metricache/internal/warehouse"
)

// engine runs in the test's own process, for faults that cannot be caused from outside.
type engine struct {
	*fragment.Engine
	*world
	warehouse *warehouse.Origin
	registry  *prometheus.Registry
}

func (w *world) engine() *engine {
	log, registry := slog.New(slog.DiscardHandler), prometheus.NewRegistry()
	client, err := warehouse.Open(warehouse.ClientOptions{URL: "clickhouse://" + clickhouse.Native + "/" + w.database, Connections: 4, QueryTimeout: time.Minute, Log: log})
	w.must(err)
	w.Cleanup(func() { _ = client.Close() })
	store, err := cache.New(cache.Options{URL: cache.MemoryOnly, TTL: time.Hour, Memory: 1 << 20, Registry: registry})
	w.must(err)
	compiler := query.Compiler{Database: w.database}
	origin := &warehouse.Origin{Client: client, Compiler: compiler, Queries: flow.NewFair(2)}
	return &engine{fragment.New(fragment.Options{
		Origin: origin, Compiler: compiler, Cache: store, MaxKeys: 100, PopulationBytes: store.MemoryEntryBytes(), Timeout: time.Minute, Registry: registry,
		Epochs: epoch.NewReader(client, flow.Maker(log, registry)("epochs"), log, registry),
	}), w, origin, registry}
}

func (e *engine) plan(body []byte) *fragment.Plan {
	catalog, err := metric.ParseCatalog(metric.File{Content: sample.Catalog})
	e.must(err)
	draft, err := metric.Decode(body)
	e.must(err)
	request, err := draft.Validate(catalog, sample.Tenant, metric.Policy{})
	e.must(err)
	return e.Split(request)
}

func (e *engine) answer(plan *fragment.Plan) (fragment.Answer, error) {
	return e.Answer(e.Context(), fragment.Ask{Plan: plan, Epochs: e.Begin(plan)})
}

func TestPopulationThatWasCrowdedOutIsTriedAgain(t *testing.T) {
	e := newWorld(t).engine()
	hits := func(first, last int) (count int) {
		for person := first; person <= last; person++ {
			answer, err := e.answer(e.plan(commits(person, person, weekly)))
			if e.must(err); answer.Status == fragment.Hit {
				count++
			}
			e.Settle(t.Context())
		}
		return count
	}
	e.warehouse.Optional.Add(table.SharedBytes)
	crowded := hits(1, 10)
	e.warehouse.Optional.Add(-table.SharedBytes)
	if later := hits(11, 20); crowded != 0 || later < 5 {
		t.Errorf("of ten first visits, %d hit while other builds had the memory, and %d afterwards", crowded, later)
	}
}

// panicsOnce is an origin with a bug.
type panicsOnce struct {
	fragment.Origin
	when  chan struct{}
	fired atomic.Bool
}

func (p *panicsOnce) Compute(ctx context.Context, call fragment.Call) (fragment.Computed, error) {
	if !p.fired.Swap(true) {
		<-p.when
		panic("a bug")
	}
	return p.Origin.Compute(ctx, call)
}

func TestFaultPanicReleasesTheWaiters(t *testing.T) {
	e := newWorld(t).engine()
	origin := &panicsOnce{Origin: e.warehouse, when: make(chan struct{})}
	e.Origin = origin
	const callers = 5
	errs, plan := make(chan error), e.plan(commits(1, 2, rig.Period))
	for range callers {
		go func() {
			_, err := e.answer(plan)
			errs <- err
		}()
	}
	e.eventually("all wait", func() bool {
		families, err := e.registry.Gather()
		e.must(err)
		for _, family := range families {
			if family.GetName() == "metricache_fill_waiters" {
				return family.GetMetric()[0].GetGauge().GetValue() == callers
			}
		}
		return false
	})
	close(origin.when)
	var failures []string
	for range callers {
		if err := <-errs; err != nil {
			failures = append(failures, err.Error())
		}
	}
	if len(failures) != 1 || !strings.Contains(failures[0], "a bug") {
		t.Errorf("want only the panic's own caller to fail, got %q", failures)
	}
}
