// Package warm keeps populations built in the background: those that are in
// use, and the dashboard's rolling windows.
//
// Every replica runs it. Each population is still computed by one of them,
// because building goes through a lease and through Redis, as a miss does.
package warm

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
)

const (
	// Epochs are looked at this often: while something waits to be built, otherwise, and when nobody reads.
	busyPoll  = time.Second
	poll      = 4 * time.Second
	quietPoll = time.Minute
	// quietAfter is how long after the last use the polls become quiet.
	quietAfter = 10 * time.Minute
	// leastPause keeps a stream of misses from having every one of them surveyed.
	leastPause = 100 * time.Millisecond

	batchSize = 32
	// soughtAtOnce is the number of batches that are built side by side while requests keep missing them.
	soughtAtOnce = 2
)

// Options configures a Maintainer.
type Options struct {
	Engine *fragment.Engine
	Epochs *epoch.Reader
	// Routes returns a tenant's, as far as they are known without asking anyone.
	Routes  func(tenant string) fragment.Routes
	Queries *flow.Fair // whose other users come first
	// Windows and Tenants say which rolling windows to keep. Days end in Zone.
	Windows, Tenants []string
	Zone             *time.Location
	// Memory is what the populations may take together, and TTL how long the cache keeps one.
	Memory   int
	TTL      time.Duration
	Log      *slog.Logger
	Registry prometheus.Registerer
}

// Progress counts the populations that are maintained, by their state.
type Progress struct{ Ready, Settling, Queued, Skipped int }

// Maintainer builds populations. Only Progress may be called while it runs.
type Maintainer struct {
	options  Options
	gauge    *prometheus.GaugeVec
	progress atomic.Pointer[Progress]

	targets  targets
	states   map[fragment.PopulationID]*state
	lastUsed time.Time
}

// New returns a Maintainer. Call its Run.
func New(o Options) *Maintainer {
	m := &Maintainer{options: o, lastUsed: time.Now()}
	m.targets = targets{options: o, allUses: o.Engine.Populations().Uses}
	m.gauge = promauto.With(o.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "metricache_maintained_populations", Help: "Populations that are kept built, by state.",
	}, []string{"state"})
	m.report(Progress{})
	return m
}

// Progress returns the latest counts.
func (m *Maintainer) Progress() Progress { return *m.progress.Load() }

func (m *Maintainer) report(p Progress) {
	m.progress.Store(&p)
	m.gauge.WithLabelValues("ready").Set(float64(p.Ready))
	m.gauge.WithLabelValues("settling").Set(float64(p.Settling))
	m.gauge.WithLabelValues("queued").Set(float64(p.Queued))
	m.gauge.WithLabelValues("skipped").Set(float64(p.Skipped))
}

// Run works until ctx ends.
func (m *Maintainer) Run(ctx context.Context) {
	registry := m.options.Engine.Populations()
	defer registry.SetQueue(nil)
	for ctx.Err() == nil {
		found := m.survey(ctx, time.Now())
		registry.SetQueue(keysOf(found.sought))
		switch {
		case len(found.sought) > 0:
			m.buildSought(ctx, found)
		case len(found.queued) > 0:
			m.buildGently(ctx, found)
		default:
			m.pause(ctx, found.dueSoon)
		}
	}
}

func keysOf(states []*state) []string {
	keys := make([]string, len(states))
	for i, s := range states {
		keys[i] = s.Key
	}
	return keys
}

// pause waits until it is time to look again, or a request has missed a population.
func (m *Maintainer) pause(ctx context.Context, dueSoon bool) {
	length := poll
	if dueSoon {
		length = busyPoll
	} else if time.Since(m.lastUsed) > quietAfter {
		length = quietPoll
	}
	flow.Sleep(ctx, leastPause)
	select {
	case <-time.After(min(length, m.options.TTL/6) - leastPause):
	case <-m.options.Engine.Populations().Demand():
	case <-ctx.Done():
	}
}

// buildSought builds what requests keep missing, without a rest: each build takes more load off the origin than it adds.
func (m *Maintainer) buildSought(ctx context.Context, found findings) {
	var moved atomic.Bool
	var builds errgroup.Group
	builds.SetLimit(soughtAtOnce)
	for left := found.sought; len(left) > 0 && !moved.Load(); {
		var batch []*state
		batch, left = nextBatch(left)
		builds.Go(func() error {
			if errors.Is(m.build(ctx, batch, found.pin), epoch.ErrMoved) {
				moved.Store(true)
			}
			return nil
		})
	}
	_ = builds.Wait()
}

// buildGently builds one batch. Then it rests, for up to twice the build's time while requests need the origin.
func (m *Maintainer) buildGently(ctx context.Context, found findings) {
	began := time.Now()
	batch, _ := nextBatch(found.queued)
	_ = m.build(ctx, batch, found.pin)
	m.options.Queries.Yield(ctx, time.Since(began))
}

// nextBatch takes the first of a queue, with all others that the same query can compute.
func nextBatch(queue []*state) (batch, rest []*state) {
	for _, s := range queue {
		if len(batch) < batchSize && sameQuery(queue[0].Route, s.Route) {
			batch = append(batch, s)
		} else {
			rest = append(rest, s)
		}
	}
	return batch, rest
}

func sameQuery(a, b *fragment.Route) bool {
	sameWindows := a.View.Period == b.View.Period && a.View.Relay.CompareTo == b.View.Relay.CompareTo
	sameTables := a.Origin == b.Origin && slices.Equal(epoch.RelationsOf(a.Reads), epoch.RelationsOf(b.Reads))
	return sameWindows && sameTables && a.View.Tenant == b.View.Tenant && a.View.Kind == b.View.Kind
}

func (m *Maintainer) build(ctx context.Context, batch []*state, pin epoch.Pin) error {
	populations := make([]fragment.Population, len(batch))
	for i, s := range batch {
		populations[i] = s.Population
	}
	err := flow.Protect(func() error { return m.options.Engine.Build(ctx, populations, pin) })
	for _, s := range batch {
		s.noteBuild(time.Now(), err)
	}
	if err != nil && ctx.Err() == nil {
		view := batch[0].Route.View
		m.options.Log.Warn("populations were not built in the background", "metric", view.Metric.Key, "view", view.Kind, "error", err)
	}
	return err
}
