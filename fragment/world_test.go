package fragment

// This file is the test bench of the engine: one table, one origin and one router, all in memory.

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/table"
)

const tenant = "7e4a4700-0000-4000-9000-000000000001"

func person(n int) string { return fmt.Sprintf("5a3b1e00-0000-4000-9000-%012d", n) }

var observations = epoch.Relation{Database: "db", Name: "observations"}

// world is an epoch.Source, a Router, its Routes and an Origin. Everyone's value is the same.
type world struct {
	t       *testing.T
	redis   *miniredis.Miniredis
	catalog *metric.Catalog
	// These shape the routes.
	populations, authorizes bool
	builder                 Builder

	mu      sync.Mutex
	version int
	value   int
	loads   []string                 // each want that was loaded, as "m: 1 2" or "m: everyone"
	before  func(Batch, *Want) error // may block, fail or panic
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, redis: miniredis.RunT(t), value: 1, catalog: &metric.Catalog{Metrics: map[string]*metric.Metric{}}}
	for _, key := range []string{"a", "b"} {
		w.catalog.Metrics[key] = metric.Metric{Key: key, EntityType: metric.Person}.WithLabels(metric.Labels{})
	}
	return w
}

func (w *world) change(edit func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit()
}

func (w *world) Fingerprint(context.Context, []epoch.Relation, epoch.Purpose) (epoch.Snapshot, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	e := &epoch.Epoch{Base: epoch.DigestOf(fmt.Sprint(w.version))}
	return epoch.Snapshot{observations: e.Sealed()}, nil
}

func (w *world) Routes(context.Context, Caller) (Routes, error) { return w, nil }
func (w *world) OwnRoutes(context.Context, Caller, *metric.Request, Needs) (Routes, error) {
	return w, nil
}
func (w *world) Catalog() *metric.Catalog { return w.catalog }
func (w *world) Policy() metric.Policy    { return metric.Policy{} }
func (w *world) HasAbsences() bool        { return false }

func (w *world) Route(view *metric.View, _ []*metric.View) Route {
	route := Route{
		View: view, Origin: w, Authorizes: w.authorizes, Builder: w.builder,
		Probe: epoch.DigestOf(view.Metric.Key), Reads: []epoch.Read{{Relation: observations}},
	}
	if w.populations {
		route.Populations = []Route{route}
	}
	return route
}

func (w *world) Load(_ context.Context, batch Batch) map[*Want]Result {
	results := map[*Want]Result{}
	for _, want := range batch.Wants {
		results[want] = w.load(batch, want)
	}
	return results
}

const populationSize = 50

func (w *world) load(batch Batch, want *Want) Result {
	name := want.Route.View.Metric.Key + ":"
	for _, id := range want.IDs {
		name += " " + strings.TrimLeft(id[24:], "0")
	}
	if want.Everyone {
		name += " everyone"
	}
	var before func(Batch, *Want) error
	w.change(func() {
		w.loads = append(w.loads, name)
		before = w.before
	})
	if before != nil {
		if err := before(batch, want); err != nil {
			return Result{Err: err}
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	row := func(id string) []byte { return fmt.Appendf(nil, `{"entity_id":%q,"value":%d}`, id, w.value) }
	if want.Everyone {
		var rows table.RowsBuilder
		for n := 1; n <= populationSize; n++ {
			rows.Add(person(n), [][]byte{row(person(n))}, 1)
		}
		return Result{Whole: Rows(rows.Rows(), Wrapping{})}
	}
	result := Result{ByEntity: map[string]Fragment{}, Authorized: w.authorizes && len(want.IDs) == len(batch.Request.IDs)}
	for _, id := range want.IDs {
		result.ByEntity[id] = JSON(row(id), Wrapping{})
	}
	return result
}

// expectLoads checks what was loaded since it was last called.
func (w *world) expectLoads(want ...string) {
	w.t.Helper()
	w.change(func() {
		if !slices.Equal(w.loads, want) {
			w.t.Errorf("the origin loaded %q, want %q", w.loads, want)
		}
		w.loads = nil
	})
}

// replica is one engine on the world's Redis.
type replica struct {
	*Engine
	world *world
}

func (w *world) replica() replica {
	log := slog.New(slog.DiscardHandler)
	registry := prometheus.NewRegistry()
	breakers := flow.NewBreakers(log, registry)
	store, err := cache.New(cache.Options{
		URL: "redis://" + w.redis.Addr(), Prefix: "p:", TTL: time.Hour, Memory: 1 << 20, MemoryEntryBytes: 1 << 16,
		Timeout: time.Minute, ChunkKeys: 256, ReadBytes: 1 << 20, EntryBytes: 1 << 16, PipelineBytes: 1 << 16, Writers: 8,
		Breakers: breakers, Log: log, Registry: registry,
	})
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { _ = store.Close(context.Background()) })
	return replica{New(Options{
		Router: w, Epochs: epoch.NewReader(w, breakers.For("epochs"), log, registry), Cache: store, Caching: true,
		EpochPatience: time.Minute, Timeout: time.Minute, MaxKeys: 1000, MemoBytes: 1 << 20, Log: log, Registry: registry,
	}), w}
}

// askFor returns an asking of the period view of some metrics, such as "ab", for some people.
func (r replica) askFor(metrics string, people ...int) Ask {
	var ids, selections []string
	for _, n := range people {
		ids = append(ids, person(n))
	}
	for _, key := range metrics {
		selections = append(selections, fmt.Sprintf(`{"metric_key":"%c","views":[{"view":"period"}]}`, key))
	}
	body := fmt.Appendf(nil, `{"entity":{"type":"person","ids":%s},"period":{"from":"2026-09-01","to":"2026-09-30"},"metrics":[%s]}`,
		metric.Marshal(ids), strings.Join(selections, ","))
	caller := Caller{Tenant: tenant}
	plan, err := r.Plan(r.world.t.Context(), caller, body, AnyOrigin)
	if err != nil {
		r.world.t.Fatal(err)
	}
	return Ask{Plan: plan, Caller: caller, Pin: r.Present(plan), Authorize: Internal}
}

// expect checks an asking's status, and that each of its rows has the value.
func (r replica) expect(status Status, value int, ask Ask) {
	t := r.world.t
	t.Helper()
	answer, err := r.Answer(t.Context(), ask)
	if err != nil {
		t.Fatal(err)
	}
	r.awaitStored()
	rows := len(ask.Plan.request.IDs) * len(ask.Plan.request.Metrics)
	if answer.Status != status || strings.Count(string(answer.Reply.Body), fmt.Sprintf(`"value":%d}`, value)) != rows {
		t.Fatalf("got a %s, want a %s with the value %d: %s", answer.Status, status, value, answer.Reply.Body)
	}
}

// awaitStored waits until what was loaded is in Redis too. A batch gives up its lease only then.
func (r replica) awaitStored() {
	_ = r.requests.Drain(r.world.t.Context())
	isLease := func(key string) bool { return strings.Contains(key, ":lease:") }
	r.world.eventually(func() bool { return !slices.ContainsFunc(r.world.redis.Keys(), isLease) })
}

func (r replica) population() ([]Population, epoch.Pin) {
	ask := r.askFor("a", 1)
	pin, _ := ask.Pin(r.world.t.Context())
	return []Population{r.Locate(&ask.Plan.parts[0].Populations[0], pin)}, pin
}

func (w *world) eventually(ok func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !ok(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatal("gave up waiting")
		}
	}
}
